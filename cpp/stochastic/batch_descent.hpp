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
               BatchOptions batches)
      : here_(here),
        options_(std::move(options)),
        rate_options_(rate_options),
        batches_(batches),
        order_(batches),
        updates_(here.space, rate_options),
        start_(here.space.allocate()),
        preconditioned_(options_.preconditioner ? here.space.allocate() : nullptr) {
    here.space.copy(start_, here.x);
    if (!rate_options.rate) automatic_.emplace(here, start_, rate_options, options_.preconditioner);
  }

  std::optional<Status> check() override {
    if (pending_failure_) return pending_failure_;
    if (!options_.rule || !order_.between_epochs()) return std::nullopt;
    if (!here_.evaluated) measure_all_rows();
    if (here_.objective.partial()) return Status::max_time;
    if (options_.rule(here_) && here_.objective.forward()) {
      if (here_.budget.refusal(6 * here_.objective.cost())) return std::nullopt;
      here_.objective.refine();
      measure_all_rows();
      whole_cost_ = here_.objective.cost();
    }
    return options_.rule(here_);
  }

  bool step() override {
    if (whole_cost_ == 0) {
      whole_cost_ = here_.objective.cost();
      first_gradient_norm_ = here_.gradient_norm;
    }
    const auto rows = order_.next();
    here_.objective.select(rows);
    here_.objective.reserve =
        2 * whole_cost_ + BatchRate::kMostEvaluations * here_.objective.cost();
    if ((pending_failure_ =
             here_.budget.refusal(here_.objective.reserve + here_.objective.cost()))) {
      return false;
    }
    here_.evaluate_here();
    here_.evaluated = false;
    if (steps_ == 0) first_gradient_norm_ = std::max(first_gradient_norm_, here_.gradient_norm);
    if (std::isnan(here_.gradient_norm) || diverging()) return recover();
    epoch_value_ += here_.value * rows.size() / batches_.rows;

    // Not the projection: a batch that pushes outward must count against those that do not.
    const Vector& gradient = here_.whole_gradient;
    if (preconditioned_) here_.space.copy(preconditioned_, options_.preconditioner(gradient));
    const Vector& z = preconditioned_ ? preconditioned_ : gradient;
    const double factor = factor_ / rate_options_.slowdown(steps_);
    const double rate = automatic_ ? automatic_->next(z, factor) : *rate_options_.rate * factor;
    const DirectionStats stats = updates_.next(z, gradient, here_.gradient_norm, rate);
    taken_ = std::fmin(1, options_.max_move / stats.norm_inf);
    here_.space.place(here_.x, here_.x, taken_, updates_.update(), here_.box);
    last_step = taken_ * rate;
    last_weight = steps_++ > 0 ? rate_options_.momentum : 0;
    return true;
  }

  Status finish(Status status) override {
    if (status != Status::diverged && status != Status::unbounded) {
      if (!here_.evaluated) measure_all_rows();
      if (here_.objective.partial()) return Status::max_time;
      if (!here_.far_above_start()) return status;
      status = Status::diverged;
    }
    here_.space.copy(here_.x, start_);
    measure_all_rows();
    return status;
  }

  // Between epochs, and with a given rate.
  void serialize(Archive& state, Archive& /*exact*/) override {
    order_.serialize(state);
    updates_.serialize(state);
    state.number("batches.steps", steps_);
  }

  void serialize_position(Archive& state, Archive& exact) override {
    here_.serialize(state, exact);
    order_.serialize_position(state);
    state.vector("batches.start", start_);
    state.number("batches.factor", factor_);
    state.number("batches.taken", taken_);
    state.number("batches.whole_cost", whole_cost_);
    state.number("batches.first_gradient_norm", first_gradient_norm_);
    if (steps_ > 0) state.vector("batches.update", updates_.update());
    if (automatic_) automatic_->serialize(state);
  }

  // No verdict may rest on what was stored.
  void resume() override { here_.evaluated = false; }

  // For a caller with its own schedule and stopping rule, which needs no pass over all rows: runs
  // an epoch at `factor` times the rate. Returns the mean of its batches' values; NaN if it failed.
  double run_epoch(double factor) {
    factor_ = factor;
    epoch_value_ = 0;
    do {
      here_.budget.poll();
      if (!step()) return kNaN;
    } while (!order_.between_epochs());
    return epoch_value_;
  }

 private:
  void measure_all_rows() {
    here_.objective.select({});
    here_.objective.reserve = std::min(whole_cost_, here_.budget.values_left() - whole_cost_);
    here_.evaluate_here();
  }

  bool diverging() const {
    return here_.gradient_norm > kDivergence * first_gradient_norm_ && first_gradient_norm_ > 0 &&
           here_.value - here_.start_value() > 1e4 * std::abs(here_.start_value());
  }

  // An automatic rate takes back the step that led here, and is lower from now on.
  bool recover() {
    if (rate_options_.rate || taken_ == 0) {
      pending_failure_ = here_.value == -kInfinity ? Status::unbounded : Status::diverged;
      return false;
    }
    here_.space.place(here_.x, here_.x, -std::exchange(taken_, 0), updates_.update(), here_.box);
    updates_.reset();
    factor_ /= 2;
    return false;
  }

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
