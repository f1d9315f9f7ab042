// What a run shows after each step, and what it leaves.
#pragma once

#include "api/options.hpp"

namespace conjgrad {

struct Progress {
  double value = 0;
  double gradient_norm = 0;  // ‖g‖∞; in a solve, the norm of the updated residual
  bool evaluated = true;     // false where those were interpolated
  Index planned = 0;         // the steps that the caller asked for, if any
  Index column = 0;          // of b
  const Budget* budget = nullptr;
  // Each makes a new vector.
  std::function<Vector()> x = {}, gradient = {};
};

// Returns false to stop the run.
using Callback = std::function<bool(const Progress&)>;

// A row for the start, and one for each step.
struct History {
  struct Row {
    double value, gradient_norm, step, weight, evaluations, seconds;
  };
  std::vector<Row> rows;
  std::vector<Vector> path;
};

struct Outcome {
  Status status;
  double value;
  double gradient_norm;
  Vector x, gradient;
  Index iterations, evaluations, gradients;
  History history = {};
  Vector runaway = {};     // with no minimum or a degenerate fit, largest in the variables at fault
  Index other_starts = 0;  // that a fit tried
};

// `progress()` describes the stepper's present point.
Status observed_run(Stepper& stepper, Budget& budget, const Callback& callback, Record record,
                    History& history, const auto& progress) {
  const auto note = [&](const Progress& now) {
    if (record == Record::nothing) return;
    history.rows.push_back({now.value, now.gradient_norm, stepper.last_step, stepper.last_weight,
                            double(budget.values), budget.seconds()});
    if (record == Record::path) history.path.push_back(now.x());
  };
  if (record == Record::nothing && !callback) return run(stepper, budget);
  if (record != Record::nothing) note(progress());
  return run(stepper, budget, [&] {
    const Progress now = progress();
    note(now);
    return !callback || callback(now);
  });
}

}  // namespace conjgrad
