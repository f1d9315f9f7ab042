// The extreme eigenvalues of the preconditioned matrix, as far as CG's own coefficients show them.
//
// With steps alpha and weights beta, the Lanczos matrix is LDLᵀ where D = 1 / alpha and the
// subdiagonal of L is √beta. Its eigenvalues lie within the matrix's, and reach the ends first.
#pragma once

#include <array>
#include <vector>

#include "base/scalar.hpp"

namespace conjgrad {

class Lanczos {
 public:
  // A beta of 0 begins a new sequence.
  void add(double pivot, double beta) { rows_.push_back({pivot, beta}); }
  void clear() { rows_.clear(); }

  double condition() const {
    const auto [smallest, largest] = extremes();
    return largest / smallest;
  }

  // The smallest and the largest, to about four digits; NaN if there is nothing to go by.
  std::pair<double, double> extremes() const {
    if (rows_.empty()) return {kNaN, kNaN};
    double largest = 0, smallest = kInfinity, before = 0;
    for (const auto [pivot, beta] : rows_) {
      largest = std::max(largest, pivot + beta * std::exchange(before, pivot));
      smallest = std::min(smallest, pivot);
    }
    // Both ends are bisected at once, in their logarithms.
    Pair low{std::log(smallest) - 45, std::log(largest)}, high{std::log(smallest), low[1] + 1.2};
    for (int round = 0; round < 19; ++round) {
      const Pair middle{(low[0] + high[0]) / 2, (low[1] + high[1]) / 2};
      const Pair below = count_below({std::exp(middle[0]), std::exp(middle[1])});
      (below[0] > 0 ? high : low)[0] = middle[0];
      (below[1] == rows_.size() ? high : low)[1] = middle[1];
    }
    return {std::exp(high[0]), std::exp(low[1])};
  }

 private:
  using Pair = std::array<double, 2>;
  struct Row {
    double pivot, beta;
  };

  // By the inertia of LDLᵀ - shift, in the differential form that keeps small eigenvalues accurate.
  Pair count_below(const Pair& shifts) const {
    Pair count{}, carried{};
    for (const auto [pivot, beta] : rows_) {
      for (int side = 0; side < 2; ++side) {
        const double s = (beta > 0 ? beta * carried[side] : 0) - shifts[side];
        count[side] += pivot + s <= 0;
        const double ratio = s / (pivot + s);
        carried[side] = pivot * (std::isnan(ratio) ? 1 : ratio);
      }
    }
    return count;
  }

  std::vector<Row> rows_;
};

}  // namespace conjgrad
