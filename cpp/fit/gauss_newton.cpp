#include "fit/gauss_newton.hpp"

#include <stdexcept>
#include <string>

namespace conjgrad {
namespace {

std::vector<double> as_vector(const VectorXd& v) { return {v.begin(), v.end()}; }

}  // namespace

GaussNewton::GaussNewton(Residuals& residuals, Budget& budget, Numbers x0,
                         const FitOptions& options)
    : budget_(budget),
      options_(options),
      model_(residuals, budget, std::ssize(x0), options.loss),
      start_(as_eigen(x0)),
      extent_(start_.cwiseAbs()),
      qr_allowance_(kCheapQr),
      peaks_(VectorXd::Zero(start_.size())),
      recent_(peaks_) {
  if (budget.values_left() < model_.cost()) {
    throw std::invalid_argument("maxfev is below the " + std::to_string(model_.cost()) +
                                " calls that the first Jacobian takes");
  }
  Trial first = model_.evaluate(start_);
  if (!first.residuals.allFinite()) {
    Index row = 0;
    while (std::isfinite(first.residuals[row])) ++row;
    throw std::invalid_argument(
        "the residuals contain NaN or infinity at the starting point, first at entry " +
        std::to_string(row));
  }
  // Halfway to 1, which leaves them room to fall.
  model_.loss.unit = unit_for(std::sqrt(first.residuals.lpNorm<Eigen::Infinity>()));
  first.cost = model_.loss.cost(first.residuals);
  if (!move_to(std::move(first))) {
    throw std::invalid_argument("the Jacobian contains NaN or infinity at the starting point");
  }
  forget_scaling();
}

bool GaussNewton::step() {
  if ((limit_ = refusal(3))) return false;
  const Proposal proposal = within_bounds(*std::exchange(proposal_, std::nullopt));
  last_weight = proposal.damping;
  const std::optional<UndampedStep> before = std::exchange(undamped_step_, std::nullopt);
  if (before && extrapolate(*before, proposal)) return true;
  if (!visible(proposal)) {
    stuck_ =
        !polish(proposal.damping > 0 ? within_bounds(propose({solver().newton(), 0})) : proposal);
    return !stuck_;
  }
  polished_gain_ = kInfinity;

  const auto [trial, misfit] = attempt(proposal);
  blocked_ = !std::isfinite(trial.cost);
  const double gain = here_.cost - trial.cost;
  adapt(proposal, gain, misfit);
  if (!(gain > 1e-4 * proposal.gain)) return false;
  if (take(trial, proposal)) return true;
  blocked_ = true;
  radius_ = proposal.length / 4;
  return false;
}

// Steps that the cost is too coarse to judge still gain digits, for as long as they keep shrinking.
bool GaussNewton::polish(const Proposal& proposal) {
  misses_ = proposal.gain < 0.9 * polished_gain_ ? 0 : misses_ + 1;
  polished_gain_ = std::min(polished_gain_, proposal.gain);
  if (visible(proposal) || misses_ > 1) return false;
  if (model_.differences) model_.differences->refine();
  Trial trial = attempt(proposal).first;
  return trial.x != here_.x && trial.cost <= here_.cost + cost_noise(rounding_) &&
         take(std::move(trial), proposal);
}

bool GaussNewton::take(Trial trial, const Proposal& proposal) {
  const bool undamped = proposal.damping == 0;
  if (model_.differences && undamped && negligible(proposal, 1e-4)) model_.differences->refine();
  UndampedStep stride{proposal.move, proposal.change, trial.x - here_.x};
  if (!move_to(std::move(trial))) return false;
  damped_steps_ = undamped ? 0 : damped_steps_ + 1;
  if (damped_steps_ == 1) cost_before_damping_ = here_.cost;
  if (undamped) undamped_step_ = std::move(stride);
  return true;
}

// With large residuals, undamped steps shrink only by a constant factor. A secant through the last
// two then aims for where they would vanish (Anderson, J. ACM 12, 1965).
bool GaussNewton::extrapolate(const UndampedStep& before, const Proposal& proposal) {
  const double shrinkage = proposal.change.norm() / before.change.norm();
  const bool slow = shrinkage > 0.1 && shrinkage < 0.99 && proposal.gain < 0.01 * here_.cost;
  if (proposal.damping > 0 || !slow) return false;
  const VectorXd difference = proposal.change - before.change;
  const double weight = proposal.change.dot(difference) / difference.squaredNorm();
  if (!(std::abs(weight) < 10)) return false;
  Trial trial = model_.evaluate(here_.x + proposal.move -
                                weight * (before.taken + proposal.move - before.move));
  const double enough = visible(proposal) ? proposal.gain / 4 : -cost_noise(rounding_);
  return here_.cost - trial.cost > enough && take(std::move(trial), proposal);
}

// Returns the trial, and the linear model's error there relative to the change that it predicted.
std::pair<Trial, double> GaussNewton::attempt(const Proposal& proposal) {
  Trial trial = model_.evaluate(here_.x + proposal.move);
  const VectorXd error =
      (trial.residuals - here_.residuals).cwiseProduct(weights_) - proposal.change;
  const double misfit = error.norm() / proposal.change.norm();
  const double poor = iterative_ ? 0.25 : 0.75;  // a second solve is cheap only after QR
  if (!(here_.cost - trial.cost < poor * proposal.gain - cost_noise(rounding_))) {
    return {trial, misfit};
  }

  // A second-order correction on the same factors cancels that error. It costs one
  // evaluation, where a new Jacobian may cost one for each parameter.
  const VectorXd u = solver().again(
      here_.jacobian.transposed_times(error.cwiseProduct(weights_)).cwiseQuotient(scale_));
  if (u.size() == 0 || !(u.norm() <= proposal.length / 2)) return {trial, misfit};
  Trial second = model_.evaluate(trial.x + u.cwiseQuotient(scale_));
  return {std::move(second.cost < trial.cost ? second : trial), misfit};
}

void GaussNewton::adapt(const Proposal& proposal, double gain, double misfit) {
  const double ratio = gain / proposal.gain;
  // Nielsen's rule (1999), but faster at both ends.
  damping_ *= ratio > 0 ? std::max(ratio > 0.9 ? 0.1 : 0.2, 1 - std::pow(2 * ratio - 1, 3)) : 8;
  if (!(ratio > 0.25) && damping_ == 0) damping_ = 1e-4;
  if (damping_ < 1e-16) damping_ = 0;

  if (ratio > 0.75) {
    radius_ = std::max(radius_, proposal.length * std::clamp(0.1 / misfit, 2.0, 1e3));
  } else if (!(ratio > 0.25)) {
    radius_ = std::fmin(proposal.length, 1.1 * radius_) * (ratio > 0 ? 0.5 : 0.25);
  }
  if (model_.loss.robust() && (ratio > 0.75 || !(ratio > 0.25))) {
    softening_ = std::clamp(softening_ * (ratio > 0.75 ? 0.25 : 4), 1e-6, 1.0);
    solver_.reset();
  }
}

// Returns false, and stays, if the Jacobian is not finite there.
bool GaussNewton::move_to(Trial trial) {
  const bool forward = model_.differences && !model_.differences->central();
  Linearized there = model_.linearize(std::move(trial));
  VectorXd norms = there.jacobian.column_norms(there.weights);
  if (!norms.allFinite() || !there.gradient.allFinite()) return false;
  if (here_.x.size() > 0) last_step = (there.x - here_.x).lpNorm<Eigen::Infinity>();
  solver_.reset();
  proposal_.reset();
  here_ = std::move(there);
  find_held();
  forward_difference_ = forward;
  norms_ = std::move(norms);
  rounding_ =
      model_.function.epsilon() * (residual_norm() + safe_norm(norms_.cwiseProduct(here_.x)));
  extent_ = extent_.cwiseMax(here_.x.cwiseAbs());
  peaks_ = peaks_.cwiseMax(norms_);
  // Among many parameters some must go far, as a distant landmark does, and hold up all the rest.
  recent_ = norms_.cwiseMax((iterative_ ? 1e-8 : 1) * recent_);
  return true;
}

// The scale only ever grows, lest a parameter that is losing its effect grow without bound.
void GaussNewton::forget_scaling() {
  recent_ = norms_;
  const double size = safe_norm(norms_.cwiseProduct(here_.x));
  radius_ = size > 0 ? std::max(size, 1e-3 * residual_norm()) : residual_norm();
  last_weight = damping_ = 0;
  undamped_step_.reset();
  polished_gain_ = kInfinity;
  solver_.reset();
  proposal_.reset();
}

DampedSolver& GaussNewton::solver() {
  if (solver_) return *solver_;
  scale_ = held_.select(kInfinity, (recent_.array() > 0).select(recent_, 1));
  solver_ = make_solver(scale_, {});
  most_rank_ = std::max(most_rank_, solver_->rank(true));
  return *solver_;
}

// For the steps that follow the move `pinned`, if there is one.
std::unique_ptr<DampedSolver> GaussNewton::make_solver(const VectorXd& scale,
                                                       const VectorXd& pinned) {
  const VectorXd stiffness = model_.loss.stiffness(here_.residuals, softening_);
  weights_ = here_.weights.cwiseProduct(stiffness);
  ScaledProblem problem{here_.jacobian,
                        weights_,
                        scale,
                        model_.loss.robust() ? here_.jacobian.column_norms(weights_) : norms_,
                        here_.weights.cwiseProduct(here_.residuals).cwiseQuotient(stiffness),
                        here_.gradient.cwiseQuotient(scale)};
  if (pinned.size() > 0) {
    problem.b += here_.jacobian.times(pinned).cwiseProduct(weights_);
    problem.gradient =
        here_.jacobian.transposed_times(problem.b.cwiseProduct(weights_)).cwiseQuotient(scale);
  }
  const bool narrow = start_.size() <= (here_.jacobian.dense ? 1000 : 16);
  iterative_ = !narrow && qr_work() > qr_allowance_;
  if (!iterative_) return direct_solver(problem, budget_, options_.threads);
  if (!sparse_memory_.preconditioner) sparse_memory_.preconditioner = options_.preconditioner();
  return iterative_solver(std::move(problem), sparse_memory_, {options_.threads, &budget_});
}

auto GaussNewton::propose(const DampedStep& step) const -> Proposal {
  return propose_move(step.u.cwiseQuotient(scale_), step.damping);
}

auto GaussNewton::propose_move(VectorXd move, double damping) const -> Proposal {
  VectorXd change = here_.jacobian.times(move).cwiseProduct(weights_);
  const double gain = -here_.gradient.dot(move) - change.squaredNorm() / 2;
  const double length = held_.select(0, move.cwiseProduct(scale_)).matrix().norm();
  return {std::move(move), length, damping, std::move(change), gain};
}

std::optional<Status> GaussNewton::refusal(Index trials) {
  return budget_.refusal(trials + (model_.differences ? model_.differences->central_cost() : 0));
}

// The errors of the residuals are unrelated to the residuals themselves, so they mostly cancel.
double GaussNewton::cost_noise(double rounding) const {
  const double rows = here_.residuals.size();
  return rounding * (rounding + residual_norm() * std::min(1.0, 3 / std::sqrt(rows))) +
         0x1p-52 * here_.cost * (2 + std::sqrt(rows) / 4);
}

std::vector<double> GaussNewton::gradient() const {
  return as_vector(here_.gradient / model_.loss.unit / model_.loss.unit);
}

std::vector<double> GaussNewton::row_factors() const {
  return as_vector(here_.weights.cwiseProduct(model_.loss.stiffness(here_.residuals, 0)) /
                   model_.loss.unit);
}

std::unique_ptr<Fit> gauss_newton(Residuals& residuals, Budget& budget, Numbers x0,
                                  const FitOptions& options) {
  return std::make_unique<GaussNewton>(residuals, budget, x0, options);
}

}  // namespace conjgrad
