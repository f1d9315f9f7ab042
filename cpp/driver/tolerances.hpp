// The errors in x, relative to x, that the default stopping tests allow.
#pragma once

#include "base/scalar.hpp"

namespace conjgrad {

struct Tolerances {
  double tight;
  double stuck;      // once rounding has ended all progress
  double plausible;  // and then for the estimate of the distance left, which noise inflates
};

inline Tolerances tolerances(double epsilon) {
  return is_double(epsilon) ? Tolerances{1e-8, 1e-6, 1e-3} : Tolerances{1e-5, 1e-4, 3e-2};
}

}  // namespace conjgrad
