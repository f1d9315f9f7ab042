// What line-search descent and rate descent share: deciding when to stop, and with what status.
#pragma once

#include "driver/run.hpp"
#include "problem/iterate.hpp"
#include "verify/probe.hpp"
#include "verify/stopping.hpp"

namespace conjgrad {

struct DescentOptions {
  std::optional<double> gtol = {};
  double max_move = kInfinity;  // of any coordinate, in one step
  Preconditioner preconditioner = {};
  bool end_evaluated = false;  // spares a short run the evaluation of an interpolated last point
};

// A stepper that moves an Iterate.
class Optimizer : public Stepper {
 public:
  // Settles on an evaluated point, the best one if the run failed, and returns the final status.
  virtual Status finish(Status status) = 0;
  virtual void serialize(Archive& archive) = 0;

  // The last step, as a multiple of the direction, and the old direction's weight in that one.
  double last_step = 0;
  double last_beta = 0;
};

class Descent : public Optimizer {
 public:
  std::optional<Status> check() final;
  Status finish(Status status) final;
  void serialize(Archive& archive) override;

 protected:
  Descent(Iterate& here, DescentOptions options, bool conjugate)
      : here_(here), options_(std::move(options)), stopping_(here, options_.gtol, conjugate) {}

  // Forgets what earlier steps taught. Returns false if there was nothing to forget.
  virtual bool restart() = 0;
  // Gives up two vectors to the probe.
  virtual Workspace workspace() = 0;
  // Offers the workspace's direction for the next step. Returns whether it will be taken.
  virtual bool follow(const DirectionStats&) { return false; }

  // A step ends in one of these two, and returns what they return.
  bool succeed(const DirectionStats& stats, double step, const StepProducts& moved,
               double gain_left = kInfinity);
  bool fail(Status failure);
  // Why even the steepest direction does not go down.
  Status uphill(const DirectionStats& stats) const;

  Iterate& here_;
  const DescentOptions options_;

 private:
  // What has been tried since the last progress.
  enum class Recovery { none, restart, escape };

  bool forward_difference() const {
    return here_.objective.gradient_source() == Gradient::forward_differences;
  }
  std::optional<Status> make_exact();
  std::optional<Status> examine(std::optional<Status> failure);
  bool may_succeed(Probe::Finding finding, std::optional<Status> failure) const;
  std::optional<Status> escape(const Probe& found, std::optional<Status> failure);

  Stopping stopping_;
  std::optional<Status> pending_failure_;
  Recovery recovery_ = Recovery::none;
};

}  // namespace conjgrad
