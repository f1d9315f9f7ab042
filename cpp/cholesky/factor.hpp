// The left-looking supernodal Cholesky factorisation (Ng and Peyton, SIAM J. Sci. Comput. 14,
// 1993).
//
// Small subtrees go to one thread each, and the panels above them are shared by rows. Each entry
// takes its updates in one order, so the bits do not depend on the threads.
#pragma once

#include "cholesky/supernodes.hpp"
#include "dense/kernels.hpp"
#include "matrix/real_form.hpp"

namespace conjgrad {

template <class T>
class CholeskyFactor {
 public:
  // Writes column j of the reordered matrix, from its diagonal down. Row i goes to out[place[i]],
  // which is 0 until then.
  using ReadColumn = std::function<void(Column j, const Column* place, T* out)>;

  explicit CholeskyFactor(Supernodes pattern) : pattern(std::move(pattern)) {}

  // These return false after a breakdown.
  bool factor(const ReadColumn& read, PivotRule rule, const Executor& executor);
  // Of Â, whose diagonal is taken to be 1.
  bool factor(const Equilibrated& matrix, PivotRule rule, const Executor& executor);

  // x = (LLᵀ)⁻¹ x, in the factor's order. Each row has `width` numbers: 1 or kSolveWidth.
  void solve(double* x, int width, int threads) const;

  // The diagonal of (LLᵀ)⁻¹, in the factor's order.
  std::vector<T> inverse_diagonal(const Executor& executor) const;
  Index null_pivots() const;

  const Supernodes pattern;

 private:
  using Panel = Supernodes::Panel;
  struct Maps {
    Buffer<Column> place, rows, columns;
  };

  void assemble(const Panel& panel, Column begin, Column end, const ReadColumn& read,
                const Column* place);
  void update(Column p, Column begin, Column end, const Column* place, const Maps& maps);
  template <int Width>
  void solve(double* x, int threads) const;

  const DenseKernels<T>& kernels_ = dense_kernels<T>();
  Buffer<T> values_;
};

template <>
std::vector<double> CholeskyFactor<double>::inverse_diagonal(const Executor&) const;
template <>
Index CholeskyFactor<double>::null_pivots() const;

}  // namespace conjgrad
