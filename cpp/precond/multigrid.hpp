#pragma once

#include "multigrid/hierarchy.hpp"
#include "precond/preconditioner.hpp"

namespace conjgrad {

// `near_null` has `modes` vectors that A nearly annihilates, row by row, in A's real form. Without
// it, they are the constants in each of a node's unknowns.
std::unique_ptr<Preconditioner> multigrid_with(std::vector<double> near_null, int modes);

// One rank's share of a level, whose couplings to the other ranks are the caller's affair.
struct LocalLevel {
  std::unique_ptr<Preconditioner> smoother;
  Transfer transfer;  // in A's own units
};
LocalLevel local_level(const Matrix& A, std::vector<double> near_null, int modes, int unknowns,
                       const Executor& executor);

}  // namespace conjgrad
