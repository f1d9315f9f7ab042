// What one look at every entry of a matrix finds.
#pragma once

#include <stdexcept>

#include "base/memory.hpp"
#include "base/scalar.hpp"

namespace conjgrad {

// The worst difference between an entry and its mirror image, relative to the entries around them.
struct Asymmetry {
  double size = 0;
  Index row = 0;
  Index column = 0;

  // `roots` holds the square root of each diagonal entry's magnitude.
  template <class Number>
  void note(Index i, Index j, Number entry, Number mirror, const double* roots) {
    const double difference = magnitude(entry - conjugate(mirror));
    const double scale = std::max({roots[i] * roots[j], magnitude(entry), magnitude(mirror)});
    if (difference > size * scale) *this = {difference / scale, i, j};
  }
};

struct Survey {
  bool finite = true;
  bool sorted = true;  // and free of duplicates; if either is false, nothing below is filled in
  Buffer<double> diagonal;  // its real parts
  Asymmetry asymmetry;
  double least_entry = 0;  // a lower bound on the sizes of those that are not 0
  bool grounded = false;   // whether each row adds up to a tenth of its diagonal or more
  double sign = 1;         // -1 if no diagonal entry is positive. The next two are of sign * A.
  double least_diagonal = 0;
  double largest_diagonal = 0;
  Index bad_diagonal = -1;  // a row whose diagonal rules out a semidefinite matrix

  // The geometric middle of its range.
  double typical_diagonal() const {
    if (least_diagonal > 0) return std::sqrt(least_diagonal) * std::sqrt(largest_diagonal);
    return largest_diagonal > 0 ? largest_diagonal : 1;
  }
  // To half of the digits: a matrix made by products or an inverse loses more than a few.
  bool symmetric(double epsilon) const { return asymmetry.size <= std::sqrt(epsilon); }
};

inline std::vector<double> diagonal_roots(const Buffer<double>& diagonal, Index size) {
  std::vector<double> roots(size);
  for (Index i = 0; i < size; ++i) roots[i] = std::sqrt(std::abs(diagonal[i]));
  return roots;
}

}  // namespace conjgrad
