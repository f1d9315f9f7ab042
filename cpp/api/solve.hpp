// Solving Ax = b, on any space.
#pragma once

#include "api/progress.hpp"
#include "matrix/lanczos.hpp"
#include "precond/automatic.hpp"

namespace conjgrad {

// The columns of b, each with `rows` entries over all ranks, and their first guesses or none.
struct Columns {
  Index rows;
  std::vector<Vector> b;
  std::vector<Vector> x0 = {};
};

struct ColumnOutcome {
  Status status;
  Vector x;
  Index iterations;
  double residual_norm;  // recomputed
  double tolerance;
  Lanczos spectrum;  // of the preconditioned matrix
  History history;
};

// A and M keep what they build, for later solves. Once the callback stops one column, the rest are
// left at their starts.
std::vector<ColumnOutcome> solve(Space& space, LinearOperator& A, Preconditioner& M,
                                 const Columns& columns, const SolveOptions& options,
                                 const Context& context, const Callback& callback = {});

// M⁻¹r, in A's own units, for another solver to use. M is set up for many solves if need be.
Vector precondition(Space& space, LinearOperator& A, AutomaticPreconditioner& M, const Vector& r,
                    const Context& context);

}  // namespace conjgrad
