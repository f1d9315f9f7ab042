// When a Gauss-Newton run ends and with what status, and what is tried before it gives up.

#include "fit/checks.hpp"
#include "fit/gauss_newton.hpp"

namespace conjgrad {

std::optional<Status> GaussNewton::check() {
  if (limit_) return limit_;
  if (damped_steps_ >= kSlowSteps) handle_slow_damping();
  for (;;) {
    const auto& gtol = options_.gtol;
    bool done =
        gtol ? (held_ || as_eigen(gradient()).array().abs() <= *gtol).all() : here_.cost == 0;
    if (done && !forward_difference_) return Status::converged;

    if (!done && !stuck_) {
      if (!proposal_) proposal_ = propose(solver().within(radius_, damping_));
      if (solver().incomplete() && allow_qr(kRescuingQr)) continue;
      if (gtol || proposal_->damping > 0 || !negligible(*proposal_, tolerance()))
        return std::nullopt;
      proposal_ = propose({solver().newton(), 0});
      if (!negligible(*proposal_, tolerance())) return std::nullopt;
    }
    if (const auto limit = refusal(kCheckEvaluations)) return limit;
    const bool stuck = std::exchange(stuck_, false);
    if (const auto status = forward_difference_ ? refine()
                            : stuck             ? diagnose()
                                                : verify(*proposal_, cost_noise(rounding_)))
      return status;
  }
}

// Whether a step is small beside the residuals, and each entry beside its own parameter.
bool GaussNewton::negligible(const Proposal& proposal, double tolerance) const {
  const double change = proposal.change.norm();
  // Only the errors' part in J's range reaches the step.
  const double share = std::min(1.0, double(start_.size()) / here_.residuals.size());
  if (change <= 2 * rounding_ * std::sqrt(share)) return true;
  if (vanished(proposal.move, std::pow(tolerance, 3)).all()) return true;
  const auto moves = proposal.move.array().abs(), sizes = here_.x.array().abs();
  // A parameter that is near zero may move as much as matters for a typical one.
  const double typical =
      std::min(residual_norm() / std::sqrt(here_.residuals.size()),
               safe_norm(norms_.cwiseProduct(here_.x)) / std::sqrt(moves.size()));
  return change <= 100 * tolerance * residual_norm() &&
         (moves <= tolerance * sizes || moves * norms_.array() <= tolerance * typical).all();
}

// A solution at zero has no size of its own, so there x must all but vanish beside what it was.
Eigen::ArrayX<bool> GaussNewton::vanished(const VectorXd& move, double share) const {
  return move.array().abs() + here_.x.array().abs() <= share * extent_.array();
}

// Neither success nor a diagnosis may rest on forward differences.
std::optional<Status> GaussNewton::refine() {
  model_.differences->refine();
  if (!move_to(here_)) return Status::not_finite;
  forget_scaling();
  return std::nullopt;
}

// No step, however short, lowers the cost.
std::optional<Status> GaussNewton::diagnose() {
  const Proposal newton = propose({solver().newton(), 0});
  const bool modelled = newton.gain <= 16 * cost_noise(rounding_) ||
                        vanished(newton.move, std::pow(tolerance(), 1.5)).all();
  if (!modelled &&
      here_.cost < std::exchange(cost_at_restart_, here_.cost) - 4 * cost_noise(rounding_)) {
    forget_scaling();
    return std::nullopt;
  }
  if (!modelled && (fix_each_in_turn(100 * cost_noise(rounding_)) || limit_)) return limit_;
  if (const auto limit = refusal(kCheckEvaluations)) return limit;
  if (blocked_ && !modelled) return Status::not_finite;
  const double rounding =
      modelled ? rounding_ : std::max(rounding_, measure_noise(model_, here_, norms_));
  const double noise = cost_noise(rounding);
  // Where the Jacobian is singular at the minimum, its model always promises more. The gradient
  // must then be as small as the cost can show.
  const bool stationary =
      (held_ || here_.gradient.array().abs() <= 30 * std::sqrt(noise) * peaks_.array()).all();
  if (modelled || newton.gain <= 16 * noise || stationary) {
    const auto verdict = verify(newton, noise);
    return verdict == Status::converged && options_.gtol ? Status::precision_limit : verdict;
  }
  const bool wrong = model_.trusts_caller() && jacobian_disagrees(model_, here_, norms_);
  return wrong ? Status::gradient_mismatch : Status::precision_limit;
}

// The linear model sees nothing more to gain.
std::optional<Status> GaussNewton::verify(const Proposal newton, double noise) {
  if (try_unsettled(newton) || limit_) return limit_;
  if (residual_norm() <= 4 * rounding_ &&
      (!model_.trusts_caller() || within_rounding(model_, here_))) {
    return Status::converged;
  }
  if (allow_qr(kConfirmingQr)) return std::nullopt;
  if (model_.differences && solver().incomplete() && model_.differences->sharpen()) return refine();
  if (model_.trusts_caller() && jacobian_disagrees(model_, here_, norms_)) {
    return Status::gradient_mismatch;
  }
  const Eigen::ArrayX<bool> idle =
      !held_ && (norms_.array() <= 1e-6 * peaks_.array() || here_.jacobian.accuracy.array() > 0.01);
  if (!idle.any()) return classify(newton, noise);
  const Eigen::ArrayX<bool> unseen =
      here_.jacobian.accuracy.array() > 0.01 && extent_.array() <= start_.array().abs();
  auto [best, plateau] = perturb_idle(model_, here_, idle, unseen, start_);
  if (best.cost < here_.cost - 4 * cost_noise(rounding_) && escape_to(std::move(best))) {
    forget_scaling();
    return std::nullopt;
  }
  if (limit_) return limit_;
  // A parameter that never had any effect is just not used, unless that goes for all of them.
  const bool lost = (idle && peaks_.array() > 0).any() || idle.all();
  if (!plateau || !lost || at_bound) return classify(newton, noise);
  runaway.assign(idle.begin(), idle.end());
  return Status::degenerate;
}

// At a regular minimum, J has full rank and its model promises nothing. Otherwise the cost must
// curve up along the least singular vector, or else that must be null everywhere.
Status GaussNewton::classify(const Proposal& newton, double noise) {
  const bool full_rank = !solver().incomplete();
  if (full_rank && newton.gain <= std::max(1e-4 * here_.cost, 16 * noise)) return Status::converged;
  const VectorXd weakest = solver().weakest();
  if (weakest.size() == 0) return Status::converged;
  const VectorXd sizes = here_.x.cwiseAbs().cwiseMax(start_.cwiseAbs());
  const VectorXd v = weakest.cwiseQuotient(scale_),
                 relative = (sizes.array() > 0).select(v.cwiseQuotient(sizes), v);
  const bool curved =
      curves_up(model_, here_, 0.01 / relative.lpNorm<Eigen::Infinity>() * v, rounding_);
  if (curved) return Status::converged;
  level = true;
  runaway.assign(relative.begin(), relative.end());
  return full_rank || (rank(false) < most_rank_ && !at_bound) ? Status::degenerate
                                                              : Status::converged;
}

bool GaussNewton::ill_conditioned() {
  const VectorXd u = solver().weakest();
  return u.size() > 0 &&
         here_.jacobian.times(u.cwiseQuotient(scale_)).cwiseProduct(here_.weights).norm() < 1e-3;
}

// A check may move x only while a step is allowed, and a counted number of times.
bool GaussNewton::escape_to(Trial trial) {
  if (++escapes_ > kEscapes) limit_ = Status::precision_limit;
  if (budget_.out_of_iterations()) limit_ = Status::max_iterations;
  return !limit_ && move_to(std::move(trial));
}

// The rounding of large rows says nothing of small ones, which may be exact. So the parameters
// that the step would still change are really moved. Returns whether that has lowered the cost.
bool GaussNewton::try_unsettled(const Proposal& newton) {
  if (newton.change.norm() <= 100 * tolerance() * residual_norm()) return false;
  const Eigen::ArrayX<bool> settled =
      newton.move.array().abs() <= tolerance() * here_.x.array().abs() ||
      vanished(newton.move, std::pow(tolerance(), 1.5));
  if (settled.all()) return false;
  VectorXd move = settled.select(0, newton.move);
  for (int tried = 1; tried <= 12 && !(limit_ = refusal(kCheckEvaluations)); ++tried) {
    Trial trial = model_.evaluate(here_.x + move);
    if (trial.cost < here_.cost - cost_noise(0)) return escape_to(std::move(trial));
    if (tried >= 3 && trial.cost <= 2 * here_.cost) break;
    move /= 8;
  }
  return false;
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
  if (size == 1 || size > 32 || refusal(size)) return false;
  const VectorXd scaling = recent_;
  Trial best = here_;
  VectorXd best_scaling;
  double best_length = 0;
  for (Index j = 0; j < size; ++j) {
    recent_ = scaling;
    recent_[j] *= 1e9;
    solver_.reset();
    const Proposal proposal = propose(solver().within(0.1 * residual_norm(), 0));
    if (Trial trial = model_.evaluate(here_.x + proposal.move); trial.cost < best.cost) {
      best = std::move(trial);
      best_scaling = recent_;
      best_length = proposal.length;
    }
  }
  const bool better = here_.cost - best.cost > enough && escape_to(std::move(best));
  recent_ = better ? best_scaling.cwiseMax(norms_) : scaling;
  if (better) radius_ = best_length;
  solver_.reset();
  proposal_.reset();
  return better;
}

// Called after many damped steps in a row.
void GaussNewton::handle_slow_damping() {
  const double gained = std::exchange(cost_before_damping_, here_.cost) - here_.cost;
  damped_steps_ = 0;
  if (gained > 1e-4 * here_.cost) return;
  if (!fix_each_in_turn(10 * gained + 4 * cost_noise(rounding_))) {
    stuck_ = gained < 1e-10 * here_.cost;
  }
}

}  // namespace conjgrad
