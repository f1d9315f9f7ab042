#include "hessian/coloured.hpp"

#include "hessian/gradient_change.hpp"
#include "matrix/colouring.hpp"

namespace conjgrad {
namespace {

// The L that minimises L plus the number of rows that are longer.
Index longest_coloured_row(const CsrPattern& pattern) {
  std::vector<Index> counts(pattern.rows + 1);
  for (Index i = 0; i < pattern.rows; ++i) ++counts[pattern.indices_of(i).size()];
  Index best = 0, least = pattern.rows;
  for (Index length = 1, longer = pattern.rows; length < least; ++length) {
    longer -= counts[length];
    if (length + longer < least) best = length, least = length + longer;
  }
  return best;
}

}  // namespace

ColouredHessian::ColouredHessian(const CsrPattern& pattern)
    : pattern_(pattern), hub_(pattern.rows) {
  const std::size_t longest = longest_coloured_row(pattern);
  for (Index i = 0; i < pattern.rows; ++i) hub_[i] = pattern.indices_of(i).size() > longest;

  std::vector<Index> starts{0};
  const Buffer<Column> indices(pattern.entries());
  for (Index i = 0, count = 0; i < pattern.rows; ++i, starts.push_back(count)) {
    for (const Column j : pattern.indices_of(i)) {
      if (!hub_[i] && !hub_[j]) indices[count++] = j;
    }
  }
  groups_ = Colouring({pattern.rows, pattern.rows, starts.data(), indices.data()}).groups;
  std::erase_if(groups_.front(), [&](Column j) { return hub_[j]; });
  if (groups_.front().empty()) groups_.clear();
  for (Column j = 0; j < pattern.rows; ++j) {
    if (hub_[j]) groups_.push_back({j});
  }
}

Csr<double> ColouredHessian::at(Iterate& here, const Executor& executor) {
  taken_ = {};
  // Row j holds column j, or NaN where that is not known.
  const Buffer<double> columns(pattern_.entries());
  GradientChange change(here, std::sqrt(here.space.epsilon()));
  for (const std::vector<Column>& group : groups_) {
    executor.poll();
    const bool finite = change.measure(group);
    executor.ranges(group.size(), 4096, [&](Index begin, Index end) {
      for (const Column j : std::span(group).subspan(begin, end - begin)) {
        const double inverse = finite ? 1 / change.step(j) : kNaN;
        for (Index k = pattern_.starts[j]; k < pattern_.starts[j + 1]; ++k) {
          const Column i = pattern_.indices[k];
          columns[k] = hub_[i] && !hub_[j] ? kNaN : inverse * change[i];
        }
      }
    });
  }

  taken_ = transpose<double>({pattern_, columns.data()}, 1, executor);
  executor.ranges(pattern_.entries(), 65'536, [&](Index begin, Index end) {
    for (Index k = begin; k < end; ++k) {
      const double a = columns[k], b = taken_.values[k];
      const bool has_a = std::isfinite(a), has_b = std::isfinite(b);
      taken_.own_values[k] = has_a && has_b ? a / 2 + b / 2 : has_a ? a : has_b ? b : 0;
    }
  });
  return taken_;
}

}  // namespace conjgrad
