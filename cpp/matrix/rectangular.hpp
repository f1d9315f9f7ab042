// A real sparse matrix of any shape, with fast products both ways.
#pragma once

#include "matrix/layouts/plans.hpp"
#include "matrix/operator.hpp"
#include "matrix/sparse.hpp"
#include "vector/host_space.hpp"

namespace conjgrad {

template <class T>
class Rectangular final : public LinearOperator {
 public:
  // It must be safe to follow the indices. The arrays are not kept.
  Rectangular(const Csr<T>& A, int threads) : norms(A.columns), threads_(threads) {
    forward_ = plan_slices(A, threads).build(threads);
    const Sparse<T> columns = transpose(A, 1, {threads});
    backward_ = plan_slices<T>(columns, threads).build(threads);
    parts_of(columns).each(threads, [&](Index, Index begin, Index end) {
      for (Index j = begin; j < end; ++j) {
        double largest = 0, squares = 0;
        for (const double entry : columns.row(j)) largest = std::max(largest, std::abs(entry));
        const double unit = unit_for(largest);
        for (const double entry : columns.row(j)) squares += unit * entry * (unit * entry);
        norms[j] = std::sqrt(squares) / unit;
      }
    });
  }

  Product apply(const Vector& x, const Vector& spare) override {
    return multiply(*forward_, x, spare);
  }
  Product adjoint(const Vector& y, const Vector& spare) override {
    return multiply(*backward_, y, spare);
  }

  const Buffer<T> norms;  // of the columns

 private:
  Product multiply(Layout<T>& layout, const Vector& x, const Vector& out) {
    layout.multiply(conjgrad::entries<T>(out), conjgrad::entries<T>(x), threads_);
    return {out};
  }

  int threads_;
  std::unique_ptr<Layout<T>> forward_, backward_;
};

}  // namespace conjgrad
