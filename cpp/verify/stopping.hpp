// Whether a minimisation looks finished, or stuck, from the scalars of its steps.
#pragma once

#include <optional>

#include "driver/tolerances.hpp"
#include "problem/iterate.hpp"
#include "verify/probe.hpp"

namespace conjgrad {

// A test that the caller chose in place of the default. It returns a status once it is met. Before
// that status is final, the test is repeated on a real evaluation.
using StoppingRule = std::function<std::optional<Status>(const Iterate&)>;
using StoppingTest = std::optional<Status>(const Iterate&, double tolerance);

class Stopping {
 public:
  // With no rule, the default test applies. Only `conjugate` directions meet the least curvature;
  // those of steepest descent stay near the largest.
  Stopping(const Iterate& here, StoppingRule rule, bool conjugate)
      : rule(std::move(rule)), here_(here), conjugate_(conjugate), start_norm_(here.x_norm) {}

  const StoppingRule rule;

  // The largest move that does not matter, to a run that is or is not stuck.
  Negligible tolerance(bool stuck) const {
    const Tolerances allowed = tolerances(stuck ? here_.epsilon() : here_.space.epsilon());
    const double relative = stuck ? allowed.stuck : allowed.tight, absolute = negligible(relative);
    // Each coordinate also has a tolerance of its own, unless x has vanished.
    return {absolute, absolute >= here_.x_norm ? kInfinity : 100 * relative};
  }

  struct Step {
    double curvature;
    double move;       // the largest of any coordinate
    bool parabola;     // whether the values along it were one
    double gain_left;  // what the direction's own metric says that the value may yet fall by
  };

  void record(const Step& step) {
    ++steps_;
    record_progress(step.move);
    record_curvature(step.curvature);
    record_pass(step);
    // Steps on noisy differences only spoil the estimate that the last real progress left.
    const double gain = by_differences()
                            ? std::fmin(step.gain_left, remaining() * here_.gradient_norm)
                            : step.gain_left;
    const bool refuted = by_differences()
                             ? here_.value < gain_made_at_ - 30 * here_.noise.at(here_.value)
                             : progressed();
    if (refuted || gain < gain_left_) {
      gain_left_ = gain;
      gain_made_at_ = here_.value;
    }
  }

  // Whether x meets the rule, or is worth the default test's probe.
  bool promising() const {
    if (rule) return rule(here_).has_value();
    if (here_.gradient_norm == 0) return true;
    // The gradient may have been evaluated for real since the last step was recorded.
    if (here_.gradient_norm >= deferred_until_ || remaining() > tolerance(false).absolute) {
      return false;
    }
    // Steps on nothing but rounding could drift far along the Hessian's null space.
    return confirmed() || (conjugate_ && passes_ > 0 && at_rounding());
  }

  // Whether enough steps have agreed that it is done.
  bool confirmed() const {
    if (here_.gradient_norm == 0) return true;
    return passes_ >= confirmations() &&
           (conjugate_ || here_.gradient_norm < passing_gradient_ / 2);
  }

  // Whether a run that can go no further may be at a minimum, for all that its steps have shown.
  bool plausible() const {
    const double distance = remaining();
    if (remote()) return false;
    if (distance == kInfinity) return true;
    if (!conjugate_ && !by_differences()) return at_rounding();
    if (distance <= negligible(tolerances(here_.epsilon()).plausible)) return true;
    // With a singular Hessian the distance means nothing, so the gain must be below the noise.
    const bool no_gain =
        std::fmin(distance * here_.gradient_norm, gain_left_) <= here_.noise.at(here_.value);
    const double vanished = std::pow(here_.space.epsilon(), 1.5) * std::abs(here_.start_value());
    return no_gain || std::abs(here_.value) <= vanished;
  }

  // Whether the gradient here is good enough to confirm a minimum.
  bool trustworthy() const { return here_.objective.resolved() && !(by_differences() && remote()); }

  // Whether forward differences have done what they can.
  bool close() const { return remaining() <= negligible(1e-4); }
  // After a failed probe: the next must wait for a smaller gradient.
  void defer() { deferred_until_ = here_.gradient_norm / 2; }

  bool progressed() const { return idle_steps_ == 0; }

  bool stalled() const {
    return idle_steps_ > (by_differences() && conjugate_ ? 5 : 20) + steps_ / 4;
  }

