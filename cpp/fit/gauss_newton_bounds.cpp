// Bounds, by an active set. A parameter is held at a bound while the gradient leads outward.
#include "fit/gauss_newton.hpp"

namespace conjgrad {

void GaussNewton::find_held() {
  const Residuals& function = model_.function;
  held_.setConstant(here_.x.size(), false);
  at_bound = false;
  for (Index j = 0; function.bounded() && j < held_.size(); ++j) {
    const double x = here_.x[j], slope = here_.gradient[j];
    const bool fixed = function.lower[j] == function.upper[j];
    held_[j] =
        fixed || (x == function.lower[j] && slope > 0) || (x == function.upper[j] && slope < 0);
    at_bound |= held_[j] && !fixed;
  }
}

// Parameters that a step takes past their bounds are pinned there, and the rest solved for again.
// Of the feasible steps that this meets, it returns the one that promises most.
auto GaussNewton::within_bounds(Proposal free) -> Proposal {
  VectorXd move = free.move, inside = model_.clipped(here_.x, move);
  if (inside == move) return free;
  std::optional<Proposal> best;
  const auto consider = [&](const VectorXd& feasible) {
    // A little further, so that it lands on its bounds despite rounding.
    Proposal next = propose_move(feasible * (1 + 1e-12), free.damping);
    if (!best || next.gain > best->gain) best = std::move(next);
  };
  consider(inside);
  VectorXd scale = scale_, pinned = VectorXd::Zero(move.size());
  for (int round = 0; round < kPinningRounds && inside != move && best->gain < 0.9 * free.gain;
       ++round) {
    const Eigen::ArrayX<bool> crossing = inside.array() != move.array(),
                              blocked = crossing && inside.array() == 0;
    // With none blocked, the step goes downhill as far as its first bound.
    if (!blocked.any()) consider(crossing.select(inside.cwiseQuotient(move), 1).minCoeff() * move);
    const auto& pin = blocked.any() ? blocked : crossing;
    scale = pin.select(kInfinity, scale);
    pinned = pin.select(inside, pinned);
    move = pinned + make_solver(scale, pinned)->within(radius_, damping_).u.cwiseQuotient(scale);
    consider(inside = model_.clipped(here_.x, move));
  }
  return *std::move(best);
}

}  // namespace conjgrad
