// The dense kernels of factorisations and of products with several columns. They are bound by
// arithmetic, so each instruction set has its own. Matrices are stored by columns.
#pragma once

#include "base/scalar.hpp"

namespace conjgrad {

// Entry (i, k) is at data[i * row + k * column].
template <class T>
struct Strided {
  const T* data;
  Index row, column;
};

// C -= A Bᵀ, where A is m × k and B is n × k.
template <class T>
struct Update {
  T* c;
  Index stride;  // between the columns of C
  Strided<T> a, b;
  Index m, n, k;
  // The places in C of the product's rows and columns, if they are not consecutive. They rise.
  const Column *rows = nullptr, *columns = nullptr;
  // Entries with i + below < j are of no interest, and may or may not be updated.
  Index below = std::numeric_limits<Column>::max();
};

// Of a matrix with a diagonal of ones.
struct PivotRule {
  double least;     // a pivot up to this is null, and is replaced by 4, which no other can be
  double negative;  // one below this is a breakdown
};

// H = scale * H + puᵀ + qvᵀ, and then Ha and Hb, for a symmetric H whose lower rows are packed.
struct TrianglePass {
  double* H;
  double scale;
  const double *p, *u, *q, *v, *a, *b;
};

inline constexpr int kSolveWidth = 8;

// A Cholesky factor has the reciprocals of its diagonal in their place.
template <class T>
struct DenseKernels {
  void (*subtract_product)(const Update<T>&);
  // Factors the top k × k of an m × k panel as LLᵀ, and multiplies the rest by L⁻ᵀ.
  bool (*factor)(T* panel, Index stride, Index m, Index k, PivotRule);
  // X = X L⁻ᵀ, where X is m × k.
  void (*divide)(T* x, Index x_stride, Index m, const T* L, Index stride, Index k);
  // With a factored m × k panel [L; B], on m rows of `width` numbers, 1 or kSolveWidth:
  // top = L⁻¹ top, rest -= B top; and top = L⁻ᵀ (top - Bᵀ rest).
  void (*forward)(const T* panel, Index m, Index k, double* x, int width);
  void (*backward)(const T* panel, Index m, Index k, double* x, int width);

  // On rows [begin, end), whose shares of the products fill `end` entries.
  void (*update_and_multiply)(const TrianglePass&, Index begin, Index end, double* Ha, double* Hb);
};

template <class T>
const DenseKernels<T>& dense_kernels();

}  // namespace conjgrad
