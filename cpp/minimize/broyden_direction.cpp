// The direction -Hg, for a dense inverse Hessian H under the self-scaled Broyden update (Al-Baali,
// J. Optim. Theory Appl. 96, 1998; Urbán, Stefanou and Pons, J. Comput. Phys. 523, 2025).
//
// An update needs Hy, and so a pass over H. It is put off until the next step's pass, which makes
// that the only one.
#include "dense/kernels.hpp"
#include "matrix/layout.hpp"
#include "minimize/direction.hpp"

namespace conjgrad {
namespace {

class BroydenDirection final : public Direction {
 public:
  BroydenDirection(Iterate& here, VectorFunction preconditioner)
      : here_(here),
        preconditioner_(std::move(preconditioner)),
        size_(here.space.size()),
        work_{here.space.allocate(), here.space.allocate()},
        H_(triangle(size_)),
        parts_(size_, std::clamp<Index>(triangle(size_) / 32'768, 1, 64), triangle),
        shares_(2 * size_ * parts_.count()) {
    for (Numbers* const v : {&g_, &y_, &s_, &Hg_, &Hy_, &p_, &u_, &q_, &v_}) v->resize(size_);
  }

  Proposal propose() override {
    if (!learned_ && !has_pair_) return steepest();
    read(here_.gradient, 1, g_);
    if (!learned_) begin();
    multiply();
    if (std::exchange(has_pair_, false)) learn();
    const HostEntries d(here_.space, work_.direction);
    for (Index i = 0; i < size_; ++i) d.set(i, Hg_[i]);
    const DirectionStats stats =
        here_.space.combine(work_.direction, {{{-1, &work_.direction}}}, here_.gradient);
    if (!(stats.slope < 0 && std::isfinite(stats.square))) return steepest();
    return {stats, std::min(1.0, kOvershoot * likely_step_)};
  }

  Workspace workspace() const override { return work_; }
  Workspace lend() override { return work_; }
  Move plan() override { return {.change = work_.spare, .direction = work_.direction}; }

  void update(const DirectionStats& stats, double step, const StepProducts& moved) override {
    if (!(has_pair_ = moved.dy > 0)) return;  // such a pair would make H indefinite
    read(work_.direction, step, s_);
    read(work_.spare, 1, y_);
    b_ = -step * stats.slope / moved.dy;
    likely_step_ = learned_ ? likely_step_ * std::pow(b_ / likely_step_, kPace) : 1;
  }

  bool restart() override {
    const bool had_memory = learned_ || has_pair_;
    learned_ = has_pair_ = false;
    return had_memory;
  }

  double c2() const override { return learned_ ? 0.9 : 0.5; }

  void serialize(Archive& state, Archive& exact) override {
    exact.later_number("direction.likely_step", likely_step_);
    state.number("direction.learned", learned_);
    state.number("direction.has_pair", has_pair_);
    state.number("direction.b", b_);
    state.number("direction.unit", unit_);
    state.number("direction.gamma", gamma_);
    state.numbers("direction.s", s_);
    state.numbers("direction.y", y_);
    if (!learned_) return;
    state.numbers("direction.H", {H_.data(), std::size_t(triangle(size_))});
    state.number("direction.scale", scale_);
    for (const auto& [name, v] : {std::pair{"p", &p_}, {"u", &u_}, {"q", &q_}, {"v", &v_}})
      state.numbers(std::string("direction.") + name, *v);
  }

 private:
  using Numbers = std::vector<double>;

  // With τ ≤ 1, H stays too large while the run is far from quadratic, and a unit step would fail
  // Wolfe's test. So the trial is a little past the running geometric mean of the line minima.
  static constexpr double kPace = 0.25, kOvershoot = 1.4;

  static Index triangle(Index rows) { return rows * (rows + 1) / 2; }

  static double dot(const Numbers& a, const Numbers& b) {
    return std::inner_product(a.begin(), a.end(), b.begin(), 0.0);
  }

  void read(const Vector& from, double factor, Numbers& to) const {
    const HostEntries entries(here_.space, from);
    for (Index i = 0; i < size_; ++i) to[i] = factor * entries[i];
  }

  Proposal steepest() {
    restart();
    const Vector z = preconditioner_ ? preconditioner_(here_.gradient) : here_.gradient;
    unit_ = unit_for(here_.space.norm_inf(z));
    return {here_.space.combine(work_.direction, {{{-unit_, &z}}}, here_.gradient), gamma_ / unit_,
            0, unit_};
  }

  // The H that the steepest direction came from.
  void begin() {
    std::fill_n(H_.data(), triangle(size_), 0.0);
    for (Index i = 0; i < size_; ++i) {
      H_[triangle(i) + i] = unit_;
      if (!preconditioner_) continue;
      here_.space.axis(work_.spare, i);
      read(preconditioner_(work_.spare), unit_, p_);
      std::copy_n(p_.data(), i + 1, &H_[triangle(i)]);
    }
    forget_update();
  }

  void forget_update() {
    scale_ = 1;
    for (Numbers* const v : {&p_, &u_, &q_, &v_}) std::ranges::fill(*v, 0);
  }

  // Applies the pending update, and finds Hg and Hy.
  void multiply() {
    const TrianglePass pass{H_.data(), scale_,    p_.data(), u_.data(),
                            q_.data(), v_.data(), g_.data(), y_.data()};
    parts_.each(here_.space.host_threads(), [&](Index part, Index begin, Index end) {
      double* const share = &shares_[2 * size_ * part];
      dense_kernels<double>().update_and_multiply(pass, begin, end, share, share + size_);
    });
    forget_update();
    std::ranges::fill(Hg_, 0), std::ranges::fill(Hy_, 0);
    for (Index part = 0; part < parts_.count(); ++part) {
      const double* const share = &shares_[2 * size_ * part];
      for (Index i = 0, end = parts_.end(part); i < end; ++i)
        Hg_[i] += share[i], Hy_[i] += share[size_ + i];
    }
  }

  // θ and τ, from b = s·H⁻¹s / y·s and h = y·Hy / y·s.
  std::pair<double, double> parameters(double b, double h) const {
    const double a = b * h - 1, above = std::min(1.0, 1 / b);
    if (!(a > 1e-10) || size_ == 1) return {0, above};
    const double below = std::min(1.0, h * (1 - std::sqrt(a / (1 + a))));
    const double theta = std::max((below - 1) / a, std::min(1 / below, (1 - b) / b));
    const double sigma = 1 + a * theta, q = std::pow(sigma, 1.0 / (1 - size_));
    const double tau = theta <= 0 ? std::min(above * q, sigma) : above * std::min(q, 1 / theta);
    return tau > 0 && tau < kInfinity ? std::pair{theta, tau} : std::pair{0.0, 1.0};
  }

  // H⁺ = (H - uuᵀ / y·u + φ (y·u) wwᵀ) / τ + ssᵀ / y·s, where u = Hy and w = s / y·s - u / y·u.
  void learn() {
    const double ys = dot(y_, s_);
    // The first H is scaled to fit its step (Shanno and Phua, Math. Programming 14, 1978).
    const double first = learned_ ? 1 : ys / dot(y_, Hy_);
    for (Index i = 0; i < size_; ++i) u_[i] = first * Hy_[i];
    const double yu = dot(y_, u_), h = yu / ys, b = b_ / first;
    if (!(h > 0 && h < kInfinity)) return forget_update();
    if (!learned_) gamma_ = first * unit_;
    learned_ = true;

    const auto [theta, tau] = parameters(b, h);
    const double phi = (1 - theta) / (1 + (b * h - 1) * theta);
    const double uu = (phi - 1) / tau / h, us = -phi / tau, ss = phi * h / tau + 1;
    scale_ = first / tau;
    v_ = s_;
    const double ug = dot(u_, g_), sg = dot(s_, g_);
    for (Index i = 0; i < size_; ++i) {
      p_[i] = (uu * u_[i] + us * s_[i]) / ys;
      q_[i] = (us * u_[i] + ss * s_[i]) / ys;
      Hg_[i] = scale_ * Hg_[i] + p_[i] * ug + q_[i] * sg;
    }
  }

  Iterate& here_;
  const VectorFunction preconditioner_;
  const Index size_;
  const Workspace work_;

  // The inverse Hessian is scale * H + puᵀ + qvᵀ.
  const Buffer<double> H_;  // the rows of its lower triangle
  double scale_ = 1;
  Numbers p_, u_, q_, v_;
  bool learned_ = false;
  double unit_ = 1, gamma_ = kNaN;  // of the steepest direction, and of the first H

  // The last step, until it has been learned from.
  bool has_pair_ = false;
  Numbers s_, y_;
  double b_ = 1;  // also its line minimum, by the secant
  double likely_step_ = 1;

  const Parts parts_;
  Numbers g_, Hg_, Hy_, shares_;
};

}  // namespace

std::unique_ptr<Direction> self_scaled_broyden(Iterate& here, const DirectionOptions& options) {
  require(here.space.host_threads() > 0, "BFGS needs all of x in this process's memory");
  if (const Index size = here.space.size(); size > kMostDense) {
    throw std::invalid_argument("BFGS takes up to " + std::to_string(kMostDense) +
                                " variables, and " + std::to_string(size) + " would need " +
                                std::to_string(std::llround(4e-6 * size * size)) +
                                " MB; use LBFGS");
  }
  return std::make_unique<BroydenDirection>(here, options.preconditioner);
}

}  // namespace conjgrad
