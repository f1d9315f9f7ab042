// The current point of a minimisation, and the best point that was really evaluated.
#pragma once

#include <optional>

#include "linesearch/line.hpp"
#include "problem/objective.hpp"

namespace conjgrad {

class Iterate {
 public:
  Iterate(Space& space, Objective& objective, Budget& budget, const Vector& start,
          const Box* box = nullptr);

  Space& space;
  Objective& objective;
  Budget& budget;
  const Box* const box;  // may be null; the start is clipped to it

  Vector x;
  Vector gradient;        // in a box, the projected one: all that most of a solver needs to know
  Vector whole_gradient;  // the same vector, unless there is a box
  double value = 0;
  double x_norm = 0;
  double gradient_norm = 0;
  bool evaluated = false;  // false where value and gradient were interpolated
  Noise noise;

  // Evaluates the starting point. Throws std::invalid_argument if nothing is finite there.
  void start();
  // The same for a search by values, which needs no gradient.
  void start_without_gradient();
  // Evaluates x, whatever it finds there. The gradient's norm is NaN unless all is finite.
  void evaluate_here();
  // Replaces an interpolated value and gradient by real ones, or retreats if they are unusable.
  void evaluate();
  // Goes back to the best evaluated point, at the cost of one evaluation.
  void retreat();
  // Leaves x, value and gradient describing one evaluated point.
  void settle();
  // Momentum or noise may leave a run above its start, but not by as much again.
  bool far_above_start() const {
    return !(value <= start_value_ + std::abs(start_value_)) || std::isnan(gradient_norm);
  }
  bool worse_than_best() const { return value > best_value_ + noise.at(value); }

  // The limit that forbids this many more evaluations. One is always held back for `settle`.
  std::optional<Status> refusal(int evaluations = 1) {
    return budget.refusal((evaluations + 1) * objective.cost());
  }

  // In a box, the projected direction is (P(x + step * d) - x) / step, so one step may make any
  // number of bounds active. The step shrinks until that direction goes downhill.
  struct Projected {
    DirectionStats stats;
    double step;
    double max_feasible_step;
    bool cut;
  };
  Projected project(const Vector& direction, DirectionStats stats, double step);
  // The same for a step that is taken whatever its slope.
  DirectionStats cut(const Vector& direction, DirectionStats stats, double step);

  // Look along a direction, and then either `advance` along it or `stay`.
  Sample sample(const Vector& direction, double step, const Vector& spare);
  double value_at(const Vector& direction, double step, const Vector& spare);
  const Vector& trial_gradient() const { return trial_gradient_; }
  // Moves to `ratio` times the last sample's step. `move` names the direction and what to measure.
  StepProducts advance(Move move, const Sample& trial, double ratio = 1);
  void stay(const Vector& direction);

  // x if it was evaluated, and otherwise the best point before it.
  const Vector& evaluated_x() const { return evaluated ? x : best_x_; }
  double best_value() const { return best_value_; }
  // Where the best point lies along the present direction, until the next advance or stay.
  double best_step() const { return best_step_.value_or(0); }
  double previous_value() const { return previous_value_; }
  double start_size() const { return start_size_; }
  double start_value() const { return start_value_; }
  // A size in the units of the value, even where that has fallen to zero.
  double value_scale() const { return std::abs(value) + std::abs(start_value_ - value); }
  // That of x, or of float32 if the objective seems to compute in it.
  double epsilon() const { return precision_.epsilon(space); }
  // A length in the units of x.
  double size() const { return x_norm > 0 ? x_norm : 1; }
  Search search(const Projected& line, double max_move) const;
  // A first step for when nothing is known of the curvature. A long one learns more of it; a
  // cautious one is likelier to bracket the nearest minimum.
  double default_step(const DirectionStats& stats, bool cautious = true) const;
  // The status of a search that found nothing.
  Status diagnose(Ending ending);
  // A run that gets this far from the origin is diverging.
  double horizon() const;

  void serialize(Archive& state, Archive& exact);

  // After a restore, checks in one call that the objective and the box are as they were. If not, it
  // evaluates x, and returns true.
  bool resume();

 private:
  void accept_start();
  void note(double new_value, double step);
  void update_noise();

  Vector trial_gradient_;
  ValuePrecision precision_;
  double previous_value_ = 0;  // before the last advance
  double start_value_ = 0;
  double start_size_ = 1;
  // The best point is x + best_step * the present direction; with no such step, it is `best_x_`.
  std::optional<double> best_step_;
  double best_value_ = kInfinity;
  Vector best_x_;
};

// The line from an iterate along a direction.
class Ray final : public Line {
 public:
  Ray(Iterate& from, const Vector& direction, const Vector& spare)
      : from_(from), direction_(direction), spare_(spare) {}

  Sample sample(double step) override { return from_.sample(direction_, step, spare_); }
  double value(double step) override { return from_.value_at(direction_, step, spare_); }
  bool affordable() override { return !from_.refusal(); }

 private:
  Iterate& from_;
  Vector direction_;
  Vector spare_;
};

}  // namespace conjgrad
