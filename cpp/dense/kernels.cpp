// Built once for each instruction set, which CONJGRAD_ISA names.
#include "dense/product.hpp"

namespace conjgrad::CONJGRAD_ISA {
namespace {

// x[:, j] = factor * (x[:, j] - Σ x[:, l] L[j, l]) over from <= l < j, on m rows.
template <class T>
void finish_column(T* x, Index x_stride, Index m, const T* L, Index stride, Index from, Index j,
                   T factor) {
  using R = Register<T>;
  for (Index i = 0; i < m; i += R::kLanes) {
    const typename R::Mask mask(m - i < R::kLanes ? m - i : R::kLanes);
    auto sum = mask.load(x + j * x_stride + i);
    for (Index l = from; l < j; ++l) sum -= mask.load(x + l * x_stride + i) * L[l * stride + j];
    mask.store(x + j * x_stride + i, factor * sum);
  }
}

// Columns [j, j + n) of x, less their products with all earlier ones.
template <class T>
void look_left(T* x, Index x_stride, Index m, const T* L, Index stride, Index j, Index n) {
  if (j > 0)
    subtract_product<T>(
        {x + j * x_stride, x_stride, {x, 1, x_stride}, {L + j, 1, stride}, m, n, j});
}

template <class T>
bool factor(T* panel, Index stride, Index m, Index k, PivotRule rule) {
  for (Index from = 0; from < k; from += kTileWidth) {
    const Index to = k - from < kTileWidth ? k : from + kTileWidth;
    look_left(panel + from, stride, m - from, panel, stride, from, to - from);
    for (Index j = from; j < to; ++j) {
      T pivot = panel[j * stride + j];
      for (Index l = from; l < j; ++l) pivot -= panel[l * stride + j] * panel[l * stride + j];
      if (!(pivot >= rule.negative)) return false;
      const T inverse = panel[j * stride + j] =
          pivot > rule.least ? 1 / __builtin_sqrt(pivot) : 0.5;
      finish_column(panel + j + 1, stride, m - j - 1, panel, stride, from, j, inverse);
    }
  }
  return true;
}

template <class T>
void divide(T* x, Index x_stride, Index m, const T* L, Index stride, Index k) {
  for (Index from = 0; from < k; from += kTileWidth) {
    const Index to = k - from < kTileWidth ? k : from + kTileWidth;
    look_left(x, x_stride, m, L, stride, from, to - from);
    for (Index j = from; j < to; ++j)
      finish_column(x, x_stride, m, L, stride, from, j, L[j * stride + j]);
  }
}

typedef double Lanes __attribute__((vector_size(kSolveWidth * sizeof(double))));

// Columns [j, j + N) at once, so that x is read once for them all.
template <int N, class T, class X>
void forward_columns(const T* __restrict panel, Index m, Index j, X* __restrict x) {
  const T* const L = panel + j * m;
  X known[N];
  for (int c = 0; c < N; ++c) {
    X sum = x[j + c];
    for (int l = 0; l < c; ++l) sum -= double{L[l * m + j + c]} * known[l];
    x[j + c] = known[c] = sum * double{L[c * m + j + c]};
  }
  for (Index i = j + N; i < m; ++i) {
    X sum = x[i];
    for (int c = 0; c < N; ++c) sum -= double{L[c * m + i]} * known[c];
    x[i] = sum;
  }
}

template <int N, class T, class X>
void backward_columns(const T* __restrict panel, Index m, Index j, X* __restrict x) {
  const T* const L = panel + j * m;
  X sums[N] = {};
  for (Index i = j + N; i < m; ++i) {
    for (int c = 0; c < N; ++c) sums[c] += double{L[c * m + i]} * x[i];
  }
  for (int c = N; c-- > 0;) {
    X sum = x[j + c] - sums[c];
    for (int l = c + 1; l < N; ++l) sum -= double{L[c * m + j + l]} * x[j + l];
    x[j + c] = sum * double{L[c * m + j + c]};
  }
}

template <class T, class X>
void forward_as(const T* panel, Index m, Index k, X* x) {
  Index j = 0;
  for (; j + 4 <= k; j += 4) forward_columns<4>(panel, m, j, x);
  for (; j < k; ++j) forward_columns<1>(panel, m, j, x);
}

template <class T, class X>
void backward_as(const T* panel, Index m, Index k, X* x) {
  for (; k % 4 != 0; --k) backward_columns<1>(panel, m, k - 1, x);
  for (; k > 0; k -= 4) backward_columns<4>(panel, m, k - 4, x);
}

// The caller aligns x.
template <class T>
void forward(const T* panel, Index m, Index k, double* x, int width) {
  width == 1 ? forward_as(panel, m, k, x) : forward_as(panel, m, k, reinterpret_cast<Lanes*>(x));
}

template <class T>
void backward(const T* panel, Index m, Index k, double* x, int width) {
  width == 1 ? backward_as(panel, m, k, x) : backward_as(panel, m, k, reinterpret_cast<Lanes*>(x));
}

void update_and_multiply(const TrianglePass& pass, Index begin, Index end, double* Ha, double* Hb) {
  const double *const u = pass.u, *const v = pass.v, *const a = pass.a, *const b = pass.b;
  for (Index i = 0; i < end; ++i) Ha[i] = Hb[i] = 0;
  for (Index i = begin; i < end; ++i) {
    double* const row = pass.H + i * (i + 1) / 2;
    const double scale = pass.scale, p = pass.p[i], q = pass.q[i], own_a = a[i], own_b = b[i];
    row[i] = scale * row[i] + p * u[i] + q * v[i];
    double sum_a = row[i] * own_a, sum_b = row[i] * own_b;
#pragma omp simd reduction(+ : sum_a, sum_b)
    for (Index j = 0; j < i; ++j) {
      const double entry = row[j] = scale * row[j] + p * u[j] + q * v[j];
      sum_a += entry * a[j], sum_b += entry * b[j];
      Ha[j] += entry * own_a, Hb[j] += entry * own_b;
    }
    Ha[i] = sum_a, Hb[i] = sum_b;
  }
}

}  // namespace

template <class T>
DenseKernels<T> make_dense_kernels() {
  return {subtract_product<T>, factor<T>, divide<T>, forward<T>, backward<T>, update_and_multiply};
}

template DenseKernels<float> make_dense_kernels();
template DenseKernels<double> make_dense_kernels();

}  // namespace conjgrad::CONJGRAD_ISA
