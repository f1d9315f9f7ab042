// Layouts that a real sparse matrix can be converted to, and the choice among them.
//
// Each `plan_` function looks at the matrix cheaply, and says what a product would cost.
#pragma once

#include <functional>
#include <limits>
#include <memory>

#include "matrix/csr.hpp"

namespace conjgrad {

template <class T>
struct Plan {
  double cost =
      std::numeric_limits<double>::infinity();  // as Layout::cost; inf if it does not suit
  std::function<std::unique_ptr<Layout<T>>(int threads)> build = {};
};

// The diagonals of the upper triangle, with no indices at all. For stencils; symmetric only.
template <class T>
Plan<T> plan_diagonals(const Csr<T>& matrix, double cost_to_beat, int threads);

// Small dense blocks of one triangle. For several unknowns at each node; symmetric only.
template <class T, int Side>
Plan<T> plan_blocks(const Csr<T>& matrix);

// Sliced ELLPACK: rows of like length side by side, with 16-bit offsets. For any pattern.
template <class T>
Plan<T> plan_slices(const Csr<T>& matrix, int threads);

}  // namespace conjgrad
