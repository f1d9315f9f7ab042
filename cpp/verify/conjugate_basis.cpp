// The gradient's error, ε λmax ‖x‖, can exceed its component along λmin's eigenvector. Making the
// axes conjugate, one after another, isolates that direction, so a Newton step can follow it.
#include "verify/probe.hpp"

namespace conjgrad {
namespace {

constexpr Index kMostVariables = 16;
constexpr int kPasses = 6;    // for each axis
constexpr int kStrides = 12;  // along the Newton step

struct Conjugate {
  Vector direction;
  double slope;
  double curvature;
};

// Strips an axis of its parts along the earlier directions. Each pass measures what the last one
// left, at a length that keeps d·Hd well above rounding.
std::optional<Conjugate> conjugate_axis(Iterate& here, Index axis, std::span<const Conjugate> basis,
                                        const Vector& spare, double limit) {
  Space& space = here.space;
  const double wanted =
      std::max(std::sqrt(here.epsilon()) * std::abs(here.value), 1e3 * here.noise.observed);
  const Vector direction = space.allocate();
  space.axis(direction, axis);
  const double entry = std::abs(space.dot(direction, here.x));
  const double length = std::min(std::cbrt(here.epsilon()) * (entry > 0 ? entry : limit), limit);
  std::vector<Term> terms{{length, &direction}};

  for (int pass = 1; pass <= kPasses; ++pass) {
    DirectionStats stats = space.combine(direction, terms, here.gradient);
    if (stats.norm_inf > limit) {
      stats = space.combine(direction, {{{limit / stats.norm_inf, &direction}}}, here.gradient);
    }
    stats = here.cut(direction, stats, 1);
    if (!(stats.norm_inf > 0)) return std::nullopt;
    const Sample trial = here.sample(direction, 1, spare);
    here.stay(direction);
    terms.assign({{trial.finite() ? 1 : 1e-3, &direction}});
    if (!trial.finite()) continue;

    const double curvature = trial.slope - stats.slope;
    double borrowed = 0;
    for (const Conjugate& earlier : basis) {
      const double overlap = space.dot(here.trial_gradient(), earlier.direction) - earlier.slope;
      terms.push_back({-overlap / earlier.curvature, &earlier.direction});
      borrowed += overlap * overlap / earlier.curvature;
    }
    const double own = std::max(curvature - borrowed, 0.0);
    const double stretch = std::clamp(std::sqrt(wanted / own), 1e-8, 1e4);
    const bool sized = stretch > 0.01 && (stretch < 30 || stats.norm_inf > limit / 2);
    if (own > 0.9 * curvature && (sized || pass == kPasses)) {
      return Conjugate{direction, stats.slope, curvature};
    }
    for (Term& term : terms) term.weight *= stretch;
  }
  return std::nullopt;
}

}  // namespace

int newton_evaluations(Index size) {
  return size > 1 && size <= kMostVariables ? kPasses * size + kStrides : 0;
}

bool lower_by_newton(Iterate& here, const Workspace& work, double negligible, double max_move) {
  const double noise = here.noise.at(here.value);
  if (newton_evaluations(here.space.size()) == 0 || noise == 0) return false;
  std::vector<Conjugate> basis;
  for (Index axis = 0; axis < here.space.size(); ++axis) {
    const auto next =
        conjugate_axis(here, axis, basis, work.spare, std::min(here.size(), max_move));
    if (next) basis.push_back(*next);
  }
  if (basis.empty()) return false;
  std::vector<Term> terms;
  for (const Conjugate& each : basis) {
    terms.push_back({-each.slope / each.curvature, &each.direction});
  }
  const DirectionStats newton =
      here.cut(work.direction, here.space.combine(work.direction, terms, here.gradient), 1);
  const double visible = 100 * noise / -newton.slope,
               longest = std::min(1.0, max_move / newton.norm_inf);
  if (!(visible > 0 && visible < longest)) return false;

  // Further than x's own size only for as long as the values really fall.
  double lowest = here.value, reached = 0;
  double step = std::clamp(here.size() / newton.norm_inf, visible, longest);
  for (int stride = 0; stride < kStrides; ++stride) {
    const double value = here.value_at(work.direction, step, work.spare);
    if (value < lowest) {
      lowest = value;
      reached = step;
    }
    const bool overshot = reached == 0;
    if (overshot ? step <= visible : reached < step || step >= longest) break;
    step = std::clamp(overshot ? step / 8 : step * 16, visible, longest);
  }
  here.stay(work.direction);
  return lowest < here.value - 10 * noise && reached * newton.norm_inf > negligible;
}

}  // namespace conjgrad
