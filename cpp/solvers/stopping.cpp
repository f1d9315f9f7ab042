#include "solvers/stopping.hpp"

#include <utility>

namespace conjgrad {

Stopping::Stopping(const Iterate& here, std::optional<double> gtol)
    : gtol(gtol),
      tolerance(Tolerance::for_precision(here.space.epsilon())),
      here_(here),
      start_norm_(here.x_norm) {}

void Stopping::record(double curvature, double move) {
  if (++steps_ > window_end_) {
    older_curvature_ = std::exchange(newer_curvature_, kInfinity);
    window_end_ = steps_ + std::max<Index>(5, steps_ / 8);
  }
  if (curvature > 0) newer_curvature_ = std::min(newer_curvature_, curvature);
  passes_ = curvature > 0 && remaining() <= negligible(tolerance.tight) ? passes_ + 1 : 0;

  const bool lower = here_.value < value_mark_ - here_.noise.at(here_.value);
  const bool flatter = here_.gradient_norm < gradient_mark_ / 2;
  if (lower) value_mark_ = here_.value;
  if (lower || flatter) gradient_mark_ = here_.gradient_norm;
  const bool tiny = move <= std::sqrt(here_.space.epsilon()) * here_.x_norm;
  idle_steps_ = tiny && !lower && !flatter ? idle_steps_ + 1 : 0;
}

bool Stopping::promising() const {
  if (gtol) return here_.gradient_norm <= *gtol;
  if (here_.gradient_norm == 0) return true;
  // The floor of a narrow valley shows its curvature only some steps after the walls are done.
  const Index confirmations = 1 + std::min<Index>(here_.space.size(), 5);
  return passes_ >= confirmations && here_.gradient_norm < deferred_until_;
}

double Stopping::remaining() const {
  const double curvature = std::min(newer_curvature_, older_curvature_);
  return curvature < kInfinity ? here_.gradient_norm / curvature : kInfinity;
}

double Stopping::negligible(double relative) const {
  // A minimum at zero has no size of its own, so there x must all but vanish beside the start.
  const double vanished = relative * std::sqrt(relative) * start_norm_;
  return here_.x_norm <= vanished ? vanished : relative * here_.x_norm;
}

void Stopping::exchange(Archive& archive) {
  archive.number("stopping.start_norm", start_norm_);
  archive.number("stopping.steps", steps_);
  archive.number("stopping.newer_curvature", newer_curvature_);
  archive.number("stopping.older_curvature", older_curvature_);
  archive.number("stopping.window_end", window_end_);
  archive.number("stopping.passes", passes_);
  archive.number("stopping.deferred_until", deferred_until_);
  archive.number("stopping.idle_steps", idle_steps_);
  archive.number("stopping.value_mark", value_mark_);
  archive.number("stopping.gradient_mark", gradient_mark_);
}

}  // namespace conjgrad
