// Looks for evidence that a nominated point is no minimum. docs/algorithms.md states the method.
#pragma once

#include "verify/neighbourhood.hpp"

namespace conjgrad {

enum class Depth {
  diagnosis,  // only the gradient's truth, and each variable's own Newton step
  partial,    // and negative curvature, for about a tenth of the run's evaluations
  complete,   // all of H, for one to a few evaluations a variable
};

// Complete where that costs a few hundred gradients, or no more than the run so far. Its O(n³)
// arithmetic sets the last limit.
inline Depth affordable_depth(const Iterate& here) {
  const Index most = std::clamp<Index>(here.budget.gradients / 2, 150, 1000);
  return here.space.size() <= most ? Depth::complete : Depth::partial;
}

// The iterate must be evaluated. After Finding::better_point, it is at that point. Throws
// Neighbourhood::OutOfBudget.
Finding verify(Neighbourhood& around, Depth depth);

}  // namespace conjgrad
