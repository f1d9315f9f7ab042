// Line searches that see slopes. Both bracket the nearest minimum and close in on it; they differ
// in where they stop. The origin's slope must be negative.
#pragma once

#include "linesearch/line.hpp"
#include "linesearch/one_evaluation.hpp"

namespace conjgrad {

// Stops where the value has fallen enough and |slope| <= c2 * |origin's slope|. A value
// within noise of enough counts, which gives Hager and Zhang's approximate Wolfe conditions
// (SIAM J. Optim. 16, 2005). With a `shortcut`, it also stops wherever that rule applies.
Found wolfe_search(Line& line, const Search& search, Noise& noise, double c2,
                   OneEvaluationRule* shortcut = nullptr);

// Stops where the slope vanishes, to working precision.
Found exact_search(Line& line, const Search& search, Noise& noise);

}  // namespace conjgrad
