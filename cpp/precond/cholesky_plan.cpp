#include "precond/cholesky_plan.hpp"

#include <algorithm>

namespace conjgrad {
namespace {

// Where to cut the matrix; at its end, if it is small or the separator would be large.
template <class S>
Index find_middle(const Csr<S>& matrix) {
  const Index half = Parts(matrix.size, 2, [&](Index row) { return matrix.starts[row]; }).end(0);
  Index touching = 0;
  for (Index row = half; row < matrix.size; ++row) touching += reaches_above(matrix, row, half);
  if (Parts::count_for(matrix.entries()) == 1 || touching > matrix.size / 5) return matrix.size;
  return std::max<Index>(half - touching / 2, 0);  // evens out the two halves
}

// Whether each row's other entries are negative, and together no larger than its diagonal.
template <class S>
bool like_diffusion(const Csr<S>& matrix, const double* diagonal, int threads) {
  const auto misfits = [&](Index, Index begin, Index end) {
    for (Index i = begin; i < end; ++i) {
      double sum = 0, positive = 0;
      for (Index k = matrix.starts[i]; k < matrix.starts[i + 1]; ++k) {
        sum += std::real(matrix.values[k]);
        positive += std::max<double>(std::real(matrix.values[k]), 0);
      }
      if (sum < -1e-5 * diagonal[i] || positive > 1.01 * diagonal[i]) return 1.0;
    }
    return 0.0;
  };
  return !kComplex<S> && matrix.parts().sum(threads, misfits) == 0;
}

}  // namespace

template <class S>
CholeskyPlan plan_cholesky(const Csr<S>& matrix, const double* diagonal, int threads) {
  return {find_middle(matrix), like_diffusion(matrix, diagonal, threads)};
}

// The weights are rough nanoseconds on two cores; only their ratios matter.
bool cholesky_pays(const Workload& work, const std::function<CholeskyPlan()>& plan) {
  const auto [rows, entries, entry_bytes, product, steps] = work;
  const double vectors = 11.0 * entry_bytes * rows;
  const bool cached = vectors + product < kCacheBytes;
  const double jacobi_step = 1000 + product / 100 + vectors / (cached ? 250 : 100);
  const double solve = 0.36 * entries + 3.0 * rows, making = 11.0 * entries + 50.0 * rows;
  if (steps * jacobi_step < making) return false;
  // By now trying costs little, and some factors, such as a band matrix's, are all but exact.
  if (steps * jacobi_step > 20 * making) return true;

  const auto [middle, diffusion] = plan();
  const double serial = middle == rows && Parts::count_for(entries + rows) > 1 ? 2 : 1;
  // The modified factor needs about the square root of Jacobi's steps; the plain one a twelfth.
  const double fewer = diffusion ? 1.5 * std::sqrt(steps) : steps / 12;
  return serial * making + fewer * (jacobi_step + serial * solve) < steps * jacobi_step;
}

#define INSTANTIATE(S) template CholeskyPlan plan_cholesky(const Csr<S>&, const double*, int);
CONJGRAD_FOR_SCALARS(INSTANTIATE)

}  // namespace conjgrad
