// Regions of a matrix's graph that only weak links join to the rest.
//
// The constant vector on such a region is nearly null, so a residual of the links' size, which is
// small beside both b and the diagonal, can hide an error of order 1 there.
#pragma once

#include <numeric>

#include "driver/executor.hpp"
#include "matrix/survey.hpp"
#include "matrix/views.hpp"

namespace conjgrad {

class WeakRegions {
 public:
  template <class View>
  WeakRegions(const View& A, const Survey& survey, const Executor& executor) {
    if (survey.least_entry >= kWeak * survey.largest_diagonal) return;
    const auto diagonal = [&](Index i) { return std::abs(survey.diagonal[i]); };
    const auto for_rows = [&](const auto& body) {
      executor.ranges(A.rows, 1 + 30'000 / (1 + A.row(A.rows / 2).size()),
                      [&](Index begin, Index end) {
                        for (Index i = begin; i < end; ++i) body(i);
                      });
    };
    // Calls found(j) on i's strong links to earlier rows that `wanted` accepts, until it says true.
    const auto find_link = [&](Index i, const auto& wanted, const auto& found) {
      const auto row = A.row(i);
      for (Index k = 0; k < std::ssize(row) && A.column(i, k) < i; ++k) {
        const Index j = A.column(i, k);
        if (wanted(j) &&
            magnitude(Wide<typename View::Scalar>(row[k])) >
                kWeak * std::max(diagonal(i), diagonal(j)) &&
            found(j))
          return true;
      }
      return false;
    };

    // One link a row joins nearly all that there is to join, and often everything.
    std::vector<Column> parent(A.rows);
    for_rows([&](Index i) {
      parent[i] = i;
      find_link(i, [](Index) { return true; }, [&](Index j) { return parent[i] = j, true; });
    });
    Index count = 0;
    for (Index i = 0; i < A.rows; ++i) count += (parent[i] = parent[parent[i]]) == i;
    if (count == 1 || count == A.rows) return;
    const Buffer<bool> bridges(A.rows);
    for_rows([&](Index i) {
      bridges[i] =
          find_link(i, [&](Index j) { return parent[j] != parent[i]; }, [](Index) { return true; });
    });
    const auto root = [&](Column i) {
      while (parent[i] != i) i = parent[i] = parent[parent[i]];
      return i;
    };
    for (Index i = 0; i < A.rows && count > 1; ++i) {
      if (!bridges[i]) continue;
      find_link(
          i, [&](Index j) { return parent[j] != parent[i]; },
          [&](Index j) {
            const Column a = root(i), b = root(j);
            parent[std::max(a, b)] = parent[i] = parent[j] = std::min(a, b);
            count -= a != b;
            return false;
          });
    }
    if (count == 1) return;

    std::vector<double> traces(count);
    regions_.resize(count);
    for (Index i = 0, next = 0; i < A.rows; ++i)
      parent[i] = parent[i] == i ? next++ : parent[parent[i]];
    const Buffer<double> sums(A.rows);
    for_rows([&](Index i) {
      double sum = 0;
      for (Index k = 0; const auto entry : A.row(i))
        sum += (parent[A.column(i, k++)] == parent[i]) * double(std::real(entry));
      sums[i] = survey.sign * sum;
    });
    for (Index i = 0; i < A.rows; ++i) {
      Region& region = regions_[parent[i]];
      ++region.size, region.stiffness += sums[i], traces[parent[i]] += diagonal(i);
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
