// What line-search descent and rate descent share: a convergence test nominates a point, the
// verifier judges it, and the run goes on from any better point, a counted number of times.
#pragma once

#include "driver/run.hpp"
#include "matrix/operator.hpp"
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
    using enum Status;
    nominated_ = false;
    if (verdict_) return std::exchange(verdict_, std::nullopt);
    const bool curable =
        failure_ == precision_limit || failure_ == gradient_mismatch || failure_ == not_finite;
    if (failure_ && !curable) return std::exchange(failure_, std::nullopt);
    const bool slow = convergence_.slow() && depth() == Depth::complete;
    if (!failure_ && !slow && !promising() && !(forward_difference() && convergence_.close()))
      return std::nullopt;

    // No verdict may rest on an interpolated gradient, or on forward differences.
    const bool inexact = !here_.evaluated || forward_difference();
    if (inexact) {
      restarted_ &= !forward_difference();
      // Central differences cost twice as much, and there must be room to retreat.
      if (const auto limit = here_.refusal(forward_difference() ? 3 : 1)) return limit;
      here_.objective.refine();
      here_.evaluate();
      refresh();
    }
    if (options_.rule && promising()) return options_.rule(here_);
    if (failure_ && !std::exchange(restarted_, true) && (restart() || inexact)) failure_.reset();
    nominated_ = failure_ || slow || promising();
    return std::nullopt;
  }

  // The verifier's moves count as one step.
  bool step() final { return nominated_ ? judge() : descend(); }

  Status finish(Status status) final {
    here_.settle();
    if (options_.rule && promising() && !forward_difference() && status != Status::stopped) {
      return *options_.rule(here_);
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
    convergence_.serialize(exact);
    exact.number("restarted", restarted_);
    exact.number("recoveries", recoveries_);
    // A verdict is not kept, since the verifier gives it again.
    Status failure = failure_.value_or(Status::converged);
    exact.number("pending_failure", failure);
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
    restarted_ &= !convergence_.progressed();
    if (convergence_.stalled()) failure_ = Status::precision_limit;
    if (here_.x_norm > here_.horizon())
      failure_ = here_.far_above_start() ? Status::diverged : Status::unbounded;
    return true;
  }

  bool fail(Status failure) {
    failure_ = failure;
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
  // Each may be one step of Newton's method, from far away. Under a rule they only diagnose.
  static constexpr int kRecoveries = 100, kRecoveriesUnderRule = 10;

  bool forward_difference() const {
    return here_.objective.gradient_source() == Gradient::forward_differences;
  }
  Depth depth() const { return options_.rule ? Depth::diagnosis : affordable_depth(here_); }
  bool promising() const {
    return options_.rule ? options_.rule(here_).has_value()
                         : convergence_.nominates(depth() == Depth::complete);
  }

  bool judge() {
    const Depth depth = this->depth();
    const bool differences = here_.objective.gradient_source() != Gradient::given;
    const auto failure = std::exchange(failure_, std::nullopt);
    // Differences do disagree with the values, once they are all error.
    const Status doubt = failure && !(differences && failure == Status::gradient_mismatch)
                             ? *failure
                             : Status::precision_limit;
    // So far from the start, rounding can hide the slope of a function with no minimum.
    const bool remote = here_.x_norm * here_.space.epsilon() > std::max(here_.start_size(), 1.0);
    const bool inferred = depth != Depth::complete && failure;
    const bool credible =
        !options_.rule && here_.objective.resolved() && !(remote && (differences || inferred)) &&
        !(inferred && (doubt == Status::gradient_mismatch || !convergence_.plausible()));

    // A run that is only slow wants the verifier's Newton steps, not its verdict.
    const bool slow = !failure && !promising();
    Neighbourhood around(here_, workspace(), options_.max_move);
    around.inverse_hessian = inverse_hessian();
    try {
      const Finding finding = verify(around, depth);
      switch (slow ? Finding::better_point : finding) {
        case Finding::minimum:
          verdict_ = credible && !(differences && around.noisy) ? Status::converged : doubt;
          break;
        case Finding::gradient_mismatch: verdict_ = Status::gradient_mismatch; break;
        case Finding::no_minimum: verdict_ = Status::no_minimum; break;
        case Finding::inconclusive:
          if (failure) verdict_ = doubt;
          convergence_.defer();
          break;
        case Finding::better_point:
          if (doubt == Status::gradient_mismatch && recoveries_ > 0) verdict_ = doubt;
          if (!slow && ++recoveries_ > (options_.rule ? kRecoveriesUnderRule : kRecoveries))
            verdict_ = doubt;
          convergence_.restart();
      }
    } catch (const Neighbourhood::OutOfBudget& limit) {
      verdict_ = limit.status;
    }
    runaway = around.runaway;
    if (!around.moved) return false;
    restart();
    last_step = 1, last_weight = 0;
    return true;
  }

  Convergence convergence_;
  std::optional<Status> failure_, verdict_;
  bool nominated_ = false;
  bool restarted_ = false;  // since the last progress
  int recoveries_ = 0;
};

// Starts `here`, moves it to the nearest minimum along ±direction, and returns that step. Unless
// the objective gives its gradient, only values are used and here.gradient is left undefined.
std::pair<Status, double> line_minimize(Iterate& here, const Vector& direction);

}  // namespace conjgrad
