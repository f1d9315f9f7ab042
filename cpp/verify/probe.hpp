// A second opinion on a point that looks like a minimum.
//
// Descent may never have felt a variable whose units make its gradient tiny. So shake every
// variable by a fraction of its own size, see how its own gradient entry responds, and look along
// the step that those responses imply. A variable may also be far smaller than its natural size, so
// then do it again with the same shake for all.
#pragma once

#include "problem/iterate.hpp"

namespace conjgrad {

// Two vectors that may be overwritten.
struct Workspace {
  Vector direction;
  Vector spare;
};

struct Probe {
  enum class Finding {
    minimum,   // nothing to gain beyond a negligible move
    flat,      // perhaps more, but too little for the values to show
    descent,   // more to gain along the workspace's direction, with a natural step of 1
    saddle,    // a lower point, as over negative curvature; it is now the iterate's best
    mismatch,  // the values have a slope that the gradient does not
  };
  Finding finding;
  DirectionStats stats = {};
};

inline constexpr int kProbeEvaluations = 14;  // at most

// The moves that do not matter.
struct Negligible {
  double absolute;
  double relative;  // to each coordinate, if that is less
};

// `here` must be evaluated. No sample is further from it than max_move.
Probe probe(Iterate& here, const Workspace& work, Negligible negligible, double max_move);

}  // namespace conjgrad
