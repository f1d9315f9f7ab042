#include "problem/iterate.hpp"

#include <stdexcept>
#include <string>

#include "linesearch/one_evaluation.hpp"

namespace conjgrad {

Iterate::Iterate(Space& space, Objective& objective, Budget& budget, const Vector& start,
                 const Box* box)
    : space(space),
      objective(objective),
      budget(budget),
      box(box),
      x(space.allocate()),
      gradient(space.allocate()),
      whole_gradient(box ? space.allocate() : gradient),
      best_x_(space.allocate()) {
  box ? space.place(x, start, 0, start, box) : space.copy(x, start);
  x_norm = space.norm_inf(x);
  if (std::isnan(x_norm)) throw std::invalid_argument("x0 contains NaN or infinity");
  start_size_ = size();
}

void Iterate::start() {
  if (budget.values_left() < objective.cost()) {
    throw std::invalid_argument("maxfev is below the " + std::to_string(objective.cost()) +
                                " calls that the first gradient takes");
  }
  evaluate_here();
  accept_start();
  if (std::isnan(gradient_norm)) {
    throw std::invalid_argument("the gradient contains NaN or infinity at the starting point");
  }
}

void Iterate::start_without_gradient() {
  value = objective.value({x}, gradient);
  note(value, 0);
  accept_start();
}

void Iterate::accept_start() {
  if (!std::isfinite(value)) {
    throw std::invalid_argument("fun returned " + std::to_string(value) +
                                " at the starting point, where it must be finite");
  }
  start_value_ = value;
  update_noise();
}

void Iterate::evaluate_here() {
  const Evaluation found = objective.evaluate({.x = x, .box = box}, whole_gradient);
  value = found.value;
  found.gradient ? space.copy(whole_gradient, found.gradient) : space.fill(whole_gradient, kNaN);
  if (box) space.project(gradient, whole_gradient, x, *box);
  gradient_norm = space.norm_inf(gradient);
  evaluated = true;
  if (!std::isnan(gradient_norm)) note(value, 0);
}

void Iterate::evaluate() {
  evaluate_here();
  if (std::isnan(gradient_norm) || value > start_value_ + noise.ceiling) retreat();
}

void Iterate::retreat() {
  if (!best_step_) std::swap(x, best_x_);
  best_step_ = 0;
  x_norm = space.norm_inf(x);
  evaluate_here();
  best_value_ = value;
}

void Iterate::settle() {
  if (evaluated) return;
  // With one evaluation left, only the point that is known to be good is safe.
  budget.values_left() >= 2 * objective.cost() ? evaluate() : retreat();
}

Iterate::Projected Iterate::project(const Vector& direction, DirectionStats stats, double step) {
  if (!box) return {stats, step, kInfinity, false};
  for (int attempt = 0;; ++attempt, step /= 4) {
    const ProjectedStats free = space.project_direction({direction, x, whole_gradient, box, step});
    if (step <= free.max_feasible_step || attempt == 8) {
      return {free.stats, std::min(step, free.max_feasible_step), free.max_feasible_step, false};
    }
    if (free.cut_slope < 0) return {cut(direction, free.stats, step), step, step, true};
  }
}

DirectionStats Iterate::cut(const Vector& direction, DirectionStats stats, double step) {
  return box ? space.project_direction({direction, x, whole_gradient, box, step, true}).stats
             : stats;
}

Sample Iterate::sample(const Vector& direction, double step, const Vector& spare) {
  const Evaluation trial = objective.evaluate({x, step, direction, box}, spare);
  trial_gradient_ = trial.gradient;
  Sample sample{step, trial.value, kNaN};
  if (trial.gradient) {
    sample.slope = trial.slope ? *trial.slope : space.dot(trial.gradient, direction);
  }
  if (sample.finite()) note(trial.value, step);
  return sample;
}

double Iterate::value_at(const Vector& direction, double step, const Vector& spare) {
  const double trial = objective.value({x, step, direction, box}, spare);
  if (std::isfinite(trial)) note(trial, step);
  return trial;
}

StepProducts Iterate::advance(Move move, const Sample& trial, double ratio) {
  move.x = x;
  move.gradient = gradient;
  move.whole_gradient = whole_gradient;
  move.box = box;
  move.trial_gradient = trial_gradient_;
  move.trial_step = trial.step;
  move.ratio = ratio;
  evaluated = ratio == 1;
  if (evaluated && trial.value <= best_value_) {
    best_step_ = 0;
  } else if (best_step_) {
    move.kept = best_x_;
    move.kept_step = *best_step_;
    best_step_.reset();
  }
  const StepProducts moved = space.advance(move);
  previous_value_ = std::exchange(value, evaluated ? trial.value : value_at_minimum(trial, ratio));
  x_norm = moved.x_norm;
  gradient_norm = moved.gradient_norm;
  // The estimate decays, and scales with the value. Noise that persists is observed again.
  const bool fell = previous_value_ - value > 10 * noise.observed;
  noise.observed *= fell ? std::fmin(0.9, std::abs(value / previous_value_)) : 0.9;
  update_noise();
  return moved;
}

void Iterate::stay(const Vector& direction) {
  if (best_step() == 0) return;
  space.place(best_x_, x, *best_step_, direction, box);
  best_step_.reset();
}

Search Iterate::search(const Projected& line, double max_move) const {
  const DirectionStats& stats = line.stats;
  return {.origin = {0, value, stats.slope},
          .first_step = line.step,
          .max_step = std::min(max_move / stats.norm_inf, line.max_feasible_step),
          .horizon = horizon() / stats.norm_inf,
          .x_size = x_norm / stats.norm_inf,
          .short_step = 1e-3 * std::max(x_norm, 1e-3 * start_size_) / stats.norm_inf,
          .unresolved_step = 30 * std::sqrt(epsilon()) * start_size_ / stats.norm_inf,
          .interpolated = !evaluated,
          .epsilon = space.epsilon()};
}

double Iterate::default_step(const DirectionStats& stats, bool cautious) const {
  return (cautious ? 0.1 : 0.5) * size() / stats.norm_inf;
}

double Iterate::horizon() const {
  return std::max(start_size_, 1.0) / std::pow(space.epsilon(), 3);
}

Status Iterate::diagnose(Ending ending) {
  switch (ending) {
    case Ending::unaffordable: return refusal().value_or(Status::max_evaluations);
    case Ending::unbounded: return Status::unbounded;
    case Ending::blocked: return Status::not_finite;
    case Ending::contradicted: return Status::gradient_mismatch;
    default: return Status::precision_limit;
  }
}

void Iterate::note(double new_value, double step) {
  if (!objective.sums_single_values()) precision_.note(new_value);
  // Rounding in a sum grows like the square root of its length.
  noise.relative = precision_.epsilon(space) * (8 + std::sqrt(space.size()) / 4);
  if (new_value < best_value_) {
    best_value_ = new_value;
    best_step_ = step;
  }
}

void Iterate::update_noise() {
  noise.ceiling = 1e-4 * value_scale();
  const double rounding = noise.relative * std::abs(start_value_);
  noise.cancelled = std::abs(value) < 100 * rounding ? rounding : 0;
}

bool Iterate::resume() {
  for (const Vector& point : {x, best_step_ ? x : best_x_})
    space.place(point, point, 0, point, box);
  const bool known = evaluated || !best_step_;
  const auto as_before = [&] {
    if (!evaluated || !objective.exact())
      return objective.value({.x = evaluated_x(), .box = box}, space.allocate()) ==
             (evaluated ? value : best_value_);
    const double old_value = value, old_norm = gradient_norm;
    evaluate_here();
    return value == old_value && gradient_norm == old_norm;
  };
  if (known && as_before()) return false;
  const double first_value = start_value_;
  x_norm = space.norm_inf(x);
  best_value_ = kInfinity;
  start();
  start_value_ = std::max(first_value, value);
  return true;
}

void Iterate::serialize(Archive& state, Archive& exact) {
  state.vector("x", x);
  state.vector("gradient", gradient);
  if (box) state.vector("whole_gradient", whole_gradient);
  state.number("value", value);
  if (exact.ignored()) {
    x_norm = space.norm_inf(x);
    start_size_ = size();
    return start();
  }
  exact.number("x_norm", x_norm);
  exact.number("gradient_norm", gradient_norm);
  exact.number("evaluated", evaluated);
  exact.number("start.value", start_value_);
  exact.number("start.size", start_size_);
  exact.number("noise.relative", noise.relative);
  exact.number("noise.observed", noise.observed);
  exact.number("noise.single", precision_.single);
  update_noise();

  bool best_is_here = best_step_.has_value();
  exact.number("best.is_here", best_is_here);
  best_step_ = best_is_here ? std::optional(0.0) : std::nullopt;
  exact.number("best.value", best_value_);
  if (!best_is_here) exact.vector("best.x", best_x_);
  objective.serialize(exact);
}

}  // namespace conjgrad
