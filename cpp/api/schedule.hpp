// How long a run may go on, and which rows each of its steps takes.
#pragma once

#include "api/options.hpp"
#include "problem/row_order.hpp"

namespace conjgrad {

struct Schedule {
  // `epochs` is of the whole run. The other limits count from the steps and calls already made.
  Schedule(const Options& options, Index size, Index steps_made = 0, Index calls_made = 0) {
    std::optional<Index> epochs = options.epochs;
    if (options.batch_size > 0) {
      require(options.rows > 0,
              "batch_size needs rows to cut: pass data, or a network's objective");
      require(options.method && options.method->has_rate(),
              R"(batch_size needs a method with a rate: "gd" or "adam")");
      batches = {options.rows, std::min(options.batch_size, options.rows),
                 options.shuffle ? std::optional(options.seed) : std::nullopt};
      per_epoch = batches->per_epoch();
      if (!epochs && !options.maxiter) epochs = Options::kEpochs;
    }
    if (options.maxiter) planned = after(steps_made, *options.maxiter);
    if (epochs) {
      const Index steps = std::min(*epochs, Limits{}.iterations / per_epoch) * per_epoch;
      by_epochs = !planned || steps <= *planned;
      if (by_epochs) planned = steps;
      if (options.resumable) horizon = steps;
    }
    limits = {planned.value_or(after(steps_made, Options::default_maxiter(size))),
              after(calls_made, options.maxfev), options.maxtime};
  }

  // A budget counts only steps, and does not know which limit set their number.
  Status name(Status status) const {
    return status == Status::max_iterations && by_epochs ? Status::max_epochs : status;
  }

  std::optional<BatchOptions> batches;
  Index per_epoch = 1;
  std::optional<Index> planned;  // the limit on steps that the caller set
  bool by_epochs = false;
  Limits limits;
  Index horizon = 0;  // as in RateOptions

 private:
  static Index after(Index made, Index more) {
    return made + std::min(more, Limits{}.iterations - made);
  }
};

}  // namespace conjgrad
