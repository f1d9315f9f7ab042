// Descent with a learning rate, each step on a batch of the rows.
//
// Values of different batches are never compared. Only a pass over all rows, at the start and the
// end, says whether the run did any good.
#pragma once

#include "minimize/descent.hpp"
#include "problem/row_order.hpp"
#include "stochastic/batch_rate.hpp"
#include "stochastic/updates.hpp"

namespace conjgrad {

class BatchDescent final : public Optimizer {
 public:
  BatchDescent(Iterate& here, DescentOptions options, RateOptions rate_options,
               BatchOptions batches);

  std::optional<Status> check() override;
  bool step() override;
  Status finish(Status status) override;
  void serialize(Archive& archive) override;

  // For a caller with its own schedule and stopping rule, which needs no pass over all rows: runs
  // an epoch at `factor` times the rate. Returns the mean of its batches' values; NaN if it failed.
  double run_epoch(double factor);

 private:
  void measure_all_rows();
  bool passes_gtol();
  bool exploded() const;
  bool recover();

  Iterate& here_;
  const DescentOptions options_;
  const RateOptions rate_options_;
  const BatchOptions batches_;
  RowOrder order_;
  Updates updates_;
  std::optional<BatchRate> automatic_;
  Vector start_, preconditioned_;
  Index whole_cost_ = 0;  // of a pass over all rows
  Index steps_ = 0;
  double factor_ = 1;
  double epoch_value_ = 0;
  double taken_ = 0;  // the multiple of the last update that x has moved by
  double first_gradient_norm_ = 0;
  std::optional<Status> pending_failure_;
};

}  // namespace conjgrad