  void serialize(Archive& archive) {
    archive.number("stopping.start_norm", start_norm_);
    archive.number("stopping.steps", steps_);
    archive.number("stopping.newer.least", newer_.least);
    archive.number("stopping.newer.most", newer_.most);
    archive.number("stopping.older.least", older_.least);
    archive.number("stopping.older.most", older_.most);
    archive.number("stopping.passing_path", passing_path_);
    archive.number("stopping.window_left", window_left_);
    archive.number("stopping.passes", passes_);
    archive.number("stopping.passing_gradient", passing_gradient_);
    archive.number("stopping.gain_left", gain_left_);
    archive.number("stopping.gain_made_at", gain_made_at_);
    archive.number("stopping.deferred_until", deferred_until_);
    archive.number("stopping.idle_steps", idle_steps_);
    archive.number("stopping.value_mark", value_mark_);
    archive.number("stopping.gradient_mark", gradient_mark_);
  }

 private:
  // The gradient over the smallest recent curvature: roughly a bound on the distance left.
  double remaining() const {
    const double curvature = std::min(newer_.least, older_.least);
    return curvature < kInfinity ? here_.gradient_norm / curvature : kInfinity;
  }

  // A length of this size relative to x.
  double negligible(double relative) const {
    // A minimum at zero has no size of its own, so there x must all but vanish beside the start.
    const double vanished = relative * std::sqrt(relative) * start_norm_;
    return here_.x_norm <= vanished ? vanished : relative * here_.x_norm;
  }

  bool by_differences() const { return here_.objective.gradient_source() != Gradient::given; }

  // Whether the gradient is no more than the rounding of x makes it.
  bool at_rounding() const {
    const double largest = std::max(newer_.most, older_.most);
    return here_.gradient_norm <= largest * negligible(32 * here_.space.epsilon());
  }

  // So far from the start, rounding can hide the slope of a function with no minimum.
  bool remote() const { return here_.x_norm * here_.space.epsilon() > std::max(start_norm_, 1.0); }

  // CG meets λmin only some steps after it has removed the other components.
  Index confirmations() const { return 2 + std::min<Index>(here_.space.size(), 6); }

  void record_progress(double move) {
    const bool lower = here_.value < value_mark_ - here_.noise.at(here_.value);
    const bool flatter = here_.gradient_norm < gradient_mark_ / 2;
    if (lower) value_mark_ = here_.value;
    if (lower || flatter) gradient_mark_ = here_.gradient_norm;
    // Differences know no more than the values do, however far they lead.
    const double size = std::max(here_.x_norm, 1e-3 * start_norm_);
    const bool tiny = (by_differences() && conjugate_) || move <= std::sqrt(here_.epsilon()) * size;
    idle_steps_ = tiny && !lower && !flatter ? idle_steps_ + 1 : 0;
  }

  void record_curvature(double curvature) {
    // Idle steps meet only the stiffest curvature, so they do not make the others be forgotten.
    if (progressed() && --window_left_ < 0) {
      older_ = std::exchange(newer_, {});
      window_left_ = std::max<Index>(10, steps_ / 8);
    }
    if (curvature > 0)
      newer_ = {std::min(newer_.least, curvature), std::max(newer_.most, curvature)};
  }

  void record_pass(const Step& step) {
    // Where x has a large offset, f may be far from quadratic within the tolerance.
    const double allowed = tolerance(false).absolute;
    const bool smooth = step.parabola || allowed >= here_.x_norm || remaining() <= allowed / 1000;
    const bool within = step.curvature > 0 && remaining() <= allowed && smooth;
    // Reset the pass count whenever ‖g‖∞ falls tenfold: a component along λmin may lie below.
    const bool falling_fast = here_.gradient_norm < passing_gradient_ / 10 && !at_rounding();
    passing_path_ += step.move;
    if (!within || falling_fast || (!conjugate_ && passing_path_ > allowed)) {
      passes_ = 0;
      passing_gradient_ = here_.gradient_norm;
      passing_path_ = 0;
    }
    passes_ += within;
    // Without conjugacy no step measures λmin, but ‖g‖∞ stops falling at that component.
    if (!conjugate_ && passes_ == confirmations()) passing_gradient_ = here_.gradient_norm;
  }

  const Iterate& here_;
  bool conjugate_;
  double start_norm_;
  Index steps_ = 0;

  // Curvatures over the present window of steps, and the window before.
  struct Range {
    double least = kInfinity;
    double most = 0;
  } newer_, older_;
  Index window_left_ = 0;

  // Steps in a row that ended within tolerance, the gradient before them, and their total length.
  Index passes_ = 0;
  double passing_gradient_ = kInfinity;
  double passing_path_ = 0;
  double gain_left_ = kInfinity;
  double gain_made_at_ = kInfinity;  // the value when that was estimated
  double deferred_until_ = kInfinity;

  // Steps in a row that were tiny and beat neither of these marks.
  Index idle_steps_ = 0;
  double value_mark_ = kInfinity;
  double gradient_mark_ = kInfinity;
};

}  // namespace conjgrad
