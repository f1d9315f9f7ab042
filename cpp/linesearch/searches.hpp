// Each search brackets the nearest minimum and closes in on it. The two that see slopes need a
// negative one at the origin.
#pragma once

#include "linesearch/one_evaluation.hpp"

namespace conjgrad {

// Stops where the value has fallen enough and |slope| <= c2 * |origin's slope|. A value
// within noise of enough counts, which gives Hager and Zhang's approximate Wolfe conditions
// (SIAM J. Optim. 16, 2005). With a `shortcut`, it also stops wherever that rule applies.
Found wolfe_search(Line& line, const Search& search, Noise& noise, double c2,
                   OneEvaluationRule* shortcut = nullptr);

// Stops where the slope vanishes, to working precision.
Found exact_search(Line& line, const Search& search, Noise& noise);

// From values alone, by parabolas and golden sections. Values place a
// minimum to about the square root of their precision. Unless the origin's slope is negative, it
// looks both ways. The sample found has no slope, and need not be the last one taken.
Found value_search(Line& line, const Search& search, const Noise& noise);

}  // namespace conjgrad
