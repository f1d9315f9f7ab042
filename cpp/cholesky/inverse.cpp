// The inverse, on the factor's own pattern (Takahashi, Fagan and Chin, 1973).
//
// For a panel [L; B] with Y = BL⁻¹, Z₂₁ = -Z₂₂Y and Z₁₁ = (LLᵀ)⁻¹ - YᵀZ₂₁. Each entry of Z₂₂ is in
// a later panel. It is -Z that is stored, since the kernel subtracts.
#include "cholesky/factor.hpp"

namespace conjgrad {

template <>
std::vector<double> CholeskyFactor<double>::inverse_diagonal(const Executor& executor) const {
  const Buffer<double> Z = zeros<double>(pattern.entries);
  std::vector<double> diagonal(pattern.size()), U, Y, later;
  std::vector<const Panel*> panel_of(pattern.size());
  for (const Panel& panel : pattern.panels)
    std::fill_n(&panel_of[panel.first], panel.width, &panel);
  std::vector<Column> places;

  for (const Panel& panel : pattern.panels | std::views::reverse) {
    const Index k = panel.width, m = panel.height, below = m - k;
    const Column* const rows = pattern.rows_of(panel) + k;
    later.resize(below * below), places.resize(below);
    for (Index j = 0; j < below; ++j) {
      const Panel& holder = *panel_of[rows[j]];
      const Column* const own = pattern.rows_of(holder);
      if (j == 0 || panel_of[rows[j - 1]] != &holder) {
        for (Index i = j, from = 0; i < below; ++i)
          from = places[i] = std::lower_bound(own + from, own + holder.height, rows[i]) - own;
      }
      const double* const column =
          &Z[holder.values + Index{rows[j] - holder.first} * holder.height];
      for (Index i = j; i < below; ++i)
        later[j * below + i] = later[i * below + j] = column[places[i]];
    }

    const double* const L = &values_[panel.values];
    double* const out = &Z[panel.values];
    U.assign(k * k, 0), Y.assign(below * k, 0);
    for (Index j = 0; j < k; ++j) U[j * k + j] = 1;
    kernels_.divide(U.data(), k, k, L, m, k);  // L⁻ᵀ
    kernels_.subtract_product({Y.data(), below, {L + k, 1, m}, {U.data(), 1, k}, below, k, k});
    for (double& entry : Y) entry = -entry;
    executor.ranges(below, 192, [&](Index begin, Index end) {
      kernels_.subtract_product({out + k + begin,
                                 m,
                                 {&later[begin], 1, below},
                                 {Y.data(), below, 1},
                                 end - begin,
                                 k,
                                 below});
    });
    kernels_.subtract_product({out, m, {U.data(), 1, k}, {U.data(), 1, k}, k, k, k});
    kernels_.subtract_product({out, m, {Y.data(), below, 1}, {out + k, m, 1}, k, k, below});
    for (Index j = 0; j < k; ++j) diagonal[panel.first + j] = -out[j * m + j];
    executor.poll();
  }
  return diagonal;
}

template <>
Index CholeskyFactor<double>::null_pivots() const {
  Index count = 0;
  for (const Panel& panel : pattern.panels) {
    for (Index j = 0; j < panel.width; ++j)
      count += values_[panel.values + j * panel.height + j] == 0.5;
  }
  return count;
}

}  // namespace conjgrad
