#include "krylov/krylov_method.hpp"

#include "matrix/matrix.hpp"

namespace conjgrad {

KrylovMethod::KrylovMethod(const KrylovProblem& problem)
    : problem_(problem),
      space_(problem.space),
      correction_(space_.allocate()),
      residual_(space_.allocate()),
      direction_(space_.allocate()),
      spare_(space_.allocate()) {
  b_norm_ = confirmed_norm_ = measure(nullptr);
  // rtol may be infinite, and the norm of b may overflow where the tolerance does not.
  if (b_norm_ != 0) {
    tolerance_ = std::max(problem.rtol * std::sqrt(squares_.plain) / scale_, problem.atol);
  }
  if (problem.x0 && b_norm_ != 0) confirmed_norm_ = measure(confirmed_ = space_.clone(problem.x0));
  if (!std::isfinite(squares_.plain)) pending_failure_ = Status::not_finite;
  const Matrix* const entries = problem.A.entries();
  if (entries && entries->survey.bad_diagonal >= 0 && !problem.allow_indefinite) {
    pending_failure_ = Status::indefinite_matrix;
  }
  if (confirmed_) confirmed_excess_ = excess(confirmed_, confirmed_norm_);
  target_ = tolerance_;
  least_norm_ = start_norm_ = confirmed_norm_;
  marks_.fill({0, least_norm_});
}

// Sets the residual to that of x, scaled to about 1, and returns its true norm.
double KrylovMethod::measure(const Vector& x) {
  // A first scaling, lest a small residual underflow before it is measured.
  scale_ = unit_for(space_.norm_inf(problem_.b));
  if (!x) {
    space_.sum(residual_, {{{scale_, &problem_.b}}});
  } else {
    problem_.A.residual(space_, residual_, problem_.b, x, scale_);
    const double unit =
        std::min(unit_for(space_.norm_inf(residual_)), 0x1p1023 / std::max(scale_, 1.0));
    space_.sum(residual_, {{{unit, &residual_}}});
    scale_ *= unit;
  }
  squares_.plain = space_.dot(residual_, residual_);
  refinement_steps_ = 0;
  return residual_norm();
}

// The estimated error of x over the tolerance, for the present residual. It is of no interest until
// that has passed, nor if it is within an atol that the caller gave.
double KrylovMethod::excess(const Vector& x, double norm) {
  if (!problem_.test_error || norm <= problem_.atol || norm > tolerance_ || problem_.rtol >= 1)
    return 0;
  const double error = problem_.A.relative_error(space_, residual_, scale_, x);
  return std::isnan(error) ? 0 : error / std::max(problem_.rtol, 4 * space_.epsilon());
}

bool KrylovMethod::step() {
  begin_step();
  const auto z =
      M_->diagonal() ? std::nullopt : std::optional(M_->apply(space_, residual_, spare_));
  if (!update_direction(z) || !update_residual(problem_.A.apply(direction_, spare_))) return false;
  end_step();
  return true;
}

void KrylovMethod::step_together(std::vector<KrylovMethod*>& methods) {
  const KrylovProblem& problem = methods[0]->problem_;
  const auto block = [&](Vector KrylovMethod::* member) {
    std::vector<Vector> columns;
    for (KrylovMethod* const method : methods) columns.push_back(method->*member);
    return columns;
  };
  for (KrylovMethod* const method : methods) method->begin_step();
  // A later column's forecast may have changed the preconditioner after this one's check.
  std::erase_if(methods, [&](auto* method) { return method->changes_ != problem.M.changes; });
  if (methods.empty()) return;
  Preconditioner& M = *methods[0]->M_;
  if (!M.diagonal())
    M.apply_block(problem.space, block(&KrylovMethod::residual_), block(&KrylovMethod::spare_));
  std::erase_if(methods, [&](KrylovMethod* method) {
    return !method->update_direction(M.diagonal() ? std::nullopt
                                                  : std::optional(Product{method->spare_}));
  });
  problem.A.apply_block(problem.space, block(&KrylovMethod::direction_),
                        block(&KrylovMethod::spare_));
  std::erase_if(methods,
                [](KrylovMethod* method) { return !method->update_residual({method->spare_}); });
  for (KrylovMethod* const method : methods) method->end_step();
}

void KrylovMethod::begin_step() {
  if (refinement_steps_ == 0) {
    M_ = &problem_.M.prepare(problem_.A, problem_.executor);
    changes_ = problem_.M.changes;
    if (!correction_) correction_ = space_.allocate();
    space_.fill(correction_, 0);
    begin();
    // Below this, the updated residual is all rounding.
    target_ = std::max(target_, space_.epsilon() * std::min(confirmed_norm_, 0x1p1023));
    snapshot_norm_ = confirmed_norm_;
    next_snapshot_ = 4;
  }
}

void KrylovMethod::end_step() {
  ++steps_;
  least_norm_ = std::min(least_norm_, residual_norm());

  // At geometric intervals, so that the copies cost next to nothing.
  if (++refinement_steps_ >= next_snapshot_ && residual_norm() < 0.9 * snapshot_norm_) {
    if (!snapshot_) snapshot_ = space_.allocate();
    write_correction(snapshot_);
    snapshot_norm_ = residual_norm();
    next_snapshot_ = 1 + 7 * refinement_steps_ / 4;
  }
}

std::optional<Status> KrylovMethod::check() {
  const std::optional<Status> failure = std::exchange(pending_failure_, std::nullopt);
  if (refinement_steps_ == 0 && passes()) return Status::converged;
  if (failure == Status::indefinite_preconditioner) report_forecast(kInfinity);
  if (M_ && changes_ != problem_.M.changes) {
    change_preconditioner();
    return passes() ? std::optional(Status::converged) : pending_failure_;
  }
  if (failure && failure != Status::inconsistent) return failure;
  if (refinement_steps_ == 0) return failure;

  if (!std::isfinite(squares_.plain)) return Status::not_finite;
  if (!failure && residual_norm() > target_) {
    // A restart would keep a residual that has risen far above its least.
    const bool near_least = residual_norm() < 30 * least_norm_ || least_norm_ > confirmed_norm_ / 2;
    if (steps_ >= next_forecast_ && near_least && report_forecast(steps_left()))
      change_preconditioner();
    return std::nullopt;
  }

  // A restart would lose the Krylov space, so the error is first tested on the updated residual.
  bool resolved = !failure;
  if (!failure && problem_.test_error && residual_norm() <= tolerance_) {
    write_x(spare_);
    const double over = excess(spare_, residual_norm());
    resolved = over <= 1;
    target_ = residual_norm() / std::clamp(over, 1.5, 1e4);
    const double least = least_normal(space_.epsilon()) / space_.epsilon();
    if (!resolved && squares_.plain > (is_double(space_.epsilon()) ? 1e-200 : least))
      return std::nullopt;
  }

  const double before = confirmed_norm_,
               excess_before = before <= tolerance_ ? confirmed_excess_ : kInfinity;
  const bool improved = end_refinement(Keep::better);
  if (passes()) return Status::converged;
  if (pending_failure_) return pending_failure_;
  if (confirmed_norm_ <= tolerance_) {
    if (improved && confirmed_excess_ < 0.8 * excess_before) return std::nullopt;
    // A whole refinement has gained nothing, so x is as good as rounding allows.
    return resolved ? Status::converged : Status::stagnation;
  }
  misses_ = confirmed_norm_ < 0.8 * before ? 0 : misses_ + 1;
  if (!improved || misses_ == 2) {
    // What is left of b may be no more than its rounding.
    const bool substantial =
        confirmed_norm_ > 1000 * space_.epsilon() * std::max(b_norm_, start_norm_);
    return singular_ && substantial ? Status::inconsistent : Status::stagnation;
  }
  target_ = std::max(tolerance_ / 4, confirmed_norm_ / 1000);
  return std::nullopt;
}

void KrylovMethod::change_preconditioner() {
  // To start again from zero takes no product.
  if (!confirmed_ && !(residual_norm() < b_norm_ / 10)) measure(nullptr);
  if (refinement_steps_ > 0) end_refinement(Keep::newer);
  spectrum.clear();
  changes_ = problem_.M.changes;
  changed_at_ = steps_;
  next_forecast_ = steps_ + 2;
  // A strong preconditioner may raise the residual at first, so rates are taken from there.
  least_norm_ = kInfinity;
  marks_.fill({steps_, kInfinity});
}

// By the recent rate of convergence.
double KrylovMethod::steps_left() {
  const auto [then, norm_then] = marks_[0];
  const Index steps = steps_ - changed_at_;
  const double rate = std::log(norm_then / least_norm_) / (steps_ - then);
  const double by_rate = std::log(least_norm_ / target_) / rate;
  marks_ = {marks_[1], {steps_, least_norm_}};
  next_forecast_ = steps_ + 2 + steps / 3;
  // CG converges superlinearly, so a slow rate is believed only so far.
  return std::fmin(std::max(by_rate, 1.0), 6.0 * steps);
}

// Returns whether the preconditioner has changed.
bool KrylovMethod::report_forecast(double left) {
  const Forecast forecast{steps_ - std::exchange(forecast_at_, steps_), steps_ - changed_at_, left,
                          problem_.columns};
  problem_.A.adapt(forecast);
  return problem_.M.adapt(problem_.A, forecast, problem_.executor);
}

void KrylovMethod::write_x(const Vector& out) {
  if (refinement_steps_ > 0) {
    write_correction(out);
    if (confirmed_) space_.place(out, confirmed_, 1, out);
  } else {
    confirmed_ ? space_.copy(out, confirmed_) : space_.fill(out, 0);
  }
}

// Recomputes the residual at the present x, and returns whether that x has become the confirmed
// one. If it has not, the run must end.
bool KrylovMethod::end_refinement(Keep keep) {
  write_x(correction_);
  const double norm = measure(correction_);
  if (!std::isfinite(squares_.plain)) pending_failure_ = Status::not_finite;
  const double over = excess(correction_, norm);
  const bool both_pass = std::max(norm, confirmed_norm_) <= tolerance_;
  if (keep == Keep::newer ? std::isfinite(norm)
      : both_pass         ? over < confirmed_excess_
                          : norm < confirmed_norm_) {
    confirmed_excess_ = over;
    // The snapshot corrects the old x, so it is now of no use.
    std::swap(confirmed_, correction_);
    if (!correction_) correction_ = snapshot_;
    snapshot_ = nullptr;
    confirmed_norm_ = norm;
    return true;
  }
  if (snapshot_ && confirmed_norm_ > tolerance_) try_snapshot();
  return false;
}

void KrylovMethod::try_snapshot() {
  if (confirmed_) space_.place(snapshot_, confirmed_, 1, snapshot_);
  const double norm = measure(snapshot_);
  if (!(norm < confirmed_norm_)) return;
  std::swap(confirmed_, snapshot_);
  confirmed_norm_ = norm;
  confirmed_excess_ = excess(confirmed_, norm);
}

Status KrylovMethod::finish(Status status) {
  // Each step lowers the error in A's own norm, even where it raises the residual.
  const bool sound =
      status == Status::max_iterations || status == Status::max_time || status == Status::stopped;
  if (refinement_steps_ > 0) end_refinement(sound ? Keep::newer : Keep::better);
  if (!confirmed_ || (status == Status::inconsistent && confirmed_norm_ > b_norm_)) {
    space_.fill(confirmed_ = residual_, 0);
    confirmed_norm_ = b_norm_;
  }
  report_forecast(0);
  return sound && status != Status::stopped && passes() ? Status::converged : status;
}

}  // namespace conjgrad
