// What line-search descent and rate descent share: deciding when to stop, and with what status.
#pragma once

#include "driver/run.hpp"
#include "matrix/operator.hpp"
#include "problem/iterate.hpp"
#include "verify/probe.hpp"
#include "verify/stopping.hpp"

namespace conjgrad {

struct DescentOptions {
  StoppingRule rule = {};
  double max_move = kInfinity;         // of any coordinate, in one step
  VectorFunction preconditioner = {};  // M⁻¹
  bool end_evaluated = false;  // spares a short run the evaluation of an interpolated last point
};

// A stepper that moves an Iterate.
class Optimizer : public Stepper {
 public:
  // Settles on an evaluated point, the best one if the run failed, and returns the final status.
  virtual Status finish(Status status) = 0;
  virtual void serialize(Archive& state, Archive& exact) = 0;
};

class Descent : public Optimizer {
 public:
  std::optional<Status> check() final {
    const std::optional<Status> failure = std::exchange(pending_failure_, std::nullopt);
    if (failure && !curable(*failure)) return failure;
    if (!failure && !stopping_.promising() && !(forward_difference() && stopping_.close()))
      return std::nullopt;

    // No verdict may rest on an interpolated gradient, or on forward differences.
    const bool inexact = !here_.evaluated || forward_difference();
    if (inexact) {
      if (forward_difference()) recovery_ = Recovery::none;
      if (const auto limit = make_exact()) return limit;
    }
    if (stopping_.rule && stopping_.promising()) return stopping_.rule(here_);
    if (!failure) return stopping_.promising() ? examine(failure) : std::nullopt;

    if (recovery_ == Recovery::none) {
      recovery_ = Recovery::restart;
      if (restart() || inexact) return std::nullopt;
    }
    return examine(failure);
  }

  Status finish(Status status) final {
    here_.settle();
    if (stopping_.rule && stopping_.promising() && !forward_difference() &&
        status != Status::stopped) {
      return *stopping_.rule(here_);
    }
    const bool long_run = status == Status::max_iterations && here_.budget.iterations >= 100;
    if (long_run && here_.far_above_start()) status = Status::diverged;
    if (status != Status::converged && here_.worse_than_best() &&
        here_.budget.values_left() >= here_.objective.cost()) {
      here_.retreat();
    }
    return status;
  }

  void serialize(Archive& state, Archive& exact) override {
    here_.serialize(state, exact);
    stopping_.serialize(exact);
    exact.number("recovery", recovery_);
    Status failure = pending_failure_.value_or(Status::converged);
    exact.number("pending_failure", failure);
    pending_failure_ = failure == Status::converged ? std::nullopt : std::optional(failure);
  }

 protected:
  Descent(Iterate& here, DescentOptions options, bool conjugate)
      : here_(here), options_(std::move(options)), stopping_(here, options_.rule, conjugate) {}

  // Discards the memory of earlier steps. Returns false if there was nothing to forget.
  virtual bool restart() = 0;
  // Gives up two vectors to the probe.
  virtual Workspace workspace() = 0;
  // Offers the workspace's direction for the next step. Returns whether it will be taken.
  virtual bool follow(const DirectionStats&) { return false; }

  // A step ends in one of these two, and returns what they return.
  bool succeed(const DirectionStats& stats, double step, const StepProducts& moved,
               double gain_left = kInfinity) {
    const Sample before{0, here_.previous_value(), stats.slope}, after{step, here_.value, moved.dg};
    const double allowed = 0.01 * std::abs(step * stats.slope) + here_.noise.at(here_.value);
    const bool parabola = !here_.evaluated || std::abs(trapezoid_error(before, after)) <= allowed;
    stopping_.record({moved.dy / step / stats.square, step * stats.norm_inf, parabola, gain_left});
    if (stopping_.progressed()) recovery_ = Recovery::none;
    if (stopping_.stalled()) pending_failure_ = Status::precision_limit;
    if (here_.x_norm > here_.horizon() && !pending_failure_) {
      pending_failure_ = here_.far_above_start() ? Status::diverged : Status::unbounded;
    }
    return true;
  }

