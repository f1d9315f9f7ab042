// Line minimisation from values alone.
#pragma once

#include "linesearch/line.hpp"

namespace conjgrad {

// Brackets the nearest minimum, then closes in by parabolas and golden sections. Values place a
// minimum to about the square root of their precision. Unless the origin's slope is negative, it
// looks both ways. The sample found has no slope, and need not be the last one taken.
Found value_search(Line& line, const Search& search, const Noise& noise);

}  // namespace conjgrad
