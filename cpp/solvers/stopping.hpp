// Whether a minimisation looks finished, or stuck, from the scalars of its steps.
#pragma once

#include <optional>

#include "solvers/iterate.hpp"

namespace conjgrad {

// The error in x, relative to x, that the default test allows.
struct Tolerance {
  double tight;
  double loose;  // once rounding has ended all progress

  static Tolerance for_precision(double epsilon) {
    return epsilon < 1e-10 ? Tolerance{1e-8, 1e-5} : Tolerance{1e-5, 1e-3};
  }
};

class Stopping {
 public:
  // With no gtol, the default test applies.
  Stopping(const Iterate& here, std::optional<double> gtol);

  const std::optional<double> gtol;
  const Tolerance tolerance;

  // After each step, with the curvature along it and its largest move.
  void record(double curvature, double move);

  // Whether x passes gtol, or is worth the default test's probe.
  bool promising() const;
  // Whether forward differences have done what they can.
  bool close() const { return remaining() <= negligible(1e-4); }
  // After a failed probe: the next must wait for a smaller gradient.
  void defer() { deferred_until_ = here_.gradient_norm / 2; }

  bool progressed() const { return idle_steps_ == 0; }
  bool stalled() const { return idle_steps_ > 20 + steps_ / 4; }

  // The largest move that does not matter, at this relative tolerance.
  double negligible(double relative) const;

  void exchange(Archive& archive);

 private:
  // The gradient over the smallest recent curvature: roughly a bound on the distance left.
  double remaining() const;

  const Iterate& here_;
  double start_norm_;
  Index steps_ = 0;

  // The smallest curvature of the present window of steps, and of the window before.
  double newer_curvature_ = kInfinity;
  double older_curvature_ = kInfinity;
  Index window_end_ = 0;
  Index passes_ = 0;  // steps in a row that ended within tolerance
  double deferred_until_ = kInfinity;

  // Steps in a row that were tiny and beat neither of these marks.
  Index idle_steps_ = 0;
  double value_mark_ = kInfinity;
  double gradient_mark_ = kInfinity;
};

}  // namespace conjgrad