  bool fail(Status failure) {
    pending_failure_ = failure;
    return false;
  }

  // Why even the steepest direction does not go down.
  Status uphill(const DirectionStats& stats) const {
    return options_.preconditioner && !(stats.slope == 0 && stats.norm_inf > 0)
               ? Status::indefinite_preconditioner
               : Status::precision_limit;
  }

  Iterate& here_;
  const DescentOptions options_;

 private:
  // What has been tried since the last progress.
  enum class Recovery { none, restart, escape };

  // Failures that a real gradient or another direction may cure.
  static bool curable(Status failure) {
    return failure == Status::precision_limit || failure == Status::gradient_mismatch ||
           failure == Status::not_finite;
  }

  bool forward_difference() const {
    return here_.objective.gradient_source() == Gradient::forward_differences;
  }

  std::optional<Status> make_exact() {
    // Central differences cost twice as much, and there must be room to retreat.
    if (const auto limit = here_.refusal(forward_difference() ? 3 : 1)) return limit;
    here_.objective.refine();
    here_.evaluate();
    return std::nullopt;
  }

  std::optional<Status> examine(std::optional<Status> failure) {
    // Differences do disagree with the values, once they are all error.
    if (failure == Status::gradient_mismatch &&
        here_.objective.gradient_source() != Gradient::given) {
      failure = Status::precision_limit;
    }
    if (const auto limit = here_.refusal(kProbeEvaluations + (here_.box ? 1 : 0))) return limit;
    const bool trustworthy = stopping_.trustworthy();
    const Negligible negligible = stopping_.tolerance(failure.has_value());
    const Workspace work = workspace();
    const Probe found = probe(here_, work, negligible, options_.max_move);
    stopping_.defer();

    if (found.finding == Probe::Finding::mismatch) return Status::gradient_mismatch;
    if (!may_succeed(found.finding, failure)) return escape(found, failure);
    if (!trustworthy) return Status::precision_limit;
    if (!failure && stopping_.confirmed()) return Status::converged;
    if (failure && (failure == Status::gradient_mismatch || !stopping_.plausible())) {
      return escape(found, failure);
    }

    // Rounding has ended this run before its steps could show every curvature.
    if (const auto limit = here_.refusal(newton_evaluations(here_.space.size()))) return limit;
    const bool lower = lower_by_newton(here_, work, negligible.absolute, options_.max_move);
    return lower ? escape({Probe::Finding::saddle}, failure) : Status::converged;
  }

  // Whether the probe has passed the default test.
  bool may_succeed(Probe::Finding finding, std::optional<Status> failure) const {
    if (stopping_.rule) return false;
    // What is merely flat may be a plateau, unless the steps agree or can go no further.
    return finding == Probe::Finding::minimum ||
           (finding == Probe::Finding::flat && (failure || stopping_.confirmed()));
  }

  // Goes the way that the probe has shown. A run that has failed gets one such try.
  std::optional<Status> escape(const Probe& found, std::optional<Status> failure) {
    if (failure && std::exchange(recovery_, Recovery::escape) == Recovery::escape) return failure;
    if (found.finding == Probe::Finding::saddle) {
      here_.retreat();
      restart();
      return std::nullopt;
    }
    return found.stats.slope < 0 && follow(found.stats) ? std::nullopt : failure;
  }

  Stopping stopping_;
  std::optional<Status> pending_failure_;
  Recovery recovery_ = Recovery::none;
};

// Starts `here`, moves it to the nearest minimum along ±direction, and returns that step. Unless
// the objective gives its gradient, only values are used and here.gradient is left undefined.
std::pair<Status, double> line_minimize(Iterate& here, const Vector& direction);

}  // namespace conjgrad
