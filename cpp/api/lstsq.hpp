// Linear least squares, on host spaces.
#pragma once

#include "api/solve.hpp"
#include "krylov/lsmr.hpp"

namespace conjgrad {

struct LinearFitOutcome : ColumnOutcome {
  double condition;  // of the scaled matrix; a lower bound
  bool scaled;
};

// `problem.norms` are those of A's own columns, if they are known. Its scaling and tolerances are
// set here. With no damping, bounds or x0, and no unique answer, x has the least norm.
LinearFitOutcome lstsq(LinearFit problem, const SolveOptions& options, const Context& context,
                       const Callback& callback = {});

}  // namespace conjgrad
