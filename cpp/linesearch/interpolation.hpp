// Where two samples suggest that the minimum lies. Each function returns NaN if its model has none.
#pragma once

#include "linesearch/line.hpp"

namespace conjgrad {

// From the slopes alone.
inline double secant_minimum(const Sample& a, const Sample& b) {
  const double width = b.step - a.step;
  const bool convex = width > 0 ? b.slope > a.slope : b.slope < a.slope;
  return convex ? a.step + width * (a.slope / (a.slope - b.slope)) : kNaN;
}

// From the cubic with both values and slopes.
inline double cubic_minimum(const Sample& a, const Sample& b) {
  const double width = b.step - a.step;
  const double theta = a.slope + b.slope - 3 * (b.value - a.value) / width;
  const double scale = std::max({std::abs(theta), std::abs(a.slope), std::abs(b.slope)});
  const double z = theta / scale, p = a.slope / scale, q = b.slope / scale;
  const double root = std::copysign(std::sqrt(z * z - p * q), width);
  return b.step - width * (q + root - z) / (q - p + 2 * root);
}

// From the tangent at a plus c * step^power, if power > 3. A cubic cannot follow such growth, and
// would come back from a long overshoot by only a third at a time.
inline double power_law_minimum(const Sample& a, const Sample& b) {
  const double width = b.step - a.step;
  const double power = width * (b.slope - a.slope) / (b.value - a.value - width * a.slope);
  if (!(power > 3 && b.slope > 0)) return kNaN;
  return a.step + width * std::pow(a.slope / (a.slope - b.slope), 1 / (power - 1));
}

// The model that suits: values are used only where they say more than noise does.
inline double predicted_minimum(const Sample& a, const Sample& b, double noise) {
  if (std::abs(trapezoid_error(a, b)) <= noise) return secant_minimum(a, b);
  const double power_law = b.step > a.step && b.value > a.value ? power_law_minimum(a, b) : kNaN;
  return std::isnan(power_law) ? cubic_minimum(a, b) : power_law;
}

}  // namespace conjgrad
