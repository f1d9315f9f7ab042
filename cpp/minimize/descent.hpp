// What line-search descent and rate descent share: a convergence test nominates a point, the
// verifier judges it, and the run goes on from any better point, a counted number of times.
#pragma once

#include "driver/run.hpp"
#include "verify/convergence.hpp"
#include "verify/verifier.hpp"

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
  // What more it takes to go on from any ending, such as one within a step or an epoch.
  virtual void serialize_position(Archive& /*state*/, Archive& /*exact*/) {}
  // After both have been restored.
  virtual void resume() {}

  Vector runaway;  // with Status::no_minimum, the direction toward the infimum
};

class Descent : public Optimizer {
 public:
  std::optional<Status> check() final {
    if (verdict_) return std::exchange(verdict_, std::nullopt);
    if (!failure_ && !promising()) return std::nullopt;

    // No verdict may rest on an interpolated gradient, or on forward differences.
    const bool forward = here_.objective.forward(), inexact = forward || !here_.evaluated;
    if (inexact) {
      // Central differences cost twice as much, and there must be room to retreat.
      if (const auto limit = here_.refusal(forward ? 3 : 1)) return limit;
      restarted_ &= !forward;
      here_.objective.refine();
      here_.evaluate();
      refresh();
    }
    if (options_.rule && promising()) return options_.rule(here_);
    if (failure_ && !std::exchange(restarted_, true) && (restart() || inexact)) failure_.reset();
    return std::nullopt;
  }

  // The verifier's moves count as one step.
  bool step() final { return failure_ || promising() ? judge() : descend(); }

  Status finish(Status status) final {
    here_.settle();
    if (options_.rule && promising() && !here_.objective.forward() && status != Status::stopped)
      return *options_.rule(here_);
    const bool long_run = status == Status::max_iterations && here_.budget.iterations >= 100;
    if (long_run && here_.far_above_start()) status = Status::diverged;
    const bool affordable = here_.budget.values_left() >= here_.objective.cost();
    if (status != Status::converged && here_.worse_than_best() && affordable) here_.retreat();
    return status;
  }

  void serialize(Archive& state, Archive& exact) override {
    here_.serialize(state, exact);
    convergence_.serialize(exact);
    // A verdict is not kept, since the verifier gives it again.
    Status failure = failure_.value_or(Status::converged);
    exact.scalars("recovery", restarted_, recoveries_, failure);
    failure_ = failure == Status::converged ? std::nullopt : std::optional(failure);
  }

  void resume() final {
    if (here_.resume()) refresh();
  }

 protected:
  Descent(Iterate& here, DescentOptions options, bool conjugate)
      : here_(here), options_(std::move(options)), convergence_(here, conjugate) {}

  // One step of the method, which ends in `succeed` or `fail`.
  virtual bool descend() = 0;
  // Discards the memory of earlier steps. Returns false if there was nothing to forget.
  virtual bool restart() = 0;
  // Called when the gradient at this point has been replaced.
  virtual void refresh() {}
  // Gives up two vectors to the verifier.
  virtual Workspace workspace() = 0;
  virtual VectorFunction inverse_hessian() { return {}; }

  bool succeed(const DirectionStats& stats, double step, const StepProducts& moved) {
    convergence_.record(moved.dy / step / stats.square, step * stats.norm_inf);
    restarted_ &= convergence_.idle();
    if (convergence_.stalled()) failure_ = Status::precision_limit;
    if (here_.x_norm > here_.horizon())
      verdict_ = here_.far_above_start() ? Status::diverged : Status::unbounded;
    return true;
  }

  bool fail(Status failure) {
    using enum Status;
    // Differences do disagree with the values, once they are all error.
    if (failure == gradient_mismatch && !here_.objective.exact()) failure = precision_limit;
    const bool curable = failure == precision_limit || failure == gradient_mismatch;
    (curable || failure == not_finite ? failure_ : verdict_) = failure;
    return false;
  }

  // Why even the steepest direction does not go down.
  Status uphill(const DirectionStats& stats) const {
    const bool turned = options_.preconditioner && here_.gradient_norm > 0 &&
                        !(stats.slope == 0 && stats.norm_inf > 0);
    return turned ? Status::indefinite_preconditioner : Status::precision_limit;
  }

  Iterate& here_;
  const DescentOptions options_;

 private:
  // Each may be one step of Newton's method, from far away. One that only diagnoses counts as ten.
  static constexpr int kRecoveries = 100;

  // Complete where that costs a few hundred gradients, or no more than the run so far. Its O(n³)
  // arithmetic sets the last limit.
  Depth depth() const {
    const bool small =
        here_.space.size() <= std::clamp<Index>(here_.budget.gradients / 2, 150, 1000);
    return options_.rule ? Depth::diagnosis : small ? Depth::complete : Depth::partial;
  }
  bool promising() const {
    return options_.rule ? options_.rule(here_).has_value()
                         : convergence_.nominates(depth() == Depth::complete);
  }

  bool judge() {
    const auto failure = std::exchange(failure_, std::nullopt);
    const Status doubt = failure.value_or(Status::precision_limit);
    const bool complete = depth() == Depth::complete, mismatch = doubt == Status::gradient_mismatch;
    // Unless the verifier is complete, a failed run's own steps must vouch for the point.
    const bool vouched = complete || !failure || (!mismatch && convergence_.plausible());
    Verifier verifier{{here_, workspace(), options_.max_move}, depth(), inverse_hessian()};
    verdict_ = verifier.verify();
    if (verdict_ == kMinimum && (options_.rule || !vouched)) verdict_ = kInconclusive;
    if (verdict_ == kBetterPoint || verdict_ == kInconclusive) {
      const bool hopeless = verdict_ ? failure.has_value() : mismatch && recoveries_ > 0;
      recoveries_ += verdict_ || options_.rule ? 10 : 1;
      verdict_ = hopeless || recoveries_ > kRecoveries ? Verdict(doubt) : std::nullopt;
      convergence_.restart();
    }
    runaway = verifier.runaway;
    if (!verifier.moved) return false;
    restart();
    last_step = 1, last_weight = 0;
    return true;
  }

  Convergence convergence_;
  std::optional<Status> failure_, verdict_;
  bool restarted_ = false;  // since the last progress
  int recoveries_ = 0;
};

}  // namespace conjgrad
