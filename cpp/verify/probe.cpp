#include "verify/probe.hpp"

#include <array>

namespace conjgrad {
namespace {

// Noise can make one value disagree with the slopes, but not in proportion to the step.
// `perturbed` stays the last sample taken.
bool disagrees(Iterate& here, const Workspace& work, const Sample& origin, Sample& perturbed) {
  const double step = perturbed.step, error = trapezoid_error(origin, perturbed);
  const double explained = step * (std::abs(origin.slope) + 0.002 * std::abs(perturbed.slope));
  // Not the noise that searches have observed: that may be this very disagreement.
  const auto beyond_rounding_of = [&](double value) {
    return std::abs(error) > 100 * here.noise.relative * std::abs(value) + explained;
  };
  if (!beyond_rounding_of(here.value)) return false;

  const double far_slope = perturbed.slope, change = std::abs(far_slope - origin.slope);
  return std::ranges::all_of(std::array{here.box ? 0.61 : -0.61, 0.23}, [&](double fraction) {
    perturbed = here.sample(work.direction, fraction * step, work.spare);
    const double excess = std::abs(trapezoid_error(origin, perturbed) / fraction - error);
    // A kink's error is in proportion too, but there the slope changes all at once.
    const bool kinked = std::abs(error) < 0.6 * step * change &&
                        std::abs(perturbed.slope - far_slope) < 0.2 * change;
    // So is that of terms lost by cancellation, but then the values miss the curvature too.
    const bool resolved = beyond_rounding_of(here.start_value()) || excess < 0.02 * step * change;
    return excess < 0.05 * std::abs(error) && resolved && !kinked;
  });
}

// Whether the descent along the workspace's direction is over within a negligible move, or else
// before it has gained anything that the values could show.
Probe::Finding look_ahead(Iterate& here, const Workspace& work, const DirectionStats& stats,
                          double negligible, double limit) {
  const double noise = here.noise.at(here.value);
  const auto level_after = [&](double move) {
    const Sample trial = here.sample(work.direction, move / stats.norm_inf, work.spare);
    here.stay(work.direction);
    return trial.slope >= stats.slope / 2 &&
           trial.value >= here.value + trial.step * stats.slope - 100 * noise;
  };
  // In stages, since one long move could pass the minimum and reach another basin.
  const double invisible = std::min(noise / -stats.slope * stats.norm_inf, limit);
  const double first = std::min(negligible > 0 ? negligible : invisible, limit);
  if (level_after(first)) return Probe::Finding::minimum;
  const double between = std::sqrt(first) * std::sqrt(invisible);
  const bool flat = invisible > first && (level_after(between) || level_after(invisible));
  return flat ? Probe::Finding::flat : Probe::Finding::descent;
}

enum class Perturbation { in_proportion, all_alike };

Probe probe_with(Perturbation perturbation, Iterate& here, const Workspace& work,
                 Negligible negligible, double max_move) {
  using enum Probe::Finding;
  Space& space = here.space;
  const Vector& direction = work.direction;
  const double size = std::max(here.size(), negligible.absolute), limit = std::min(size, max_move);

  const auto perturb_by = [&](double fraction, double at_zero) {
    if (perturbation == Perturbation::all_alike) space.fill(direction, size);
    space.perturb(direction, perturbation == Perturbation::all_alike ? direction : here.x,
                  at_zero * size);
    const double step = std::min(fraction, max_move / size);
    here.cut(direction, {}, step);
    return here.sample(direction, step, work.spare);
  };
  const double fraction = std::sqrt(std::sqrt(space.epsilon()));
  Sample perturbed = perturb_by(fraction, std::cbrt(space.epsilon()));
  if (!perturbed.finite())
    perturbed = perturb_by(fraction * fraction, 0);  // near the domain's edge

  const Sample origin{0, here.value, space.dot(here.gradient, direction)};
  here.noise.refute(origin, perturbed);
  const bool concave = perturbed.finite() &&
                       perturbed.value < origin.value - here.noise.at(here.value) &&
                       perturbed.slope < std::min(origin.slope, 0.0);
  const bool non_quadratic =
      std::abs(trapezoid_error(origin, perturbed)) >
      0.1 * std::abs(perturbed.step * perturbed.slope) + 100 * here.noise.at(here.value);
  const bool wrong = !concave && here.objective.gradient_source() == Gradient::given &&
                     perturbed.finite() && disagrees(here, work, origin, perturbed);
  here.stay(direction);
  if (concave || wrong) return {wrong ? mismatch : saddle};

  double relative_norm = 0;
  if (perturbed.finite()) {
    relative_norm = space.coordinate_steps(direction, perturbed.step, here.gradient,
                                           here.trial_gradient(), limit);
  }
  const Term term = perturbed.finite()
                        ? Term{1, &direction}
                        : Term{-limit * unit_for(here.gradient_norm), &here.gradient};
  const DirectionStats stats =
      here.cut(direction, space.combine(direction, {&term, 1}, here.gradient), 1);
  if (!(stats.slope < 0)) return {minimum};
  double move =
      std::fmin(negligible.absolute, negligible.relative / relative_norm * stats.norm_inf);
  // Features below the perturbation may be below the tolerance too, so the values must agree.
  if (non_quadratic) {
    move = std::min(move, negligible.relative * here.value_scale() / -stats.slope * stats.norm_inf);
  }
  // A coordinate on its way to zero must not hold the run up for ever.
  move = std::max(move, std::min(negligible.absolute, 256 * space.epsilon() * size));
  return {look_ahead(here, work, stats, move, limit), stats};
}

// The gradient alone says which variables are held at their bounds. Releasing them must not help.
bool lower_inside(Iterate& here, const Workspace& work, double max_move) {
  const Term held[] = {{1, &here.whole_gradient}, {-1, &here.gradient}};
  const double d_norm = here.space.combine(work.direction, held, here.gradient).norm_inf;
  if (d_norm == 0) return false;
  const double move = std::min(std::cbrt(here.space.epsilon()) * here.size(), max_move);
  const double value = here.value_at(work.direction, move / d_norm, work.spare);
  here.stay(work.direction);
  return value < here.value - 10 * here.noise.at(here.value);
}

}  // namespace

Probe probe(Iterate& here, const Workspace& work, Negligible negligible, double max_move) {
  using enum Probe::Finding;
  if (here.box && lower_inside(here, work, max_move)) return {saddle};
  const double lowest_before = here.best_value();
  const Probe first = probe_with(Perturbation::in_proportion, here, work, negligible, max_move);
  if (first.finding != minimum && first.finding != flat) return first;
  // Where x has a large offset, even a negligible move may gain a good part of all there is.
  const double much = 1e-3 * here.value_scale() + 100 * here.noise.at(here.value);
  if (here.best_value() < lowest_before - much) return {saddle};
  if (here.space.size() == 1) return first;
  const Probe second = probe_with(Perturbation::all_alike, here, work, negligible, max_move);
  return second.finding == minimum ? Probe{first.finding, second.stats} : second;
}

}  // namespace conjgrad
