// Any stored matrix as a real one in double precision, which is all that most preconditioners read.
//
// A complex entry a + ib becomes the block [a -b; b a], which acts on complex vectors as they lie
// in memory.
#pragma once

#include "matrix/matrix.hpp"
#include "matrix/sparse.hpp"

namespace conjgrad {

// Â = sign * S A S has a diagonal of ones, where S = diag(scale).
struct Equilibrated {
  Sparse<double> A;  // it owns its arrays only if they had to be made
  Buffer<double> scale;
  double sign = 1;
};

struct RealShape {
  Index rows, entries;
  bool dense;
};

RealShape real_shape(const Matrix& A);
// 1 / √|Aᵢᵢ|. A row of zeros is taken to have the typical diagonal.
Buffer<double> inverse_roots(const Matrix& A, const Executor& executor);
// A dense matrix loses its zeros.
Sparse<double> real_rows(const Matrix& A, const Executor& executor);

Equilibrated equilibrate(const Matrix& A, const Executor& executor);
// out = A[row, first:]
void read_row(const Matrix& A, Index row, Index first, double* out);

}  // namespace conjgrad
