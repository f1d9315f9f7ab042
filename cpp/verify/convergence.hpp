// Nominates a point for the verifier, from the scalars of the steps alone.
#pragma once

#include "driver/tolerances.hpp"
#include "problem/iterate.hpp"

namespace conjgrad {

// A test that the caller chose in place of the default. It returns a status once it is met. Before
// that status is final, the test is repeated on a real evaluation.
using StoppingRule = std::function<std::optional<Status>(const Iterate&)>;
using StoppingTest = std::optional<Status>(const Iterate&, double tolerance);

class Convergence {
 public:
  // Only `conjugate` directions meet λmin; those of steepest descent stay near λmax.
  Convergence(const Iterate& here, bool conjugate) : here_(here), conjugate_(conjugate) {}

  // `move` is the largest of any coordinate.
  void record(double curvature, double move) {
    const double norm = here_.gradient_norm;
    const bool lower = here_.value < value_mark_ - here_.noise.at(here_.value);
    const bool progress = lower || norm < gradient_mark_ / 2;
    if (lower) value_mark_ = here_.value;
    if (progress) gradient_mark_ = norm;
    const double size = std::max(here_.x_norm, 1e-3 * here_.start_size());
    const bool tiny = move <= std::sqrt(here_.epsilon()) * size || !here_.objective.exact();
    idle_steps_ = tiny && !progress ? idle_steps_ + 1 : 0;
    ++steps_;
    if (!(curvature > 0)) return;

    // Both extremes relax toward the recent curvatures, but idle steps meet only λmax.
    const double pace = idle() ? 0 : 1 / (5 + steps_ / 8.0);
    least_ = std::fmin(curvature, least_ * std::pow(curvature / least_, pace));
    most_ = std::fmax(curvature, most_ * std::pow(curvature / most_, pace));
    // Reset the pass count whenever ‖g‖∞ falls tenfold: a component along λmin may lie below.
    if (!negligible() || (conjugate_ && fell_tenfold())) passes_ = 0, passing_gradient_ = norm;
    passes_ += negligible();
  }

  // A complete verifier finds λmin by itself, so the steps need not wait for it.
  bool nominates(bool complete) const {
    const double norm = here_.gradient_norm;
    const bool slow = conjugate_ && steps_ > 200 + 10 * here_.space.size();  // for any quadratic
    if (norm == 0 || (complete && slow)) return true;
    if (passes_ == 0 || !negligible()) return false;
    if (complete || (conjugate_ && at_rounding())) return true;
    // A large variable loosens the test on the distance for the others, but not this on the gain.
    if (norm / least_ * norm > allowed_.gain * here_.value_scale()) return false;
    // Without conjugacy no step measures λmin, but ‖g‖∞ stops falling at that component.
    return passes_ >= kPasses && (conjugate_ || fell_tenfold());
  }

  // Whether a run that can go no further may be at a minimum, for all that its steps have shown.
  bool plausible() const {
    return conjugate_ ? within(tolerances(here_.epsilon()).plausible, least_) : at_rounding();
  }
  bool idle() const { return idle_steps_ > 0; }
  bool stalled() const { return idle_steps_ > (here_.objective.exact() ? 20 : 5) + steps_ / 4; }
  void restart() { steps_ = idle_steps_ = passes_ = 0; }

  void serialize(Archive& exact) {
    exact.scalars("convergence", steps_, least_, most_, passes_, passing_gradient_, idle_steps_,
                  value_mark_, gradient_mark_);
  }

 private:
  static constexpr Index kPasses = 8;  // CG meets λmin some steps after the others are gone

  // ‖g‖∞ / λ ≤ τ ‖x‖∞. A minimum at zero has no size, so there x must all but vanish.
  bool within(double tolerance, double curvature) const {
    const double zero = tolerance * std::sqrt(tolerance) * here_.start_size(), size = here_.x_norm;
    return here_.gradient_norm / curvature <= (size <= zero ? zero : tolerance * size);
  }
  bool negligible() const { return within(forward() ? 1e-4 : allowed_.tight, least_); }
  bool forward() const { return here_.objective.forward(); }
  bool at_rounding() const { return within(32 * here_.space.epsilon(), most_); }
  bool fell_tenfold() const { return here_.gradient_norm < passing_gradient_ / 10; }

  const Iterate& here_;
  const bool conjugate_;
  const Tolerances allowed_ = tolerances(here_.space.epsilon());
  double least_ = kInfinity, most_ = 0;  // of the recent curvatures
  Index steps_ = 0, passes_ = 0;         // the last in a row that ended within tolerance
  double passing_gradient_ = kInfinity;
  Index idle_steps_ = 0;  // the last in a row that were tiny, and beat neither mark
  double value_mark_ = kInfinity, gradient_mark_ = kInfinity;
};

}  // namespace conjgrad
