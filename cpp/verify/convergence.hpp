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
    ++steps_;
    const double noise = here_.noise.at(here_.value), norm = here_.gradient_norm;
    const bool lower = here_.value < value_mark_ - noise, flatter = norm < gradient_mark_ / 2;
    if (lower) value_mark_ = here_.value;
    if (lower || flatter) gradient_mark_ = norm;
    const double size = std::max(here_.x_norm, 1e-3 * here_.start_size());
    const bool tiny = by_values() || move <= std::sqrt(here_.epsilon()) * size;
    idle_steps_ = tiny && !lower && !flatter ? idle_steps_ + 1 : 0;

    // Idle steps meet only λmax, so they do not make the others be forgotten.
    if (progressed() && --window_left_ < 0) {
      older_ = std::exchange(newer_, {});
      window_left_ = std::max<Index>(10, steps_ / 8);
    }
    if (curvature > 0)
      newer_ = {std::min(newer_.least, curvature), std::max(newer_.most, curvature)};

    // Reset the pass count whenever ‖g‖∞ falls tenfold: a component along λmin may lie below.
    const bool within = curvature > 0 && negligible();
    if (!within || (conjugate_ && norm < passing_gradient_ / 10 && !at_rounding())) {
      passes_ = 0;
      passing_gradient_ = norm;
    }
    passes_ += within;
  }

  // A complete verifier finds λmin by itself, so the steps need not wait for it.
  bool nominates(bool complete) const {
    const double norm = here_.gradient_norm;
    if (norm == 0 || norm >= deferred_until_) return norm < deferred_until_;
    if (passes_ == 0 || !negligible()) return false;
    if (complete || (conjugate_ && at_rounding())) return true;
    // A large variable loosens the test on the distance for the others, but not this on the gain.
    if (distance() * norm > tolerances(here_.space.epsilon()).gain * here_.value_scale())
      return false;
    // Without conjugacy no step measures λmin, but ‖g‖∞ stops falling at that component.
    return passes_ >= kPasses && (conjugate_ || norm < passing_gradient_ / 10);
  }

  // Whether a run that can go no further may be at a minimum, for all that its steps have shown.
  bool plausible() const {
    if (distance() == kInfinity) return true;
    if (!conjugate_) return at_rounding();
    return distance() <= length(tolerances(here_.epsilon()).plausible) ||
           distance() * here_.gradient_norm <= here_.noise.at(here_.value);
  }

  // Whether forward differences have done what they can.
  bool close() const { return distance() <= length(1e-4); }
  // Whether CG could have solved a quadratic ten times over since the last verdict.
  bool slow() const { return conjugate_ && steps_ > 200 + 10 * here_.space.size(); }
  bool progressed() const { return idle_steps_ == 0; }
  bool stalled() const { return idle_steps_ > (by_values() ? 5 : 20) + steps_ / 4; }

  // After an inconclusive verdict, the next must wait for a smaller gradient.
  void defer() { deferred_until_ = here_.gradient_norm / 2; }
  // After a move to a better point.
  void restart() {
    steps_ = idle_steps_ = passes_ = 0;
    deferred_until_ = kInfinity;
  }

  void serialize(Archive& archive) {
    archive.number("stopping.steps", steps_);
    archive.number("stopping.newer.least", newer_.least);
    archive.number("stopping.newer.most", newer_.most);
    archive.number("stopping.older.least", older_.least);
    archive.number("stopping.older.most", older_.most);
    archive.number("stopping.window_left", window_left_);
    archive.number("stopping.passes", passes_);
    archive.number("stopping.passing_gradient", passing_gradient_);
    archive.number("stopping.deferred_until", deferred_until_);
    archive.number("stopping.idle_steps", idle_steps_);
    archive.number("stopping.value_mark", value_mark_);
    archive.number("stopping.gradient_mark", gradient_mark_);
  }

 private:
  // CG meets λmin some steps after the other components are gone.
  static constexpr Index kPasses = 8;

  bool negligible() const { return distance() <= length(tolerances(here_.space.epsilon()).tight); }
  // ‖g‖∞ / λmin
  double distance() const {
    const double least = std::min(newer_.least, older_.least);
    return least < kInfinity ? here_.gradient_norm / least : kInfinity;
  }
  // Relative to x. A minimum at zero has no size, so there x must all but vanish beside the start.
  double length(double relative) const {
    const double vanished = relative * std::sqrt(relative) * here_.start_size();
    return here_.x_norm <= vanished ? vanished : relative * here_.x_norm;
  }
  bool at_rounding() const {
    return here_.gradient_norm <=
           std::max(newer_.most, older_.most) * length(32 * here_.space.epsilon());
  }
  // Differences know no more than the values do, however far they lead.
  bool by_values() const {
    return conjugate_ && here_.objective.gradient_source() != Gradient::given;
  }

  const Iterate& here_;
  bool conjugate_;
  Index steps_ = 0;

  // Curvatures over the present window of steps, and the window before.
  struct Range {
    double least = kInfinity;
    double most = 0;
  } newer_, older_;
  Index window_left_ = 0;

  Index passes_ = 0;                     // steps in a row that ended within tolerance
  double passing_gradient_ = kInfinity;  // before them
  double deferred_until_ = kInfinity;

  // Steps in a row that were tiny and beat neither of these marks.
  Index idle_steps_ = 0;
  double value_mark_ = kInfinity, gradient_mark_ = kInfinity;
};

}  // namespace conjgrad
