#include "krylov/cg.hpp"

#include <limits>
#include <utility>

#include "driver/tolerances.hpp"

namespace conjgrad {

LinearDescent::LinearDescent(Space& space, LinearSystem& system, Vector b, const Vector& x0,
                             LinearOptions options)
    : space_(space),
      system_(system),
      b_(std::move(b)),
      options_(options),
      correction_(space.allocate()),
      direction_(space.allocate()),
      residual_(space.allocate()),
      spare_(space.allocate()),
      magnitude_(system.magnitude()) {
  b_norm_ = confirmed_norm_ = measure(nullptr);
  // rtol may be infinite, and the norm of b may overflow where the tolerance does not.
  if (b_norm_ != 0) {
    tolerance_ = std::max(options.rtol * std::sqrt(squares_.plain) / scale_, options.atol);
  }
  if (x0 && b_norm_ != 0) {
    confirmed_ = space.allocate();
    space.copy(confirmed_, x0);
    confirmed_norm_ = measure(confirmed_);
  }
  if (!std::isfinite(squares_.plain)) pending_failure_ = Status::not_finite;
  if (system.plainly_indefinite() && !options.allow_indefinite)
    pending_failure_ = Status::indefinite_matrix;
  target_ = tolerance_;
  least_norm_ = confirmed_norm_;
  marks_.fill({0, least_norm_});
  next_consultation_ = 1;
}

// Sets the residual to that of x, scaled to about 1, and returns its true norm.
double LinearDescent::measure(const Vector& x) {
  // A first scaling, lest a small residual underflow before it is measured.
  scale_ = unit_for(space_.norm_inf(b_));
  if (!x) {
    const Term term{scale_, &b_};
    space_.combine(residual_, {&term, 1}, b_);
  } else {
    system_.residual(residual_, b_, x, scale_);
    const double unit =
        std::min(unit_for(space_.norm_inf(residual_)), 0x1p1023 / std::max(scale_, 1.0));
    const Term term{unit, &residual_};
    space_.combine(residual_, {&term, 1}, residual_);
    scale_ *= unit;
  }
  squares_.plain = space_.dot(residual_, residual_);
  refinement_steps_ = 0;
  return residual_norm();
}

void LinearDescent::begin_refinement() {
  const Preconditioning& given = options_.preconditioning;
  preconditioning_ = given.apply || given.diagonal ? given : system_.preconditioning();
  if (!correction_) correction_ = space_.allocate();
  space_.fill(correction_, 0);
  space_.fill(direction_, 0);
  pending_ = largest_curvature_ = 0;
  rz_ = std::numeric_limits<double>::infinity();  // so that the first beta is 0
  squares_ = space_.update_residual(residual_, 0, direction_, preconditioning_.diagonal);
  // Past this, the updated residual means nothing at all.
  target_ = std::max(target_, space_.epsilon() * std::min(confirmed_norm_, 0x1p1023));
  snapshot_norm_ = confirmed_norm_;
  next_snapshot_ = 4;
}

bool LinearDescent::step() {
  if (refinement_steps_ == 0) begin_refinement();
  const auto preconditioned = precondition();
  if (!preconditioned) return false;
  const auto [z, rz] = *preconditioned;
  const double ratio = rz / std::exchange(rz_, rz), beta = options_.conjugate ? ratio : 0;
  space_.update_direction({correction_, std::exchange(pending_, 0), direction_, beta, unit_, z,
                           preconditioning_.diagonal});
  dmd_ = rz + (beta == 0 ? 0 : beta * beta * dmd_);

  const auto product = multiply();
  if (!product) return false;
  const double alpha = rz_ / product->dot;
  pending_ = alpha / scale_;
  squares_ = space_.update_residual(residual_, alpha, product->result, preconditioning_.diagonal);

  update_lanczos(alpha * unit_, ratio);
  last_step = alpha * unit_;
  last_beta = beta;
  count_step();
  return true;
}

// M⁻¹r, or r if that is only a diagonal away, and unit * r·M⁻¹r. None if M⁻¹ is at fault.
std::optional<Applied> LinearDescent::precondition() {
  const auto& apply = preconditioning_.apply;
  const auto [z, r_dot_z] =
      apply ? apply(residual_, spare_) : Applied{residual_, squares_.weighted};
  if (refinement_steps_ == 0) {
    // Directions near 1 / √A make the curvature near 1.
    unit_ = unit_for(apply ? space_.norm_inf(z) : 1) * unit_for(std::sqrt(magnitude_));
  }
  const double rz = unit_ * r_dot_z;
  if (std::isfinite(rz) && (rz > 0 || (rz < 0 && options_.allow_indefinite))) return Applied{z, rz};
  pending_failure_ = Status::indefinite_preconditioner;
  return std::nullopt;
}

// Ad and d·Ad. None if no step may be taken along d.
std::optional<Applied> LinearDescent::multiply() {
  Applied product = system_.multiply(direction_, spare_);
  if (refinement_steps_ == 0) {
    if (calibrate(product)) return std::nullopt;
    // Summed alike, these two are equal where M is A, and one step is then exact.
    rz_ = space_.dot(direction_, residual_);
    product.dot = space_.dot(direction_, product.result);
  }
  pending_failure_ = judge_curvature(product);
  if (pending_failure_ && !(pending_failure_ == Status::inconsistent && product.dot > 0))
    return std::nullopt;
  return product;
}

// Learns an operator's magnitude from its first product. Returns true if the step must be redone.
bool LinearDescent::calibrate(const Applied& product) {
  if (magnitude_ > 0) return false;
  const double norm = space_.norm_inf(product.result);
  // A product that overflowed may do better with a far shorter direction.
  const double overflow = is_double(space_.epsilon()) ? 1e300 : 1e36;
  magnitude_ = std::isnan(norm) ? overflow : norm > 0 ? norm : 1;
  return std::abs(std::log(magnitude_)) > -2 * std::log(space_.epsilon());
}

std::optional<Status> LinearDescent::judge_curvature(const Applied& product) {
  const double curvature = product.dot, epsilon = space_.epsilon();
  if (!std::isfinite(curvature)) return Status::not_finite;
  if (options_.allow_indefinite)
    return curvature == 0 ? std::optional(Status::inconsistent) : std::nullopt;
  largest_curvature_ = std::max(largest_curvature_, curvature / dmd_);
  // Rounding in the entries leaves a null direction with a little curvature of either sign.
  singular_ |= curvature / dmd_ <= std::max(1e-13, epsilon / 4) * largest_curvature_;
  if (curvature / dmd_ > epsilon * largest_curvature_ / 4) return std::nullopt;

  // With a semidefinite matrix, no curvature means no product either, but for rounding.
  const double scale = magnitude_ * space_.norm_inf(direction_);
  if (curvature <= 0 && space_.norm_inf(product.result) > 30 * std::sqrt(epsilon) * scale) {
    return Status::indefinite_matrix;
  }
  const double rounding = 100 * epsilon * magnitude_ * space_.dot(direction_, direction_);
  // Otherwise it is singular, or badly scaled. The true residual will say which.
  return curvature < -rounding ? Status::indefinite_matrix : Status::inconsistent;
}

void LinearDescent::update_lanczos(double step, double ratio) {
  if (options_.conjugate) {
    lanczos_.add(1 / step, ratio);
  } else if (ratio > 0 && 1 / step > ratio / last_step) {
    // Two steps of steepest descent span the same plane as two of CG.
    lanczos_.clear();
    lanczos_.add(1 / last_step, 0);
    lanczos_.add(1 / step - ratio / last_step, ratio);
  } else if (steps_ == 0) {
    lanczos_.add(1 / step, 0);
  }
}

void LinearDescent::count_step() {
  ++steps_;
  least_norm_ = std::min(least_norm_, residual_norm());

  // Ever more rarely, so that the copies cost next to nothing.
  if (++refinement_steps_ >= next_snapshot_ && residual_norm() < 0.9 * snapshot_norm_) {
    if (!snapshot_) snapshot_ = space_.allocate();
    space_.place(snapshot_, correction_, pending_, direction_);
    snapshot_norm_ = residual_norm();
    next_snapshot_ = 1 + 7 * refinement_steps_ / 4;
  }
}

std::optional<Status> LinearDescent::check() {
  const std::optional<Status> failure = std::exchange(pending_failure_, std::nullopt);
  if (refinement_steps_ == 0 && confirmed_norm_ <= tolerance_ && std::isfinite(confirmed_norm_)) {
    return Status::converged;
  }
  if (failure && failure != Status::inconsistent) return failure;
  if (refinement_steps_ == 0) return failure;

  if (!std::isfinite(squares_.plain)) return Status::not_finite;
  if (!failure && residual_norm() > target_) {
    // A restart must not begin from far up a spike of the residual.
    const bool calm = residual_norm() < 30 * least_norm_ || least_norm_ > confirmed_norm_ / 2;
    if (steps_ >= next_consultation_ && calm && consult_system()) {
      end_refinement(Keep::newer);
      lanczos_.clear();
    }
    return std::nullopt;
  }

  const double before = confirmed_norm_;
  const bool improved = end_refinement(Keep::better);
  if (confirmed_norm_ <= tolerance_) return Status::converged;
  misses_ = confirmed_norm_ < 0.8 * before ? 0 : misses_ + 1;
  if (!improved || misses_ == 2) {
    // What is left of b may be no more than its rounding.
    const bool substantial = confirmed_norm_ > 1000 * space_.epsilon() * b_norm_;
    return singular_ && substantial ? Status::inconsistent : Status::stagnation;
  }
  target_ = std::max(tolerance_ / 4, confirmed_norm_ / 1000);
  return std::nullopt;
}

// Tells the system how much work seems to be left, going by the recent rate.
bool LinearDescent::consult_system() {
  const auto [then, norm_then] = marks_[0];
  const double rate = std::log(norm_then / least_norm_) / (steps_ - then);
  const double by_rate = std::log(least_norm_ / target_) / rate;
  // CG's plateaus end without warning, so a slow rate is believed only so far.
  const double left = std::fmin(std::max(by_rate, 0.0), 8.0 * steps_);
  marks_ = {marks_[1], {steps_, least_norm_}};
  next_consultation_ = steps_ + 2 + steps_ / 3;
  return system_.adapt(steps_ - std::exchange(consulted_at_, steps_), left);
}

void LinearDescent::write_x(const Vector& out) {
  if (refinement_steps_ == 0)
    return confirmed_ ? space_.copy(out, confirmed_) : space_.fill(out, 0);
  space_.place(out, correction_, pending_, direction_);
  if (confirmed_) space_.place(out, confirmed_, 1, out);
}

// Recomputes the residual at the present x, and returns whether that x has become the confirmed
// one. If it has not, the run must end.
bool LinearDescent::end_refinement(Keep keep) {
  write_x(correction_);
  const double norm = measure(correction_);
  if (keep == Keep::newer ? std::isfinite(norm) : norm < confirmed_norm_) {
    // The snapshot corrects the old x, so it is now of no use.
    std::swap(confirmed_, correction_);
    if (!correction_) correction_ = snapshot_;
    snapshot_ = nullptr;
    confirmed_norm_ = norm;
    return true;
  }
  if (snapshot_) try_snapshot();
  return false;
}

void LinearDescent::try_snapshot() {
  if (confirmed_) space_.place(snapshot_, confirmed_, 1, snapshot_);
  const double norm = measure(snapshot_);
  if (!(norm < confirmed_norm_)) return;
  std::swap(confirmed_, snapshot_);
  confirmed_norm_ = norm;
}

Status LinearDescent::finish(Status status) {
  // Each step lowers the error in A's own norm, even where it raises the residual.
  const bool sound =
      status == Status::max_iterations || status == Status::max_time || status == Status::stopped;
  if (refinement_steps_ > 0) end_refinement(sound ? Keep::newer : Keep::better);
  if (!confirmed_ || (status == Status::inconsistent && confirmed_norm_ > b_norm_)) {
    space_.fill(confirmed_ = direction_, 0);
    confirmed_norm_ = b_norm_;
  }
  system_.adapt(steps_ - consulted_at_, 0);
  return sound && status != Status::stopped && confirmed_norm_ <= tolerance_ ? Status::converged
                                                                             : status;
}

}  // namespace conjgrad
