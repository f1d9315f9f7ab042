// The variables that no bound holds.
#pragma once

#include "hessian/hessian.hpp"

namespace conjgrad {

// 1 for each of them, and 0 for the rest.
Vector free_mask(Iterate& here);

// From M⁻¹, the inverse of M's block on them.
VectorFunction on_free_variables(Iterate& here, VectorFunction inverse);

}  // namespace conjgrad
