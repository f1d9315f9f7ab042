// A last look around for a run of a few variables that rounding has ended.
//
// Rounding on the walls of a very narrow valley can drown the slope of its floor, both for descent
// and for a probe that treats each variable alone. So make the axes conjugate, one after another,
// which leaves the floor as a direction of its own, and follow the Newton step that they give.
#pragma once

#include "verify/probe.hpp"

namespace conjgrad {

// At most; none where there are too many variables to look.
int valley_evaluations(Index size);

// Whether it found a lower point beyond a negligible move, which is then the iterate's best.
// `here` must be evaluated. No sample is further from it than max_move.
bool lower_along_valley(Iterate& here, const Workspace& work, double negligible, double max_move);

}  // namespace conjgrad
