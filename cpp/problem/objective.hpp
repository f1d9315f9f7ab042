// The user's functions, as the solvers see them.
#pragma once

#include <functional>

#include "driver/budget.hpp"
#include "driver/checkpoint.hpp"
#include "vector/host_space.hpp"

namespace conjgrad {

// A recipe for a point: x, or x + step * direction. User code gets a scratch copy that the solver
// never reads back, so it is free to edit or keep it.
struct Point {
  Vector x;
  double step = 0;
  Vector direction = {};
  const Box* box = nullptr;  // outside which nothing may be evaluated

  void write(Space& space, const Vector& out) const {
    direction ? space.place(out, x, step, direction, box) : space.copy(out, x);
  }
};

struct Evaluation {
  double value;
  Vector gradient;                   // null where the value is not finite
  std::optional<double> slope = {};  // along the point's direction, if that came with it
};

// Where a gradient comes from.
enum class Gradient { given, none, forward_differences, central_differences };

class Objective {
 public:
  virtual ~Objective() = default;

  // The gradient is written to `spare`, or else lent until user code next runs.
  virtual Evaluation evaluate(const Point& point, const Vector& spare) = 0;
  virtual double value(const Point& point, const Vector& spare) {
    return evaluate(point, spare).value;
  }

  // Of a mean over rows of data: restricts it to these, until the next call. None stands for all.
  virtual void select(std::span<const Index> /*rows*/) {}
  // Whether it takes all rows at once in no more memory than a batch.
  virtual bool streams_rows() const { return false; }

  virtual Gradient gradient_source() const { return Gradient::given; }
  bool exact() const { return gradient_source() == Gradient::given; }
  bool forward() const { return gradient_source() == Gradient::forward_differences; }
  // Goes over from forward to central differences.
  virtual void refine() {}
  // Has differences allow for this much noise in the values. Returns whether their steps change.
  virtual bool allow_for(double /*noise*/) { return false; }
  // False if rounding exceeded part of the last gradient.
  virtual bool resolved() const { return true; }
  // The largest entry that rounding could have hidden in the last gradient.
  virtual double hidden_slope() const { return 0; }
  // Whether the time limit has cut a pass over the rows short.
  virtual bool partial() const { return false; }
  // Whether the value is a sum of float32 numbers, which it no longer looks like.
  virtual bool sums_single_values() const { return false; }
  // The calls that `evaluate` needs, at least.
  virtual Index cost() const { return 1; }
  virtual void serialize(Archive& /*exact*/) {}

  // Calls of the budget that an evaluation must leave, if it could use more than its cost.
  Index reserve = 0;
};

// Tells from a function's values whether it computes in float32, whatever type it returns.
struct ValuePrecision {
  bool single = true;

  void note(double value) {
    if (std::isfinite(value) && static_cast<float>(value) != value) single = false;
  }
  double epsilon(const Space& space) const {
    return single ? std::numeric_limits<float>::epsilon() : space.epsilon();
  }
};

}  // namespace conjgrad
