// Compares a gradient with central differences of the values, along a few directions.
#include "api/minimize.hpp"

namespace conjgrad {
namespace {

struct Discrepancy {
  double size = 0;  // |differenced slope - claimed slope|
  double uncertainty = kInfinity;
};

// At whichever of six steps, from 1e-2 down to ε^0.7, is the most certain.
Discrepancy discrepancy(Space& space, Objective& objective, const Vector& x, double value,
                        const Vector& gradient, const Vector& direction) {
  const double epsilon = space.epsilon(), factor = std::pow(std::pow(epsilon, 0.7) / 1e-2, 0.2);
  const Vector ahead = space.allocate(), behind = space.allocate(), spare = space.allocate();
  Discrepancy best;
  double step = 1e-2, coarser = kNaN;
  for (int trial = 0; trial < 6; ++trial, step *= factor) {
    space.place(ahead, x, step, direction);
    space.place(behind, x, -step, direction);
    const double up = objective.value({ahead}, spare), down = objective.value({behind}, spare);
    if (!std::isfinite(up - down)) continue;
    ValuePrecision precision;
    for (const double each : {up, down}) precision.note(each);
    const double rounding = precision.epsilon(space) * (std::abs(up) + std::abs(down)) +
                            epsilon / step * std::abs(up + down - 2 * value);  // x is rounded too
    const double claimed = space.dot(gradient, space.sum_of({{1, &ahead}, {-1, &behind}}));
    const double error = (up - down - claimed) / (2 * step);
    // Neighbouring steps differ by about the error of the worse one.
    const double uncertainty =
        3 * std::abs(std::exchange(coarser, error) - error) + rounding / step;
    if (uncertainty < best.uncertainty) best = {std::abs(error), uncertainty};
  }
  return best;
}

}  // namespace

GradientReport check_gradient(Space& space, const MakeObjective& make, const Vector& x) {
  Budget budget;
  const auto objective = make(budget);
  require(objective->exact(), "jac must be True or a callable: there is no gradient to check");
  const Evaluation here = objective->evaluate({x}, space.allocate());
  require(std::isfinite(here.value), "fun is not finite at x");
  const Vector gradient = space.clone(here.gradient);
  const double tolerance = is_double(space.epsilon()) ? 1e-5 : 1e-2;
  const double gradient_norm = space.norm_inf(gradient), x_norm = space.norm_inf(x);
  if (std::isnan(gradient_norm)) return {false, kInfinity, tolerance};

  // Half of the directions move each variable by its own size, and half move all alike.
  const Operand sizes[] = {space.magnitudes(x, x_norm > 0 ? x_norm : 1), std::max(x_norm, 1.0)};
  const Vector direction = space.allocate();
  double worst = kNaN;
  for (int seed = 0; seed < 4; ++seed) {
    space.randomize(direction, seed);
    space.map(Elementwise::multiply, direction, direction, sizes[seed % 2]);
    const auto [size, uncertainty] =
        discrepancy(space, *objective, x, here.value, gradient, direction);
    if (uncertainty == kInfinity) continue;
    // Relative to the norm of the slope's terms, g_i d_i.
    const Vector terms = space.sum_of({{unit_for(gradient_norm), &gradient}});
    space.map(Elementwise::multiply, terms, terms, direction);
    const double unit = unit_for(space.norm_inf(terms));
    const double square = space.combine(terms, {{{unit, &terms}}}, terms).square;
    const double typical = std::sqrt(square) / unit / unit_for(gradient_norm);
    const double scale = std::max(typical, size) + uncertainty / tolerance;
    worst = std::fmax(worst, size > 0 ? size / scale : 0);
  }
  require(!std::isnan(worst),
          "fun is not finite on both sides of x, so it cannot be differenced there");
  return {worst <= tolerance, worst, tolerance};
}

}  // namespace conjgrad
