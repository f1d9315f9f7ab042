// The one loop that drives every solver.
#pragma once

#include <functional>
#include <optional>

#include "driver/budget.hpp"

namespace conjgrad {

class Stepper {
 public:
  virtual ~Stepper() = default;
  // Why the run should end here, if it should.
  virtual std::optional<Status> check() = 0;
  // Returns false if it could not move; the next check then recovers, or ends the run.
  virtual bool step() = 0;

  // For the history: the last step's length, and the old direction's weight in it or its damping.
  double last_step = 0;
  double last_weight = 0;
};

// Called after each step. Returns false to stop the run.
using Observer = std::function<bool()>;

inline Status run(Stepper& stepper, Budget& budget, const Observer& observer = {}) try {
  for (;;) {
    if (const auto status = stepper.check()) return *status;
    if (budget.out_of_iterations()) return Status::max_iterations;
    if (const auto status = budget.refusal()) return *status;
    if (!stepper.step()) continue;
    ++budget.iterations;
    if (observer && !observer()) return Status::stopped;
  }
} catch (const Budget::OutOfTime&) {
  return Status::max_time;
}

}  // namespace conjgrad
