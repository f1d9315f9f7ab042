#pragma once

#include "matrix/csr.hpp"

namespace conjgrad {

// What can be known before factorising.
struct CholeskyPlan {
  Index middle;    // the first row of the bottom half; the size, if there is no such half
  bool diffusion;  // whether the modification applies
};

template <class S>
CholeskyPlan plan_cholesky(const Csr<S>& matrix, const double* diagonal, int threads);

template <class S>
bool reaches_above(const Csr<S>& matrix, Index row, Index middle) {
  return matrix.starts[row] < matrix.starts[row + 1] && matrix.columns[matrix.starts[row]] < middle;
}

}  // namespace conjgrad
