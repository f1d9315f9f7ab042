// Regions of a matrix's graph that only weak links join to the rest.
//
// The constant vector on such a region is nearly null, so a residual of the links' size, which is
// small beside both b and the diagonal, can hide an error of order 1 there.
#pragma once

#include <numeric>

#include "matrix/survey.hpp"
#include "matrix/views.hpp"

namespace conjgrad {

class WeakRegions {
 public:
  template <class View>
  WeakRegions(const View& A, const Survey& survey) {
    if (survey.least_entry >= kWeak * survey.largest_diagonal) return;
    const auto diagonal = [&](Index i) { return std::abs(survey.diagonal[i]); };
    std::vector<Column> parent(A.rows);
    const auto root = [&](Column i) {
      while (parent[i] != i) i = parent[i] = parent[parent[i]];
      return i;
    };
    Index count = 0;
    for (Index i = 0; i < A.rows; ++i) {
      parent[i] = i, ++count;
      const auto row = A.row(i);
      for (Index k = 0; k < std::ssize(row) && count > 1 && A.column(i, k) < i; ++k) {
        const Index j = A.column(i, k);
        if (magnitude(Wide<typename View::Scalar>(row[k])) <=
            kWeak * std::max(diagonal(i), diagonal(j)))
          continue;
        const Column a = root(i), b = root(j);
        parent[std::max(a, b)] = std::min(a, b);
        count -= a != b;
      }
    }
    if (count == 1 || count == A.rows) return;

    std::vector<double> traces(count);
    regions_.resize(count);
    for (Index i = 0, next = 0; i < A.rows; ++i)
      parent[i] = parent[i] == i ? next++ : parent[parent[i]];
    for (Index i = 0; i < A.rows; ++i) {
      Region& region = regions_[parent[i]];
      ++region.size, traces[parent[i]] += diagonal(i);
      for (Index k = 0; const auto entry : A.row(i)) {
        if (parent[A.column(i, k++)] == parent[i])
          region.stiffness += survey.sign * std::real(entry);
      }
    }
    // With no link at all, the constant is null, and any multiple of it will do.
    for (Index k = 0; k < count; ++k) {
      if (regions_[k].stiffness <=
          4 * std::numeric_limits<Real<typename View::Scalar>>::epsilon() * traces[k])
        regions_[k].size = 0;
    }
    region_of_ = std::move(parent);
  }

  // ‖e‖², for the Galerkin correction e = Σ 1 (1ᵀr) / (1ᵀA1) over the regions. `rounding(i)` is the
  // size of the error in r(i).
  double square_error(const auto& r, const auto& rounding) const {
    std::vector<std::pair<decltype(r(0)), double>> sums(regions_.size());
    for (Index i = 0; i < std::ssize(region_of_); ++i) {
      const double stiffness = regions_[region_of_[i]].stiffness, noise = rounding(i) / stiffness;
      sums[region_of_[i]].first += r(i) / stiffness;
      sums[region_of_[i]].second += noise * noise;
    }
    double total = 0;
    for (std::size_t k = 0; k < sums.size(); ++k) {
      const double error = magnitude(sums[k].first) - std::sqrt(sums[k].second);
      if (regions_[k].size > 1 && error > 0) total += regions_[k].size * error * error;
    }
    return total;
  }

 private:
  static constexpr double kWeak = 1e-3;  // of the larger diagonal

  struct Region {
    Index size = 0;
    double stiffness = 0;  // 1ᵀA1
  };
  std::vector<Region> regions_;
  std::vector<Column> region_of_;
};

}  // namespace conjgrad
