// When a Gauss-Newton run ends and with what status, and what is tried before it gives up.

#include "fit/gauss_newton.hpp"

namespace conjgrad {

std::optional<Status> GaussNewton::check() {
  if (damped_steps_ >= kSlowSteps) {
    const double gained = std::exchange(cost_before_damping_, here_.cost) - here_.cost;
    damped_steps_ = 0;
    if (gained <= 1e-4 * here_.cost && !fix_each_in_turn(10 * gained + 4 * cost_noise(rounding_)))
      stuck_ = gained < 1e-10 * here_.cost;
  }
  while (!limit_) {
    const auto& gtol = options_.gtol;
    const bool done =
        gtol ? (held_ || as_eigen(gradient()).array().abs() <= *gtol).all() : here_.cost == 0;
    if (done && !forward_difference_) return Status::converged;

    if (!done && !stuck_) {
      if (!proposal_) proposal_ = propose(solver().within(radius_, damping_));
      if (solver().incomplete() && allow_qr(kRescuingQr)) continue;
      if (gtol || proposal_->damping > 0 || !negligible(*proposal_, tolerance())) break;
      proposal_ = propose({solver().newton(), 0});
      if (!negligible(*proposal_, tolerance())) break;
    }
    if (const auto limit = refusal(Checks::kEvaluations)) return limit;
    const bool stuck = std::exchange(stuck_, false);
    // Neither success nor a diagnosis may rest on forward differences.
    if (forward_difference_) model_.differences->refine();
    const auto status = forward_difference_ ? restart_at(here_)
                        : stuck             ? diagnose()
                                            : verify(*proposal_, cost_noise(rounding_));
    if (status) return status;
  }
  return limit_;
}

// Whether a step is small beside the residuals, and each entry beside its own parameter.
bool GaussNewton::negligible(const Proposal& proposal, double tolerance) const {
  const double change = proposal.change.norm();
  // Only the errors' part in J's range reaches the step.
  const double share = std::min(1.0, double(start_.size()) / here_.residuals.size());
  if (change <= 2 * rounding_ * std::sqrt(share)) return true;
  if (vanished(proposal.move, 3).all()) return true;
  const auto moves = proposal.move.array().abs(), sizes = here_.x.array().abs();
  // A parameter that is near zero may move as much as matters for a typical one.
  const double typical =
      std::min(residual_norm() / std::sqrt(here_.residuals.size()),
               safe_norm(norms_.cwiseProduct(here_.x)) / std::sqrt(moves.size()));
  return change <= 100 * tolerance * residual_norm() &&
         (moves <= tolerance * sizes || moves * norms_.array() <= tolerance * typical).all();
}

// A solution at zero has no size of its own, so there x must all but vanish beside what it was.
Mask GaussNewton::vanished(const VectorXd& move, double power) const {
  return move.array().abs() + here_.x.array().abs() <=
         std::pow(tolerance(), power) * extent_.array();
}

// No step, however short, lowers the cost.
std::optional<Status> GaussNewton::diagnose() {
  const Proposal newton = propose({solver().newton(), 0});
  const double least_noise = cost_noise(rounding_);
  const bool modelled = newton.gain <= 16 * least_noise || vanished(newton.move, 1.5).all();
  if (!modelled && here_.cost < std::exchange(cost_at_restart_, here_.cost) - 4 * least_noise)
    return restart_at(here_);
  if (!modelled && fix_each_in_turn(100 * least_noise)) return std::nullopt;
  if (const auto limit = refusal(Checks::kEvaluations)) return limit;
  if (blocked_ && !modelled) return Status::not_finite;
  Checks checks{model_, here_, norms_};
  const double noise = modelled ? least_noise : cost_noise(std::max(rounding_, checks.noise()));
  // Where the Jacobian is singular at the minimum, its model always promises more. The gradient
  // must then be as small as the cost can show.
  const bool stationary =
      modelled || newton.gain <= 16 * noise ||
      (held_ || here_.gradient.array().abs() <= 30 * std::sqrt(noise) * peaks_.array()).all();
  const auto verdict = verify(newton, noise);
  const bool unearned = verdict == Status::converged && (options_.gtol || !stationary);
  return unearned ? Status::precision_limit : verdict;
}

// The linear model sees nothing more to gain.
std::optional<Status> GaussNewton::verify(const Proposal newton, double noise) {
  Checks checks{model_, here_, norms_};
  // The rounding of large rows says nothing of small ones, which may be exact. So the parameters
  // that the step would still change are really moved.
  const Mask settled = newton.move.array().abs() <= tolerance() * here_.x.array().abs();
  VectorXd move = (settled || vanished(newton.move, 1.5)).select(0, newton.move);
  const bool matters = newton.change.norm() > 100 * tolerance() * residual_norm();
  for (int tried = 1; matters && tried <= 12; ++tried, move /= 8) {
    if (const auto limit = refusal(Checks::kEvaluations)) return limit;
    const double rise = checks.rise(move);
    if (rise < -cost_noise(0)) return escape_to(checks.best);
    if (tried >= 3 && rise <= here_.cost) break;
  }

  if (residual_norm() <= 4 * rounding_ && (!model_.trusts_caller() || checks.within_rounding()))
    return Status::converged;
  if (allow_qr(kConfirmingQr)) return std::nullopt;
  if (model_.differences && solver().incomplete() && model_.differences->sharpen())
    return restart_at(here_);
  if (model_.trusts_caller() && checks.jacobian_disagrees()) return Status::gradient_mismatch;

  const auto coarse = here_.jacobian.accuracy.array() > 0.01;
  const Mask idle = !held_ && (norms_.array() <= 1e-6 * peaks_.array() || coarse);
  const Mask unseen = coarse && extent_.array() <= start_.array().abs();
  const bool plateau = idle.any() && checks.on_plateau(idle, unseen, start_);
  if (checks.best.cost < here_.cost - 4 * cost_noise(rounding_)) return escape_to(checks.best);
  // A parameter that never had any effect is just not used, unless that goes for all of them.
  if (plateau && !at_bound && ((idle && peaks_.array() > 0).any() || idle.all())) {
    runaway.assign(idle.begin(), idle.end());
    return Status::degenerate;
  }
  return classify(newton, noise, checks);
}

// At a regular minimum, J has full rank and its model promises nothing. Otherwise the cost must
// curve up along the least singular vector, or else that must be null everywhere.
Status GaussNewton::classify(const Proposal& newton, double noise, Checks& checks) {
  const bool full_rank = !solver().incomplete();
  if (full_rank && newton.gain <= std::max(1e-4 * here_.cost, 16 * noise)) return Status::converged;
  const VectorXd weakest = solver().weakest();
  if (weakest.size() == 0) return Status::converged;
  const VectorXd sizes = here_.x.cwiseAbs().cwiseMax(start_.cwiseAbs());
  const VectorXd v = weakest.cwiseQuotient(scale_);
  const VectorXd relative = (sizes.array() > 0).select(v.cwiseQuotient(sizes), v);
  const double step = 0.01 / relative.lpNorm<Eigen::Infinity>();
  if (checks.curves_up(step * v, rounding_)) return Status::converged;
  level = true;
  runaway.assign(relative.begin(), relative.end());
  const bool lost_rank = rank(false) < most_rank_ && !at_bound;
  return full_rank || lost_rank ? Status::degenerate : Status::converged;
}

bool GaussNewton::ill_conditioned() {
  const VectorXd u = solver().weakest();
  return u.size() > 0 && propose({u, 0}).change.norm() < 1e-3;
}

// A check may move x only while a step is allowed, and a counted number of times.
std::optional<Status> GaussNewton::escape_to(Trial trial) {
  if (budget_.out_of_iterations()) return Status::max_iterations;
  if (++escapes_ > kEscapes) return Status::precision_limit;
  return restart_at(std::move(trial));
}

std::optional<Status> GaussNewton::restart_at(Trial trial) {
  if (!move_to(std::move(trial))) return Status::not_finite;
  forget_scaling();
  return std::nullopt;
}

// Returns whether that changes anything.
bool GaussNewton::allow_qr(double work) {
  if (qr_work() > work || qr_work() <= qr_allowance_ || here_.jacobian.dense) return false;
  qr_allowance_ = work;
  forget_scaling();
  return true;
}

// A parameter that sits on a kink makes every step fail. Tries fixing each one in turn, and
// goes on that way if that gains more than `enough`.
bool GaussNewton::fix_each_in_turn(double enough) {
  const Index size = start_.size();
  for (Index j = 0; j < size && size <= 32 && !refusal(1); ++j) {
    VectorXd scale = scale_;
    scale[j] = kInfinity;
    const DampedStep step = make_solver(scale, {})->within(0.1 * residual_norm(), 0);
    Trial trial = model_.evaluate(here_.x + step.u.cwiseQuotient(scale));
    if (!(here_.cost - trial.cost > enough)) continue;
    limit_ = escape_to(std::move(trial));
    recent_[j] *= 1e9, radius_ = step.u.norm();
    return true;
  }
  return false;
}

}  // namespace conjgrad
