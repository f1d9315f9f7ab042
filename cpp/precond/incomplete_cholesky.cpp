#include "precond/incomplete_cholesky.hpp"

#include "precond/elimination.hpp"

namespace conjgrad {
namespace {

using namespace cholesky;

constexpr int kSeparator = 2;

// The top half in order, the bottom half in reverse, and last the rows of the bottom half that
// touch the top.
template <class S>
void order_rows(const Csr<S>& matrix, Index middle, std::array<Front<S>, 3>& fronts) {
  fronts[0].rows.resize(middle);
  std::iota(fronts[0].rows.begin(), fronts[0].rows.end(), 0);
  for (Index row = middle; row < matrix.size; ++row) {
    fronts[reaches_above(matrix, row, middle) ? kSeparator : 1].rows.push_back(row);
  }
  std::ranges::reverse(fronts[1].rows);
}

}  // namespace

template <class S>
IncompleteCholesky<S>::IncompleteCholesky(const Csr<S>& matrix, const CholeskyPlan& plan,
                                          const double* diagonal, double unit, int threads,
                                          const std::function<void()>& interrupt) {
  order_rows(matrix, plan.middle, fronts_);
  const Buffer<Column> ranks(matrix.size);
  Column rank = 0;
  for (const Front& front : fronts_) {
    for (const Column row : front.rows) ranks[row] = rank++;
  }
  // Moving all of it would spread the large eigenvalues, the more so the smaller the matrix.
  const double modification = 1 / (1 + 50 / std::pow(matrix.size, 0.75));
  Settings settings{unit, plan.diffusion ? modification : 0};

  const std::vector<Column> none, &separator = fronts_[kSeparator].rows;
  const auto elimination = [&](int front, Index first, const std::vector<Column>& beyond) {
    return Elimination<S>(matrix, diagonal, ranks.data(), fronts_[front], first, beyond);
  };
  std::array halves{elimination(0, 0, separator), elimination(1, fronts_[0].size(), separator)};
  auto middle = elimination(kSeparator, matrix.size - std::ssize(separator), none);
  // A large enough shift makes the matrix diagonally dominant, and then no pivot can fail.
  for (;; settings.retreat()) {
    std::atomic<bool> failed = false;
    pool::for_blocks(2, threads, [&](Index half) { halves[half].begin(settings); });
    for (; !failed && !(halves[0].done() && halves[1].done()); interrupt()) {
      pool::for_blocks(2, threads, [&](Index half) { halves[half].proceed(failed); });
    }
    for (middle.begin(settings, halves); !failed && !middle.done(); interrupt()) {
      middle.proceed(failed);
    }
    if (!failed) break;
  }
}

// work = D⁻¹L⁻¹ work. Returns this front's share of r·z.
template <class S>
double IncompleteCholesky<S>::Front::forward() {
  Wide<S>* const w = work.data();
  const Entry* entry = entries.data();
  double dot = 0;
  // The next row's share goes in a register, since waiting on memory for it would set the pace.
  Wide<S> carried{};
  for (Index j = 0; j < size(); ++j) {
    const Wide<S> known = w[j] - std::exchange(carried, 0);
    const Entry* const end = &entries[starts[j + 1]];
    if (entry < end && entry->row == j + 1) carried = times(Wide<S>(entry++->value), known);
    for (; entry < end; ++entry) w[entry->row] -= times(Wide<S>(entry->value), known);
    w[j] = known * inverse_pivots[j];
    dot += real_dot(known, w[j]);
  }
  if (carried != 0.0) w[size()] -= carried;
  return dot;
}

// work = L⁻ᴴ work, which is also written to this front's rows of z.
template <class S>
void IncompleteCholesky<S>::Front::backward(S* z) {
  Wide<S>* const w = work.data();
  const auto term = [=](const Entry& entry) {
    return times(conjugate(Wide<S>(entry.value)), w[entry.row]);
  };
  const Entry* entry = &entries[starts[size()]];
  Wide<S> last = w[size()];  // as above, the row just solved is kept in a register
  for (Index j = size(); j-- > 0;) {
    const Entry* const begin = &entries[starts[j]];
    Wide<S> sum = w[j], other{};
    for (; entry - begin > 2; entry -= 2) {
      sum -= term(entry[-1]);
      other -= term(entry[-2]);
    }
    if (entry - begin == 2) other -= term(*--entry);
    sum += other;
    if (entry > begin) {
      --entry;
      sum -= times(conjugate(Wide<S>(entry->value)), entry->row == j + 1 ? last : w[entry->row]);
    }
    w[j] = last = sum;
    z[rows[j]] = S(sum);
  }
}

template <class S>
double IncompleteCholesky<S>::solve(S* z, const S* r, int threads) {
  Front& middle = fronts_[kSeparator];
  if (fronts_[1].size() == 0) threads = 1;
  std::array<double, 2> dots;
  pool::for_blocks(2, threads, [&](Index half) {
    Front& front = fronts_[half];
    for (Index j = 0; j < front.size(); ++j) front.work[j] = r[front.rows[j]];
    std::fill_n(&front.work[front.size()], middle.size(), 0);
    dots[half] = front.forward();
  });
  const auto beyond = [&](int half) { return &fronts_[half].work[fronts_[half].size()]; };
  for (Index j = 0; j < middle.size(); ++j) {
    middle.work[j] = Wide<S>(r[middle.rows[j]]) + beyond(0)[j] + beyond(1)[j];
  }
  const double dot = dots[0] + dots[1] + middle.forward();
  middle.backward(z);
  pool::for_blocks(2, threads, [&](Index half) {
    std::copy_n(middle.work.data(), middle.size(), beyond(half));
    fronts_[half].backward(z);
  });
  return dot;
}

#define INSTANTIATE(S) template class IncompleteCholesky<S>;
CONJGRAD_FOR_SCALARS(INSTANTIATE)

}  // namespace conjgrad
