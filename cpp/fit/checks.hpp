// Checks on a fit that the linear model cannot make, since it may itself be the fault.
#pragma once

#include "residuals/model.hpp"

namespace conjgrad {

using Mask = Eigen::ArrayX<bool>;  // of the parameters

struct Checks {
  static constexpr Index kEvaluations = 27;  // at most, for all of these

  Model& model;
  const Linearized& here;
  const VectorXd& norms;          // of the columns
  Trial best{{}, {}, here.cost};  // of those that `rise` has evaluated

  double rise(const VectorXd& move) {
    if (move.isZero(0)) return 0;
    const Trial trial = model.evaluate(here.x + move);
    if (trial.cost < best.cost) best = trial;
    return trial.cost - here.cost;
  }
  // The change of the weighted residuals.
  VectorXd response(const VectorXd& move) {
    return (model.evaluate(here.x + move).residuals - here.residuals).cwiseProduct(here.weights);
  }
  VectorXd second_difference(VectorXd move) {
    move = model.reversible(here.x, move);
    const VectorXd ahead = response(move);
    return ahead + response(-move);
  }

  // Moves each parameter by about its own size. One with a large offset moves less: only as far as
  // would change the residuals by `most` times their norm, but by at least `least` of its size.
  VectorXd perturbation(double most, double least) const {
    const auto telling = std::sqrt(2 * here.cost) / norms.array();
    const auto own = here.x.array().abs();
    const VectorXd sizes = (own > 0).select(own.min(most * telling).max(least * own),
                                            (norms.array() > 0).select(telling, 1));
    return sizes.cwiseProduct(random_signs(sizes.size(), 0));
  }

  // Of the weighted residuals, from a second difference too short to show curvature.
  double noise() {
    // Some roundings of float32, which is the commonest noise. A kink's share shrinks with h.
    const VectorXd move = (model.function.single_x ? 1e-5 : 1e-6) * perturbation(1e6, 0);
    const double narrow = safe_norm(second_difference(move));
    const double wide = safe_norm(second_difference(8 * move));
    return std::isfinite(narrow) && !(wide > 5 * narrow) ? narrow / 2 : 0;
  }

  // Whether a slight move of x changes the residuals by more than their norm. A Jacobian that is
  // much too large makes any residual look like rounding.
  bool within_rounding() {
    const VectorXd move = std::sqrt(model.function.epsilon()) * perturbation(0, 1);
    return !(safe_norm(response(move)) < std::sqrt(2 * here.cost));
  }

  // Whether the residuals change otherwise than the Jacobian says.
  bool jacobian_disagrees() {
    const double step = std::cbrt(model.function.epsilon());
    const VectorXd direction = perturbation(1e3, step);
    const auto unexplained = [&](double step) -> VectorXd {
      const Trial ahead = model.evaluate(here.x + step * direction);
      const Trial behind = model.evaluate(here.x - step * direction);
      const VectorXd claimed = here.jacobian.times(ahead.x - behind.x);
      return (ahead.residuals - behind.residuals - claimed).cwiseProduct(here.weights) / (2 * step);
    };
    const double change = safe_norm(norms.cwiseProduct(direction));
    const VectorXd error = unexplained(step), r = here.residuals.cwiseProduct(here.weights);
    // An error with a component along r moves the minimum. Any other spoils the standard errors.
    const double along = std::abs(error.dot(r)) / std::sqrt(2 * here.cost / r.size());
    // Neither noise nor curvature gives the same error over another step. A kink does, but then the
    // two sides differ, and there is no telling which the Jacobian follows.
    return (along > 10 * step * change || error.norm() > 0.02 * change) &&
           (unexplained(0.37 * step) - error).norm() < 0.01 * error.norm() &&
           safe_norm(second_difference(step * direction)) < step * error.norm();
  }

  // Whether the cost has a minimum within ±step, by its curvature ‖Jv‖² + r·r''. Along a curved set
  // of minima, or toward an infimum at infinity, r'' lies in J's range, and so is orthogonal to r.
  bool curves_up(VectorXd step, double rounding) {
    step = model.reversible(here.x, step);
    const VectorXd second = second_difference(step), r = here.residuals.cwiseProduct(here.weights);
    return r.dot(second) + here.jacobian.times(step).cwiseProduct(here.weights).squaredNorm() >
           r.norm() * (1e-3 * second.norm() + 10 * rounding) + std::abs(here.gradient.dot(step));
  }

  // Parameters with no effect may be on a plateau or a saddle. Moves just those: toward the start,
  // toward zero, and both ways. Those whose effect differences have never seen may be far too small
  // for their units, and go much further. Returns whether the cost is level on either side.
  bool on_plateau(const Mask& idle, const Mask& unseen, const VectorXd& start) {
    for (const double share : {0.5, 0.9, 0.99, 1.0}) rise(idle.select(share * (start - here.x), 0));
    for (const double share : {0.5, 0.9, 0.99}) rise(idle.select(-share * here.x, 0));
    const Eigen::ArrayXd sizes = here.x.cwiseAbs().cwiseMax(start.cwiseAbs());
    const Eigen::ArrayXd shares = random_signs(sizes.size(), 0).cwiseAbs();
    const VectorXd move = idle.select((sizes > 0).select(sizes, 1) * shares, 0);
    for (const double share : {1e4, -1e4}) rise(unseen.select(share * move, 0));
    for (const double share : {0.01, -0.01}) rise(share * move);
    const double ahead = rise(0.5 * move), behind = rise(-0.25 * move);
    return std::fmin(ahead, behind) <= 1e-12 * here.cost;
  }
};

}  // namespace conjgrad
