#pragma once

#include "precond/preconditioner.hpp"

namespace conjgrad {

// `near_null` has `modes` vectors that A nearly annihilates, row by row, in A's real form. Without
// it, they are the constants in each of a node's unknowns.
std::unique_ptr<Preconditioner> multigrid_with(std::vector<double> near_null, int modes);

}  // namespace conjgrad
