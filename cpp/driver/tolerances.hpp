// The errors in x, relative to x, that the default stopping tests allow.
#pragma once

#include "base/scalar.hpp"

namespace conjgrad {

struct Tolerances {
  double tight;
  double gain;       // f - f*, relative to |f| and its fall since the start
  double plausible;  // once rounding has ended all progress
};

inline Tolerances tolerances(double epsilon) {
  return is_double(epsilon) ? Tolerances{1e-8, 1e-12, 1e-3} : Tolerances{1e-5, 1e-8, 3e-2};
}

}  // namespace conjgrad
