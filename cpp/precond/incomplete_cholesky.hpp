// An incomplete LDLᴴ factorisation that keeps the largest entries, and does not break down.
//
// Entries are compared with the diagonals of their row and column, so the scaling of the unknowns
// does not matter. If a pivot fails, the factorisation begins again with safer settings.
// For diffusion-like matrices, what is dropped goes onto the diagonal (Gustafsson's modification),
// which keeps the factor right on smooth vectors.
//
// Where the matrix allows, the rows are eliminated from both ends at once, toward a separator in
// the middle. That is as good an ordering as the natural one, and takes two threads.
#pragma once

#include <array>
#include <functional>

#include "precond/cholesky_plan.hpp"

namespace conjgrad {

template <class S>
class IncompleteCholesky {
 public:
  // The diagonal must not be negative. The factor is that of unit * A. `interrupt` is called
  // now and then, and may throw.
  IncompleteCholesky(const Csr<S>& matrix, const CholeskyPlan& plan, const double* diagonal,
                     double unit, int threads, const std::function<void()>& interrupt);

  // z = (LDLᴴ)⁻¹ r. Returns r·z.
  double solve(S* z, const S* r, int threads);

  // Rows that are eliminated in turn, and their columns of L. They are numbered from 0, and the
  // separator's rows follow them.
  struct Front {
    struct Entry {
      Column row;
      Narrow<S> value;  // single precision is plenty for a preconditioner
    };

    std::vector<Column> rows;  // of the matrix
    Buffer<Index> starts;
    Buffer<Entry> entries;
    Buffer<double> inverse_pivots;
    Buffer<Wide<S>> work;

    Index size() const { return std::ssize(rows); }
    double forward();
    void backward(S* z);
  };

 private:
  std::array<Front, 3> fronts_;  // from the top, from the bottom, and the separator
};

}  // namespace conjgrad
