#include "solvers/probe.hpp"

#include <array>

namespace conjgrad {
namespace {

// Noise can make one value disagree with the slopes, but not in proportion to the step.
// `shaken` stays the last sample taken.
bool disagrees(Iterate& here, const Workspace& work, const Sample& origin, Sample& shaken) {
  const double step = shaken.step, error = trapezoid_error(origin, shaken);
  const double explained = step * (std::abs(origin.slope) + 0.002 * std::abs(shaken.slope));
  // Not the noise that searches have observed: that may be this very disagreement.
  const auto beyond_rounding_of = [&](double value) {
    return std::abs(error) > 100 * here.noise.relative * std::abs(value) + explained;
  };
  if (!beyond_rounding_of(here.value)) return false;

  const double far_slope = shaken.slope, turn = std::abs(far_slope - origin.slope);
  return std::ranges::all_of(std::array{here.box ? 0.61 : -0.61, 0.23}, [&](double fraction) {
    shaken = here.sample(work.direction, fraction * step, work.spare);
    const double excess = std::abs(trapezoid_error(origin, shaken) / fraction - error);
    // A kink's error is in proportion too, but there the slope takes its whole turn at once.
    const bool kinked =
        std::abs(error) < 0.6 * step * turn && std::abs(shaken.slope - far_slope) < 0.2 * turn;
    // So is that of terms lost by cancellation, but then the values miss the bend as well.
    const bool resolved = beyond_rounding_of(here.start_value()) || excess < 0.02 * step * turn;
    return excess < 0.05 * std::abs(error) && resolved && !kinked;
  });
}

// Whether the descent along the workspace's direction is over within a negligible move, or else
// before it has gained anything that the values could show.
Probe::Finding look_ahead(Iterate& here, const Workspace& work, const Heading& heading,
                          double negligible, double limit) {
  const double noise = here.noise.at(here.value);
  const auto level_after = [&](double move) {
    const Sample trial = here.sample(work.direction, move / heading.reach, work.spare);
    here.stay(work.direction);
    return trial.slope >= heading.slope / 2 &&
           trial.value >= here.value + trial.step * heading.slope - 100 * noise;
  };
  // In stages, since one long move could pass the minimum and reach another well.
  const double invisible = std::min(noise / -heading.slope * heading.reach, limit);
  const double first = std::min(negligible > 0 ? negligible : invisible, limit);
  if (level_after(first)) return Probe::Finding::minimum;
  const double between = std::sqrt(first) * std::sqrt(invisible);
  const bool flat = invisible > first && (level_after(between) || level_after(invisible));
  return flat ? Probe::Finding::flat : Probe::Finding::descent;
}

enum class Shake { in_proportion, all_alike };

Probe probe_with(Shake shake, Iterate& here, const Workspace& work, Negligible negligible,
                 double max_move) {
  using enum Probe::Finding;
  Space& space = here.space;
  const Vector& direction = work.direction;
  const double size = std::max(here.size(), negligible.absolute), limit = std::min(size, max_move);

  const auto shake_by = [&](double fraction, double at_zero) {
    if (shake == Shake::all_alike) space.fill(direction, size);
    space.jitter(direction, shake == Shake::all_alike ? direction : here.x, at_zero * size);
    const double step = std::min(fraction, max_move / size);
    here.cut(direction, {}, step);
    return here.sample(direction, step, work.spare);
  };
  const double fraction = std::sqrt(std::sqrt(space.epsilon()));
  Sample shaken = shake_by(fraction, std::cbrt(space.epsilon()));
  if (!shaken.finite()) shaken = shake_by(fraction * fraction, 0);  // near the domain's edge

  const Sample origin{0, here.value, space.dot(here.gradient, direction)};
  here.noise.refute(origin, shaken);
  const bool bends_down = shaken.finite() &&
                          shaken.value < origin.value - here.noise.at(here.value) &&
                          shaken.slope < std::min(origin.slope, 0.0);
  const bool rugged = std::abs(trapezoid_error(origin, shaken)) >
                      0.1 * std::abs(shaken.step * shaken.slope) + 100 * here.noise.at(here.value);
  const bool wrong = !bends_down && here.objective.gradient_source() == Gradient::given &&
                     shaken.finite() && disagrees(here, work, origin, shaken);
  here.stay(direction);
  if (bends_down || wrong) return {wrong ? mismatch : saddle};

  double relative_reach = 0;
  if (shaken.finite()) {
    relative_reach =
        space.coordinate_steps(direction, shaken.step, here.gradient, here.trial_gradient(), limit);
  }
  const Term term = shaken.finite() ? Term{1, &direction}
                                    : Term{-limit * unit_for(here.gradient_norm), &here.gradient};
  const Heading heading =
      here.cut(direction, space.combine(direction, {&term, 1}, here.gradient), 1);
  if (!(heading.slope < 0)) return {minimum};
  double move =
      std::fmin(negligible.absolute, negligible.relative / relative_reach * heading.reach);
  // Features finer than the shake may be finer than the tolerance too, so the values must agree.
  if (rugged) {
    move =
        std::min(move, negligible.relative * here.value_scale() / -heading.slope * heading.reach);
  }
  // A coordinate on its way to zero must not hold the run up for ever.
  move = std::max(move, std::min(negligible.absolute, 256 * space.epsilon() * size));
  return {look_ahead(here, work, heading, move, limit), heading};
}

// The gradient alone says which variables are held at their bounds. Releasing them must not help.
bool lower_inside(Iterate& here, const Workspace& work, double max_move) {
  const Term held[] = {{1, &here.whole_gradient}, {-1, &here.gradient}};
  const double reach = here.space.combine(work.direction, held, here.gradient).reach;
  if (reach == 0) return false;
  const double move = std::min(std::cbrt(here.space.epsilon()) * here.size(), max_move);
  const double value = here.value_at(work.direction, move / reach, work.spare);
  here.stay(work.direction);
  return value < here.value - 10 * here.noise.at(here.value);
}

}  // namespace

Probe probe(Iterate& here, const Workspace& work, Negligible negligible, double max_move) {
  using enum Probe::Finding;
  if (here.box && lower_inside(here, work, max_move)) return {saddle};
  const double lowest_before = here.best_value();
  const Probe first = probe_with(Shake::in_proportion, here, work, negligible, max_move);
  if (first.finding != minimum && first.finding != flat) return first;
  // Where x has a large offset, even a negligible move may gain a good part of all there is.
  const double much = 1e-3 * here.value_scale() + 100 * here.noise.at(here.value);
  if (here.best_value() < lowest_before - much) return {saddle};
  if (here.space.size() == 1) return first;
  const Probe second = probe_with(Shake::all_alike, here, work, negligible, max_move);
  return second.finding == minimum ? Probe{first.finding, second.heading} : second;
}

}  // namespace conjgrad
