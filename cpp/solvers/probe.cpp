#include "solvers/probe.hpp"

#include <array>

namespace conjgrad {
namespace {

// Noise can make one value disagree with the slopes, but not in proportion to the step.
// `shaken` stays the last sample taken.
bool disagrees(Iterate& here, const Workspace& work, const Sample& origin, Sample& shaken) {
  const double step = shaken.step, error = trapezoid_error(origin, shaken);
  const double explained = step * (std::abs(origin.slope) + std::abs(shaken.slope));
  return std::abs(error) > 100 * here.noise.at(here.value) + explained &&
         std::ranges::all_of(std::array{-0.61, 0.23}, [&](double fraction) {
           shaken = here.sample(work.direction, fraction * step, work.spare);
           return std::abs(trapezoid_error(origin, shaken) / (fraction * error) - 1) < 0.05;
         });
}

}  // namespace

Probe probe(Iterate& here, const Workspace& work, double negligible, double max_move) {
  using enum Probe::Finding;
  Space& space = here.space;
  const Vector& direction = work.direction;
  const double size = std::max(here.size(), negligible), limit = std::min(size, max_move);
  const double noise = here.noise.at(here.value);

  const auto shake = [&](double floor, double fraction) {
    space.jitter(direction, here.x, floor * size);
    return here.sample(direction, std::min(fraction, max_move / size), work.spare);
  };
  const double fraction = std::sqrt(std::sqrt(space.epsilon()));
  Sample shaken = shake(std::cbrt(space.epsilon()), fraction);
  if (!shaken.finite()) shaken = shake(0, fraction * fraction);  // near the domain's edge

  const Sample origin{0, here.value, space.dot(here.gradient, direction)};
  const bool bends_down = shaken.finite() && shaken.value < origin.value - noise &&
                          shaken.slope < std::min(origin.slope, 0.0);
  const bool wrong = !bends_down && here.objective.gradient_source() == Gradient::given &&
                     shaken.finite() && disagrees(here, work, origin, shaken);
  here.stay(direction);
  if (bends_down || wrong) return {wrong ? mismatch : saddle};

  if (shaken.finite()) {
    space.coordinate_steps(direction, shaken.step, here.gradient, here.trial_gradient(), limit);
  }
  const Term term = shaken.finite() ? Term{1, &direction}
                                    : Term{-limit * unit_for(here.gradient_norm), &here.gradient};
  const Heading heading = space.combine(direction, {&term, 1}, here.gradient);
  if (!(heading.slope < 0)) return {minimum};

  // Go as far as the move is negligible or the gain invisible; the descent must be over by then.
  const double step =
      std::min(std::max(negligible / heading.reach, noise / -heading.slope), limit / heading.reach);
  const Sample trial = here.sample(direction, step, work.spare);
  here.stay(direction);
  const bool levelled = trial.slope >= heading.slope / 2 &&
                        trial.value >= here.value + step * heading.slope - 100 * noise;
  return {levelled ? minimum : descent, heading};
}

}  // namespace conjgrad
