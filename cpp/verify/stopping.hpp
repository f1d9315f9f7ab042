// Whether a minimisation looks finished, or stuck, from the scalars of its steps.
#pragma once

#include <optional>

#include "problem/iterate.hpp"
#include "verify/probe.hpp"

namespace conjgrad {

class Stopping {
 public:
  // With no gtol, the default test applies. Only `conjugate` directions find the flattest
  // curvature; steepest descent crosses a valley for ever, and meets that of the walls.
  Stopping(const Iterate& here, std::optional<double> gtol, bool conjugate);

  const std::optional<double> gtol;

  // The largest move that does not matter, to a run that is or is not stuck.
  Negligible tolerance(bool stuck) const;

  struct Step {
    double curvature;
    double move;       // the largest of any coordinate
    bool parabola;     // whether the values along it were one
    double gain_left;  // what the direction's own metric says that the value may yet fall by
  };
  void record(const Step& step);

  // Whether x passes gtol, or is worth the default test's probe.
  bool promising() const;
  // Whether enough steps have agreed that it is done.
  bool confirmed() const;
  // Whether a run that can go no further may be at a minimum, for all that its steps have shown.
  bool plausible() const;
  // Whether the gradient here is good enough to vouch for a minimum.
  bool trustworthy() const;
  // Whether forward differences have done what they can.
  bool close() const { return remaining() <= negligible(1e-4); }
  // After a failed probe: the next must wait for a smaller gradient.
  void defer() { deferred_until_ = here_.gradient_norm / 2; }

  bool progressed() const { return idle_steps_ == 0; }
  bool stalled() const;

  void serialize(Archive& archive);

 private:
  // The gradient over the smallest recent curvature: roughly a bound on the distance left.
  double remaining() const;
  // A length of this size relative to x.
  double negligible(double relative) const;
  bool by_differences() const { return here_.objective.gradient_source() != Gradient::given; }
  // Whether the gradient is no more than the rounding of x makes it.
  bool at_rounding() const;
  bool remote() const;
  Index confirmations() const;
  void record_progress(double move);
  void record_curvature(double curvature);
  void record_pass(const Step& step);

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
