// A gradient's arithmetic is repeatable, so the entries that a variable does not enter keep their
// bits when it moves.
#include <set>

#include "hessian/gradient_change.hpp"
#include "hessian/hessian.hpp"

namespace conjgrad {

std::vector<Index> find_stencil(Iterate& here) {
  constexpr Index kMostOffsets = 81, kFilledBand = 8;
  const Index size = here.space.size();
  GradientChange change(here, std::cbrt(here.space.epsilon()));

  // Three consecutive residues meet each unknown at a node, and the first variable any wrap-around.
  std::set<Index> offsets{0};
  const auto inside = [&](double share, Index residue) {
    return Index(share * size) / 6 * 6 + residue;
  };
  for (const Column j : {inside(0.382, 2), inside(0.618, 1), inside(0.854, 3), Index{0}}) {
    if (!change.measure({&j, 1})) return {};
    for (Index i = 0; i < size; ++i) {
      if (change[i] != 0) offsets.insert({i - j, j - i});
      if (std::ssize(offsets) > kMostOffsets) return {};
    }
  }
  if (const Index band = *offsets.rbegin(); band <= kFilledBand) {
    for (Index offset = -band; offset <= band; ++offset) offsets.insert(offset);
  }

  // A product with a random vector, so sparse that the guess explains only an eighth of the rows.
  std::vector<Column> group;
  std::vector<bool> explained(size);
  for (Index j = 0; j < size; j += 1 + mix(j, 0) % (16 * offsets.size())) {
    group.push_back(j);
    for (const Index offset : offsets) {
      if (j + offset >= 0 && j + offset < size) explained[j + offset] = true;
    }
  }
  if (!change.measure(group)) return {};
  for (Index i = 0; i < size; ++i) {
    if (change[i] != 0 && !explained[i]) return {};
  }
  return {offsets.begin(), offsets.end()};
}

Sparse<double> stencil_pattern(std::span<const Index> offsets, Index size) {
  Sparse<double> pattern(size, size);
  Index count = 0;
  pattern.indices = (pattern.own_indices = Buffer<Column>(size * offsets.size())).data();
  for (Index i = 0; i < size; pattern.own_starts[++i] = count) {
    for (const Index offset : offsets) {
      if (i + offset >= 0 && i + offset < size) pattern.own_indices[count++] = i + offset;
    }
  }
  return pattern;
}

}  // namespace conjgrad
