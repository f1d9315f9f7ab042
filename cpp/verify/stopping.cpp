#include "verify/stopping.hpp"

#include <utility>

#include "driver/tolerances.hpp"

namespace conjgrad {

Stopping::Stopping(const Iterate& here, std::optional<double> gtol, bool conjugate)
    : gtol(gtol), here_(here), conjugate_(conjugate), start_norm_(here.x_norm) {}

Negligible Stopping::tolerance(bool stuck) const {
  const Tolerances allowed = tolerances(stuck ? here_.epsilon() : here_.space.epsilon());
  const double relative = stuck ? allowed.stuck : allowed.tight, absolute = negligible(relative);
  // One large coordinate must not excuse the others, unless all have vanished.
  return {absolute, absolute >= here_.x_norm ? kInfinity : 100 * relative};
}

void Stopping::record(const Step& step) {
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

bool Stopping::stalled() const {
  return idle_steps_ > (by_differences() && conjugate_ ? 5 : 20) + steps_ / 4;
}

void Stopping::record_progress(double move) {
  const bool lower = here_.value < value_mark_ - here_.noise.at(here_.value);
  const bool flatter = here_.gradient_norm < gradient_mark_ / 2;
  if (lower) value_mark_ = here_.value;
  if (lower || flatter) gradient_mark_ = here_.gradient_norm;
  // Differences know no more than the values do, however far they lead.
  const double size = std::max(here_.x_norm, 1e-3 * start_norm_);
  const bool tiny = (by_differences() && conjugate_) || move <= std::sqrt(here_.epsilon()) * size;
  idle_steps_ = tiny && !lower && !flatter ? idle_steps_ + 1 : 0;
}

void Stopping::record_curvature(double curvature) {
  // Idle steps meet only the stiffest curvature, so they do not make the others be forgotten.
  if (progressed() && --window_left_ < 0) {
    older_ = std::exchange(newer_, {});
    window_left_ = std::max<Index>(10, steps_ / 8);
  }
  if (curvature > 0) newer_ = {std::min(newer_.least, curvature), std::max(newer_.most, curvature)};
}

void Stopping::record_pass(const Step& step) {
  // Where x has a large offset, a whole landscape may fit within the tolerance. It is no parabola.
  const double allowed = tolerance(false).absolute;
  const bool smooth = step.parabola || allowed >= here_.x_norm || remaining() <= allowed / 1000;
  const bool within = step.curvature > 0 && remaining() <= allowed && smooth;
  // While digits come cheaply, take them: beneath may lie a valley whose slope is still hidden.
  const bool falling_fast = here_.gradient_norm < passing_gradient_ / 10 && !at_rounding();
  passing_path_ += step.move;
  if (!within || falling_fast || (!conjugate_ && passing_path_ > allowed)) {
    passes_ = 0;
    passing_gradient_ = here_.gradient_norm;
    passing_path_ = 0;
  }
  passes_ += within;
  // Without conjugacy the valley never shows it, but the gradient stops falling there.
  if (!conjugate_ && passes_ == confirmations()) passing_gradient_ = here_.gradient_norm;
}

bool Stopping::promising() const {
  if (gtol) return here_.gradient_norm <= *gtol;
  if (here_.gradient_norm == 0) return true;
  // The gradient may have been evaluated for real since the last step was recorded.
  if (here_.gradient_norm >= deferred_until_ || remaining() > tolerance(false).absolute) {
    return false;
  }
  // Steps on nothing but rounding could wander far along a valley of minima.
  return confirmed() || (conjugate_ && passes_ > 0 && at_rounding());
}

bool Stopping::confirmed() const {
  if (here_.gradient_norm == 0) return true;
  return passes_ >= confirmations() && (conjugate_ || here_.gradient_norm < passing_gradient_ / 2);
}

// The floor of a narrow valley shows its curvature only some steps after the walls are done.
Index Stopping::confirmations() const { return 2 + std::min<Index>(here_.space.size(), 6); }

bool Stopping::plausible() const {
  const double distance = remaining();
  if (remote()) return false;
  if (distance == kInfinity) return true;
  if (!conjugate_ && !by_differences()) return at_rounding();
  if (distance <= negligible(tolerances(here_.epsilon()).plausible)) return true;
  // A flat valley of minima has no distance to speak of; there the value must be as low as can be.
  const bool no_gain =
      std::fmin(distance * here_.gradient_norm, gain_left_) <= here_.noise.at(here_.value);
  const double vanished = std::pow(here_.space.epsilon(), 1.5) * std::abs(here_.start_value());
  return no_gain || std::abs(here_.value) <= vanished;
}

// So far from the start, rounding can hide the slope of a function with no minimum.
bool Stopping::remote() const {
  return here_.x_norm * here_.space.epsilon() > std::max(start_norm_, 1.0);
}

bool Stopping::trustworthy() const {
  return here_.objective.resolved() && !(by_differences() && remote());
}

double Stopping::remaining() const {
  const double curvature = std::min(newer_.least, older_.least);
  return curvature < kInfinity ? here_.gradient_norm / curvature : kInfinity;
}

bool Stopping::at_rounding() const {
  const double largest = std::max(newer_.most, older_.most);
  return here_.gradient_norm <= largest * negligible(32 * here_.space.epsilon());
}

double Stopping::negligible(double relative) const {
  // A minimum at zero has no size of its own, so there x must all but vanish beside the start.
  const double vanished = relative * std::sqrt(relative) * start_norm_;
  return here_.x_norm <= vanished ? vanished : relative * here_.x_norm;
}

void Stopping::serialize(Archive& archive) {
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

}  // namespace conjgrad
