// Checks on a fit that the linear model cannot make, since it may itself be the fault.
#pragma once

#include "residuals/model.hpp"

namespace conjgrad {

// Moves each parameter by about its own size. One with a large offset moves less: only as far as
// would change the residuals by `most` times their norm, but by at least `least` of its size.
inline VectorXd perturbation(const Linearized& here, const VectorXd& norms, double most,
                             double least = 0) {
  const auto telling = std::sqrt(2 * here.cost) / norms.array();
  const auto own = here.x.array().abs();
  const VectorXd sizes = (own > 0).select(own.min(most * telling).max(least * own),
                                          (norms.array() > 0).select(telling, 1));
  return sizes.cwiseProduct(random_signs(sizes.size(), 0));
}

// The norm of the weighted residuals' second difference.
inline double second_difference(Model& model, const Linearized& here, VectorXd move) {
  move = model.reversible(here.x, move);
  const Trial ahead = model.evaluate(here.x + move), behind = model.evaluate(here.x - move);
  return safe_norm(
      (ahead.residuals + behind.residuals - 2 * here.residuals).cwiseProduct(here.weights));
}

inline constexpr Index kCheckEvaluations = 27;  // at most, for all of these

// The norm of the weighted residuals' noise, from a second difference too short to show curvature.
inline double measure_noise(Model& model, const Linearized& here, const VectorXd& norms) {
  const VectorXd direction = perturbation(here, norms, 1e6);
  // Some roundings of float32, which is the commonest noise. A kink's share shrinks with h.
  const double step = model.function.single_x ? 1e-5 : 1e-6;
  const double wide = second_difference(model, here, 8 * step * direction);
  const double narrow = second_difference(model, here, step * direction);
  return std::isfinite(narrow) && !(wide > 5 * narrow) ? narrow / 2 : 0;
}

// Whether the residuals are far smaller than what a slight move of x does to them. A Jacobian that
// is much too large makes any residual look like rounding.
inline bool within_rounding(Model& model, const Linearized& here) {
  const VectorXd move =
      std::sqrt(model.function.epsilon()) * here.x.cwiseProduct(random_signs(here.x.size(), 0));
  const VectorXd response = model.evaluate(here.x + move).residuals - here.residuals;
  return !(safe_norm(response.cwiseProduct(here.weights)) < std::sqrt(2 * here.cost));
}

// Whether the residuals change otherwise than the Jacobian says.
inline bool jacobian_disagrees(Model& model, const Linearized& here, const VectorXd& norms) {
  const double step = std::cbrt(model.function.epsilon());
  const VectorXd direction = perturbation(here, norms, 1e3, step);
  const VectorXd pull = here.weights.cwiseProduct(here.residuals);
  const auto unexplained = [&](double step) -> VectorXd {
    const Trial ahead = model.evaluate(here.x + step * direction);
    const Trial behind = model.evaluate(here.x - step * direction);
    const VectorXd claimed = here.jacobian.times(ahead.x - behind.x);
    return (ahead.residuals - behind.residuals - claimed).cwiseProduct(here.weights) / (2 * step);
  };
  const double change = safe_norm(norms.cwiseProduct(direction));
  const VectorXd error = unexplained(step);
  // An error with a component along r moves the minimum. Any other spoils the standard errors.
  const double along = std::abs(error.dot(pull)) / std::sqrt(2 * here.cost / pull.size());
  const bool matters = along > 10 * step * change || error.norm() > 0.02 * change;
  if (!matters) return false;
  // Neither noise nor curvature gives the same error over another step. A kink does, but then the
  // two sides differ, and there is no telling which the Jacobian follows.
  const bool steady = (unexplained(0.37 * step) - error).norm() < 0.01 * error.norm();
  return steady && second_difference(model, here, step * direction) < step * error.norm();
}

// Whether the cost has a minimum within ±step, by its curvature ‖Jv‖² + r·r''. Along a curved set
// of minima, or toward an infimum at infinity, r'' lies in J's range, and so is orthogonal to r.
inline bool curves_up(Model& model, const Linearized& here, VectorXd step, double rounding) {
  step = model.reversible(here.x, step);
  const Trial ahead = model.evaluate(here.x + step), behind = model.evaluate(here.x - step);
  const VectorXd second =
      (ahead.residuals + behind.residuals - 2 * here.residuals).cwiseProduct(here.weights);
  const VectorXd r = here.residuals.cwiseProduct(here.weights);
  const double curvature =
      r.dot(second) + here.jacobian.times(step).cwiseProduct(here.weights).squaredNorm();
  return curvature >
         r.norm() * (1e-3 * second.norm() + 10 * rounding) + std::abs(here.gradient.dot(step));
}

struct IdleSearch {
  Trial best;
  bool plateau;  // whether perturbing them left the cost as it was
};

// Parameters with no effect may be on a plateau or a saddle. Moves just those: toward the start,
// toward zero, and both ways. Those whose effect differences have never seen may be far too small
// for their units, and go much further.
inline IdleSearch perturb_idle(Model& model, const Linearized& here,
                               const Eigen::ArrayX<bool>& idle, const Eigen::ArrayX<bool>& unseen,
                               const VectorXd& start) {
  Trial best = here;
  const auto rise_at = [&](const VectorXd& target) {
    const VectorXd x = idle.select(target, here.x);
    if (x == here.x) return 0.0;
    Trial trial = model.evaluate(x);
    const double rise = trial.cost - here.cost;
    if (trial.cost < best.cost) best = std::move(trial);
    return rise;
  };
  for (const double share : {0.5, 0.1, 0.01, 1e-4, 0.0}) rise_at(start + share * (here.x - start));
  for (const double share : {0.5, 0.1, 0.01}) rise_at(share * here.x);

  const VectorXd sizes = here.x.cwiseAbs().cwiseMax(start.cwiseAbs());
  const VectorXd move =
      (sizes.array() > 0).select(sizes, 1).cwiseProduct(random_signs(start.size(), 0).cwiseAbs());
  const auto rises = [&](double share) {
    return !(rise_at(here.x + share * move) <= 1e-12 * here.cost);
  };
  for (const double share : {1e4, -1e4}) rise_at(unseen.select(here.x + share * move, here.x));
  rises(0.01);
  rises(-0.01);
  const bool rises_ahead = rises(0.5), rises_behind = rises(-0.25);
  return {std::move(best), !(rises_ahead && rises_behind)};
}

}  // namespace conjgrad
