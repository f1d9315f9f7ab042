#include "squares/second_opinion.hpp"

namespace conjgrad {
namespace {

// Moves each parameter by about its own size. One with a large offset moves less: only as far as
// would change the residuals by `most` times their norm.
VectorXd shake(const Linearized& here, const VectorXd& norms, double most) {
  const auto telling = std::sqrt(2 * here.cost) / norms.array();
  const auto own = here.x.array().abs();
  const VectorXd sizes =
      (own > 0).select(own.min(most * telling), (norms.array() > 0).select(telling, 1));
  return sizes.cwiseProduct(random_signs(sizes.size(), 0));
}

}  // namespace

double measure_noise(Model& model, const Linearized& here, const VectorXd& norms) {
  // Some roundings of float32, which is the commonest noise.
  const VectorXd move = (model.function.single_x ? 1e-5 : 1e-6) * shake(here, norms, 1e6);
  const Trial ahead = model.evaluate(here.x + move), behind = model.evaluate(here.x - move);
  const double bend = safe_norm(
      (ahead.residuals + behind.residuals - 2 * here.residuals).cwiseProduct(here.weights));
  return std::isfinite(bend) ? bend / 2 : 0;
}

bool jacobian_disagrees(Model& model, const Linearized& here, const VectorXd& norms) {
  const VectorXd direction = shake(here, norms, 1e3);
  const VectorXd pull = here.weights.cwiseAbs2().cwiseProduct(here.residuals);
  const auto unexplained_slope = [&](double step) {
    const Trial ahead = model.evaluate(here.x + step * direction);
    const Trial behind = model.evaluate(here.x - step * direction);
    const double claimed = here.gradient.dot(ahead.x - behind.x);
    return (pull.dot(ahead.residuals - behind.residuals) - claimed) / (2 * step);
  };
  const double step = std::cbrt(model.function.epsilon());
  const double steepest = std::sqrt(2 * here.cost) * safe_norm(norms.cwiseProduct(direction));
  const double first = unexplained_slope(step);
  // Neither noise nor curvature gives the same slope over another step.
  return std::abs(first) > 10 * step * steepest / std::sqrt(pull.size()) &&
         std::abs(unexplained_slope(0.37 * step) / first - 1) < 0.01;
}

Revival revive(Model& model, const Linearized& here, const Eigen::ArrayX<bool>& idle,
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
  const VectorXd nudge =
      (sizes.array() > 0).select(sizes, 1).cwiseProduct(random_signs(start.size(), 0).cwiseAbs());
  const auto rises = [&](double share) {
    return !(rise_at(here.x + share * nudge) <= 1e-12 * here.cost);
  };
  rises(0.01);
  rises(-0.01);
  const bool walled = rises(0.5), walled_behind = rises(-0.25);
  return {std::move(best), !(walled && walled_behind)};
}

}  // namespace conjgrad
