// Seeks evidence that a point which passed the convergence test is no minimum.
//
// Descent can miss a variable whose units make its gradient tiny. So perturb each by δᵢ ∝ |xᵢ|,
// estimate Hᵢᵢ as |Δgᵢ / δᵢ|, and search along -gᵢ / Hᵢᵢ. As xᵢ may be far below its natural
// size, repeat with δᵢ ∝ ‖x‖∞.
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

// At most; none where there are too many variables to look.
int newton_evaluations(Index size);

// For a few variables: whether a Newton step in a conjugate basis found a lower point beyond a
// negligible move, which is then the iterate's best. `here` must be evaluated. No sample is further
// from it than max_move.
bool lower_by_newton(Iterate& here, const Workspace& work, double negligible, double max_move);

}  // namespace conjgrad
