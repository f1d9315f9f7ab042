#pragma once

#include <functional>

#include "matrix/csr.hpp"

namespace conjgrad {

// What can be known before factorising.
struct CholeskyPlan {
  Index middle;    // the first row of the bottom half; the size, if there is no such half
  bool diffusion;  // whether the modification applies
};

template <class S>
CholeskyPlan plan_cholesky(const Csr<S>& matrix, const double* diagonal, int threads);

// Jacobi steps on a sparse matrix.
struct Workload {
  Index rows;
  Index entries;
  std::size_t entry_bytes;
  double product_cost;  // as Layout::cost
  double steps;
};

// Whether a factor would do that work for less, its own making included. It plans only if need be.
bool cholesky_pays(const Workload& work, const std::function<CholeskyPlan()>& plan);

template <class S>
bool reaches_above(const Csr<S>& matrix, Index row, Index middle) {
  return matrix.starts[row] < matrix.starts[row + 1] && matrix.columns[matrix.starts[row]] < middle;
}

}  // namespace conjgrad
