#include "verify/verifier.hpp"

#include <array>

#include "verify/conjugate_basis.hpp"

namespace conjgrad {
namespace {

double probing_step(const Neighbourhood& around) {
  return std::sqrt(std::sqrt(around.space.epsilon()));
}

// Noise can make one value disagree with the slopes, but not in proportion to the step.
// `far` stays the last sample taken.
bool disagrees(Neighbourhood& around, const Sample& origin, Sample& far) {
  Iterate& here = around.here;
  const double step = far.step, error = trapezoid_error(origin, far);
  const double explained = step * (std::abs(origin.slope) + 0.002 * std::abs(far.slope));
  // Not the noise that searches have observed: that may be this very disagreement.
  const auto beyond_rounding_of = [&](double value) {
    return std::abs(error) > 100 * here.noise.relative * std::abs(value) + explained;
  };
  if (here.objective.gradient_source() != Gradient::given || !beyond_rounding_of(here.value))
    return false;

  const double far_slope = far.slope, change = std::abs(far_slope - origin.slope);
  return std::ranges::all_of(std::array{here.box ? 0.61 : -0.61, 0.23}, [&](double fraction) {
    far = around.sample(around.work.direction, fraction * step);
    const double excess = std::abs(trapezoid_error(origin, far) / fraction - error);
    // A kink's error is in proportion too, but there the slope changes all at once.
    const bool kinked =
        std::abs(error) < 0.6 * step * change && std::abs(far.slope - far_slope) < 0.2 * change;
    // So is that of terms lost by cancellation, but then the values miss the curvature too.
    const bool resolved = beyond_rounding_of(here.start_value()) || excess < 0.02 * step * change;
    return excess < 0.05 * std::abs(error) && resolved && !kinked;
  });
}

// Along -gᵢ / Hᵢᵢ, the slope must halve within a move and a gain that are both negligible. The last
// sample, at δ = step * d, estimates Hᵢᵢ as |Δgᵢ / δᵢ|.
Finding try_diagonal_newton(Neighbourhood& around, double step) {
  using enum Elementwise;
  auto& [d, ratio] = around.work;
  Iterate& here = around.here;
  Space& space = around.space;
  space.sum(ratio, {{{1, &here.trial_gradient()}, {-1, &here.whole_gradient}}});
  space.map(divide, ratio, d, ratio);
  space.map(hypot, ratio, ratio, 0);
  space.map(multiply, d, ratio, here.gradient);
  space.map(unless_nan, d, d, 0);
  space.map(minimum, d, d, around.size() / step);
  space.map(maximum, d, d, -around.size() / step);
  const DirectionStats stats = here.cut(d, space.combine(d, {{{-step, &d}}}, here.gradient), 1);
  if (!(stats.slope < 0)) return Finding::minimum;

  const Tolerances allowed = tolerances(space.epsilon());
  const double size = std::max(here.x_norm, std::sqrt(allowed.tight) * here.start_size());
  const double negligible =
      std::min({allowed.tight * size / stats.norm_inf, around.max_step(d, 1),
                (allowed.gain * here.value_scale() + around.noise()) / -stats.slope});
  if (around.sample(d, negligible).slope >= stats.slope / 2) return Finding::minimum;
  return around.search(around.probe(d), negligible);
}

// CG from a random right-hand side meets d·Hd ≤ 0 as soon as its Lanczos matrix is indefinite.
Finding seek_negative_curvature(Neighbourhood& around, Index steps) {
  Iterate& here = around.here;
  Space& space = around.space;
  const Vector &d = around.work.direction, r = space.allocate();
  space.randomize(r, 1);
  space.fill(d, 0);
  double length = std::min(probing_step(around) * here.size(), around.max_move);
  int shortenings = 0;
  const auto is_parabola = [&](const Sample& a, const Sample& b) {
    return std::abs(trapezoid_error(a, b)) <=
           0.01 * b.step * std::abs(b.slope - a.slope) + around.noise();
  };
  for (double square = kInfinity; steps > 0; --steps) {
    here.cut(r, {}, least_normal(space.epsilon()));  // without the held variables
    const Vector z = around.inverse_hessian ? around.inverse_hessian(r) : r;
    const double old_square = std::exchange(square, space.dot(r, z));
    const double norm = space.combine(d, {{{1, &z}, {square / old_square, &d}}}, r).norm_inf;
    if (!(norm > 0 && std::isfinite(square))) break;
    here.cut(d, {}, length / norm);
    const Sample origin{0, here.value, space.dot(here.whole_gradient, d)};
    Sample far = around.sample(d, length / norm);
    for (; shortenings < 10 && !is_parabola(origin, far); ++shortenings) {
      far = around.sample(d, (length /= 16) / norm);
    }
    const double curving = far.slope - origin.slope;
    if (curving <= 0) return around.search(around.probe(d));
    if (!std::isfinite(curving)) break;
    const Vector& y = around.work.spare;
    space.sum(y, {{{1, &here.trial_gradient()}, {-1, &here.whole_gradient}}});
    space.place(r, r, -square / curving, y);
  }
  return Finding::minimum;
}

Finding seek_evidence(Neighbourhood& around, Depth depth) {
  Iterate& here = around.here;
  Space& space = around.space;
  const Vector& d = around.work.direction;
  const Index lanczos_steps =
      around.inverse_hessian ? 3 : std::max<Index>(4, here.budget.gradients / 16);
  around.measure_noise(depth == Depth::complete ? 3 : 2);

  // A variable may be far below its natural size, so perturb by δᵢ ∝ xᵢ, and then by δᵢ ∝ ‖x‖∞.
  for (const Operand& sizes : {Operand(here.x), Operand(here.size())}) {
    space.randomize(d, 0);
    space.map(Elementwise::multiply, d, d, sizes);
    const double step = std::min(probing_step(around), around.max_move / here.size());
    here.cut(d, {}, step);
    const Sample origin{0, here.value, space.dot(here.gradient, d)};
    Sample far = around.sample(d, step);
    if (far.finite() && disagrees(around, origin, far)) return Finding::gradient_mismatch;
    if (depth == Depth::complete || !far.finite()) continue;
    if (const Finding found = try_diagonal_newton(around, std::abs(far.step));
        found != Finding::minimum)
      return found;
  }

  // The gradient alone says which variables are held at their bounds. Releasing them must not help.
  const auto held = here.box
                        ? space.combine(d, {{{1, &here.whole_gradient}, {-1, &here.gradient}}}, d)
                        : DirectionStats{};
  const double release = std::min(std::cbrt(space.epsilon()) * here.size(), around.max_move);
  if (held.norm_inf > 0 && around.rise({d}, release / held.norm_inf) < 0)
    return Finding::better_point;
  if (depth == Depth::diagnosis) return Finding::minimum;

  const Finding found = depth == Depth::complete ? ConjugateBasis(around).verify()
                                                 : seek_negative_curvature(around, lanczos_steps);
  if (found != Finding::minimum || here.x_norm == 0) return found;
  // Where f has only sunk into the noise, as with classes that separate, it is level along x.
  const Probe ray = around.probe(here.x);
  return around.max_step(here.x, 1) < ray.reach || around.rise(ray, ray.reach) > 0
             ? found
             : around.search(ray);
}

}  // namespace

Finding verify(Neighbourhood& around, Depth depth) {
  const double best = around.here.best_value();
  Finding finding = seek_evidence(around, depth);
  // Any sample is evidence, whatever it was taken for.
  const double clearly_lower = std::min(best, around.here.value - 100 * around.noise());
  if (finding == Finding::minimum && around.here.best_value() < clearly_lower)
    finding = Finding::better_point;

  if (finding == Finding::better_point) {
    if (around.here.best_value() < around.here.value - around.noise()) around.here.retreat();
    around.moved = true;
  }
  return finding;
}

}  // namespace conjgrad
