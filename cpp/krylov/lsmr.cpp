#include "krylov/lsmr.hpp"

#include "vector/host_space.hpp"

namespace conjgrad {

Lsmr::Lsmr(const LinearFit& problem)
    : problem_(problem),
      rows_(problem.rows),
      columns_(problem.columns),
      unit_(unit_for(rows_.norm_inf(problem.b))),
      diagonal_(problem.box ? columns_.allocate() : problem.scaling),
      u_(rows_.allocate()),
      row_work_(rows_.allocate()) {
  for (Vector* const v : {&x_, &gradient_, &damped_u_, &v_, &h_, &h_bar_, &y_, &column_work_})
    *v = columns_.allocate();
  columns_.fill(x_, 0);
  columns_.place(x_, problem.x0 ? problem.x0 : x_, 0, x_, problem.box);
  b_norm_ = std::sqrt(rows_.combine(u_, {{{unit_, &problem.b}}}, problem.b).square);
  tolerance_ = std::max(problem.rtol * b_norm_, unit_ * problem.atol);
  norm_ = columns_.norm_inf(x_) == 0 ? misfit_ = b_norm_ : measure(x_);
  if (norm_ == b_norm_) columns_.sum(damped_u_, {{{-unit_ * problem.damp, &x_}}});
  measure_gradient();
}

// Sets u to the residual of x, and returns its norm.
double Lsmr::measure(const Vector& x) {
  const Vector product = problem_.A.apply(x, row_work_).result;
  misfit_ =
      std::sqrt(rows_.combine(u_, {{{unit_, &problem_.b}, {-unit_, &product}}}, product).square);
  return std::hypot(
      misfit_, std::sqrt(columns_.combine(damped_u_, {{{-unit_ * problem_.damp, &x}}}, x).square));
}

void Lsmr::measure_gradient() {
  using enum Elementwise;
  const Vector product = problem_.A.adjoint(u_, column_work_).result;
  columns_.sum(gradient_, {{{-1, &product}, {-problem_.damp, &damped_u_}}});
  if (problem_.box) columns_.project(gradient_, gradient_, x_, *problem_.box);
  if (problem_.norms) {
    columns_.map(divide, column_work_, gradient_, problem_.norms);
    columns_.map(unless_nan, column_work_, column_work_, 0);
    cosine_ = columns_.norm_inf(column_work_);
  }
  columns_.map(multiply, column_work_, gradient_,
               problem_.scaling ? Operand(problem_.scaling) : 1.0);
  gradient_norm_ = std::sqrt(columns_.dot(column_work_, column_work_));
}

// Rounding in b - Ax can keep the gradient above the tolerance. That is an excuse only once
// refinement gains nothing, or it would square the condition number.
bool Lsmr::passes() const {
  const double allowed = problem_.rtol * norm_ + (misses_ > 0 ? 4 * rows_.epsilon() * b_norm_ : 0);
  return norm_ <= tolerance_ ||
         (gradient_norm_ <= matrix_norm_ * allowed && cosine_ <= 10 * allowed);
}

std::optional<Status> Lsmr::check() {
  if (running_) {
    const double allowed = std::max(
        target_, matrix_norm_ * std::max(problem_.rtol, rows_.epsilon()) * r_.norm / caution_);
    if (std::abs(q_.zeta_bar) > allowed &&
        r_.norm > std::max(tolerance_ / caution_, rows_.epsilon() * norm_))
      return std::nullopt;
    if (!end_refinement()) return Status::stagnation;
    if (target_ == 0 && !clipped_) caution_ *= 4;
    const bool gained =
        gradient_norm_ < 0.8 * least_gradient_ || norm_ < least_norm_ * (1 - 16 * rows_.epsilon());
    misses_ = gained ? 0 : misses_ + 1;
  }
  least_gradient_ = std::min(least_gradient_, gradient_norm_),
  least_norm_ = std::min(least_norm_, norm_);
  if (!std::isfinite(norm_ + gradient_norm_)) return Status::not_finite;
  if (passes()) return Status::converged;
  if (misses_ > 3) return Status::stagnation;
  while (!begin()) {
    if (!std::exchange(clipped_, false)) return Status::stagnation;
  }
  return std::nullopt;
}

// Returns false if there is nothing to gain among the variables that are free.
bool Lsmr::begin() {
  if (const Box* const box = problem_.box) {
    // After a step that met bounds, none is released until the rest have settled.
    const HostEntries x(columns_, x_), gradient(columns_, gradient_), diagonal(columns_, diagonal_);
    for (Index j = 0; j < columns_.size(); ++j) {
      const bool bound = x[j] == x.bound(box->lower, j) || x[j] == x.bound(box->upper, j),
                 free = !bound || (gradient[j] != 0 && !clipped_);
      diagonal.set(j, free * (problem_.scaling ? HostEntries(columns_, problem_.scaling)[j] : 1));
      settled_ &= !(bound && free);
    }
  }
  beta_ = norm_;
  const Vector descent = scaled(gradient_);
  alpha_ = std::sqrt(columns_.combine(v_, {{{-1 / beta_, &descent}}}, descent).square);
  if (!(alpha_ > 0)) return false;
  columns_.sum(h_, {{{1 / alpha_, &v_}}});
  columns_.fill(h_bar_, 0), columns_.fill(y_, 0);
  q_ = {alpha_, alpha_ * beta_}, r_ = {beta_, beta_};
  squares_ = alpha_ * alpha_;
  // While the face may yet change, a rough solve is enough.
  target_ = problem_.box && !settled_ ? 0.1 * q_.zeta_bar : 0;
  return running_ = true;
}

Vector Lsmr::scaled(const Vector& v) {
  if (diagonal_) columns_.map(Elementwise::multiply, column_work_, v, diagonal_);
  return diagonal_ ? column_work_ : v;
}

// One step of Golub and Kahan's process.
void Lsmr::bidiagonalize() {
  const Vector direction = scaled(v_);
  const double keep = -alpha_ / beta_, damp = problem_.damp;
  double square = 0;
  if (damp > 0)
    square =
        columns_.combine(damped_u_, {{{damp / alpha_, &direction}, {keep, &damped_u_}}}, direction)
            .square;
  Vector product = problem_.A.apply(direction, row_work_).result;
  beta_ = std::sqrt(square + rows_.combine(u_, {{{1 / alpha_, &product}, {keep, &u_}}}, u_).square);
  if (beta_ == 0) return void(alpha_ = 0);
  product = problem_.A.adjoint(u_, column_work_).result;
  if (damp > 0) columns_.place(column_work_, product, damp, damped_u_);
  product = scaled(damp > 0 ? column_work_ : product);
  alpha_ =
      std::sqrt(columns_.combine(v_, {{{1 / beta_, &product}, {-beta_ / alpha_, &v_}}}, v_).square);
}

bool Lsmr::step() {
  bidiagonalize();
  matrix_norm_ = std::max(matrix_norm_, std::sqrt(squares_ += alpha_ * alpha_ + beta_ * beta_));
  const Rotations old = q_;
  q_.rho = std::hypot(old.alpha_bar, beta_);
  const double c = old.alpha_bar / q_.rho, s = beta_ / q_.rho, theta = s * alpha_,
               theta_bar = old.s_bar * q_.rho;
  q_.alpha_bar = c * alpha_;
  q_.rho_bar = std::hypot(old.c_bar * q_.rho, theta);
  q_.c_bar *= q_.rho / q_.rho_bar, q_.s_bar = theta / q_.rho_bar;
  q_.zeta = q_.c_bar * old.zeta_bar, q_.zeta_bar *= -q_.s_bar;
  largest_pivot_ = std::max(largest_pivot_, q_.rho_bar),
  least_pivot_ = std::min(least_pivot_, q_.rho_bar);

  last_weight = -theta_bar / old.rho * q_.rho / old.rho_bar;
  last_step = q_.zeta / q_.rho / q_.rho_bar;
  columns_.place(h_bar_, h_, last_weight, h_bar_);
  columns_.sum(h_, {{{alpha_ > 0 ? 1 / alpha_ : 0, &v_}, {-theta / q_.rho, &h_}}});
  columns_.place(y_, y_, last_step, h_bar_);

  const double rho = std::hypot(r_.rho_d, theta_bar), c_tilde = r_.rho_d / rho,
               s_tilde = theta_bar / rho;
  r_.beta_d = c_tilde * c * r_.beta_dd - s_tilde * r_.beta_d;
  r_.beta_dd *= -s;
  r_.tau = (old.zeta - std::exchange(r_.theta, s_tilde * q_.rho_bar) * r_.tau) / rho;
  r_.rho_d = c_tilde * q_.rho_bar;
  r_.norm = std::hypot(r_.beta_d - (q_.zeta - r_.theta * r_.tau) / r_.rho_d, r_.beta_dd);
  return true;
}

void Lsmr::write_x(const Vector& out) {
  running_ ? columns_.place(out, x_, 1 / unit_, scaled(y_), problem_.box) : columns_.copy(out, x_);
}

// A correction that leaves the box is projected, and shortened until it gains. Returns false, and
// stays, if it never does.
bool Lsmr::end_refinement() {
  running_ = false;
  columns_.copy(y_, scaled(y_));
  double length = 1 / unit_;
  for (int trial = 0; trial < 40; ++trial, length /= 3) {
    columns_.place(h_, x_, length, y_, problem_.box);
    columns_.place(v_, x_, length, y_);
    const bool clipped = columns_.combine(v_, {{{1, &v_}, {-1, &h_}}}, h_).norm_inf > 0;
    const double norm = measure(h_);
    if (!std::isfinite(norm)) break;
    if (clipped && norm > norm_ + 4 * rows_.epsilon() * b_norm_) continue;
    std::swap(x_, h_);
    norm_ = norm, clipped_ = clipped, settled_ = !clipped && trial == 0;
    measure_gradient();
    return true;
  }
  measure(x_);
  return false;
}

Status Lsmr::finish(Status status) {
  if (running_) end_refinement();
  return status != Status::stopped && passes() ? Status::converged : status;
}

}  // namespace conjgrad
