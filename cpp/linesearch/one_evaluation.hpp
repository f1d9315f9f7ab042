// The one-evaluation rule. Where a line is a parabola, the gradient is taken to be linear along it,
// so one sample gives the minimum and the gradient there without evaluating again.
#pragma once

#include <optional>

#include "linesearch/line.hpp"

namespace conjgrad {

struct OneEvaluationRule {
  // The interpolation errors that the gradient carries, in units of one fresh error.
  double inherited = 0;

  // The minimum's step as a multiple of the trial's, if it is safe to move there unseen.
  std::optional<double> ratio(const Sample& origin, const Sample& trial, double noise) const {
    const double ratio = origin.slope / (origin.slope - trial.slope);
    const double distance = std::abs(1 - ratio);
    if (!(ratio > 0.01 && ratio < 100) || distance * (inherited + 1) > 100) return std::nullopt;

    // The further the minimum is from the trial, the better the parabola must fit.
    const double misfit = std::abs(trapezoid_error(origin, trial)) - noise;
    const double descent = -trial.step * origin.slope * std::min(ratio, 1.0);
    if (!(misfit * distance <= 0.01 * descent && misfit <= descent / 4)) return std::nullopt;
    return distance < 1e-12 ? 1 : ratio;
  }

  void record(double ratio) { inherited = std::abs(1 - ratio) * (inherited + 1); }
};

// The value at ratio * trial.step, the minimum of the parabola through the trial.
inline double value_at_minimum(const Sample& trial, double ratio) {
  return trial.value + (ratio - 1) * trial.step * trial.slope / 2;
}

}  // namespace conjgrad
