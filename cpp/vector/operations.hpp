// The arguments and results of a Space's operations.
//
// The fused ones are coarse on purpose: each returns every scalar that a solver needs from a pass.
#pragma once

#include <span>

#include "base/memory.hpp"

namespace conjgrad {

struct Term {
  double weight;
  const Vector* vector;
};

// A vector, or one number for all of its entries.
struct Operand {
  Operand(Vector entries) : entries(std::move(entries)) {}
  Operand(double uniform) : uniform(uniform) {}

  Vector entries;
  double uniform = 0;
};

// Of a and b. `unless_nan` is a, or b where a is NaN.
enum class Elementwise { add, multiply, divide, hypot, minimum, maximum, unless_nan };

// a·b; or with no b, max |a|, which is not finite if any entry is not.
struct Reduction {
  const Vector* a;
  const Vector* b = nullptr;
};

// What a line search needs to know about a direction d.
struct DirectionStats {
  double slope = 0;     // g·d
  double square = 0;    // d·d
  double norm_inf = 0;  // max |d|
};

struct Box {
  Operand lower = -kInfinity, upper = kInfinity;
};

// Keeps a direction within a box. A variable at a bound stays there if the gradient or the
// direction leads outward. With `cut`, each entry is also shortened so that `step` just reaches its
// bound, if it would pass it.
struct Projection {
  Vector direction = {};
  Vector x = {};
  Vector gradient = {};
  const Box* box = nullptr;
  double step = 1;
  bool cut = false;
};

struct ProjectedStats {
  DirectionStats stats;
  double max_feasible_step;  // the step that reaches the first bound
  double cut_slope;          // the slope with `cut`, whether or not that was asked for
};

// Earlier directions, and the places for their products with the new g and y.
struct Past {
  std::span<const Vector> directions = {};
  std::span<double> dot_gradient = {};
  std::span<double> dot_change = {};
};

// A step along d: x += ratio * trial_step * d, y = ratio * (trial_gradient - g), g += y.
// With ratio 1 the new x and g are the trial's, bit for bit.
struct Move {
  Vector x = {};
  Vector gradient = {};
  Vector change = {};  // receives y; may be the trial gradient
  Vector direction = {};
  Vector trial_gradient = {};
  double trial_step = 0;
  double ratio = 1;
  double unit = 1;      // weights each product of two gradients, lest it overflow
  Vector scaling = {};  // optional; a diagonal metric to measure the step in as well
  bool scaled = false;  // whether the products' H is unit * diag(scaling), or just unit
  Vector kept = {};     // optional; receives the old x + kept_step * d
  double kept_step = 0;
  Past past = {};
  // With a box, x is clipped to it, and it is `whole_gradient` that y is added to. `gradient` is
  // then its projection, and y is zero for the variables that stayed held at a bound.
  const Box* box = nullptr;
  Vector whole_gradient = {};
};

// The products after a Move, with g the new gradient.
struct StepProducts {
  double x_norm = 0;         // max |x|
  double gradient_norm = 0;  // max |g|
  double dg = 0;             // d·g
  double dy = 0;             // d·y
  double gy = 0;             // g·Hy
  double gg = 0;             // g·Hg
  double yy = 0;             // unit * y·y
  double scaled_yy = 0;      // unit * y·(y * scaling)
  double scaled_dd = 0;      // d·(d / scaling)
};

// From totals in the order above, followed by those for `past`, which are put in their places.
inline StepProducts unpack(std::span<const double> totals, const Past& past) {
  const std::size_t count = past.directions.size();
  std::ranges::copy(totals.subspan(9, count), past.dot_gradient.begin());
  std::ranges::copy(totals.subspan(9 + count), past.dot_change.begin());
  return {totals[0], totals[1], totals[2], totals[3], totals[4],
          totals[5], totals[6], totals[7], totals[8]};
}

// The middle of a quasi-Newton product. First the diagonal learns from the newest step:
//   scaling *= (1 + per_dd * d² / scaling) / (1 + per_yy * unit * y² * scaling).
// Then out = H * (g - sum of weights[j] * changes[j]), with H as in Move.
struct Rescale {
  Vector out = {};  // may be the first of `changes`
  Vector scaling = {};
  bool scaled = false;
  Vector gradient = {};
  Vector direction = {};
  std::span<const Vector> changes = {};  // the newest, y, is last
  std::span<const double> weights = {};
  double unit = 1;
  double per_dd = 0;
  double per_yy = 0;
  std::span<double> dot_changes = {};  // receives out·changes[j]
};

// Adam's update, from running means of the gradient and of its square:
//   mean += (1 - momentum) * (g - mean), magnitude² += (1 - beta2) * (g² - magnitude²),
//   update = -rate * mean / (magnitude + epsilon).
struct AdamUpdate {
  Vector update = {};
  Vector mean = {};
  Vector magnitude = {};  // a root, which unlike a square stays within float32's range
  Vector gradient = {};
  double momentum = 0;
  double beta2 = 0;
  double rate = 0;
  double epsilon = 0;
  double unit = 1;  // a power of two that keeps g² in range
};

// Linear CG's new direction, with the last step's move of x put off until this pass:
//   x += step * direction, direction = beta * direction + unit * diagonal * z.
struct DirectionUpdate {
  Vector x = {};
  double step = 0;
  Vector direction = {};
  double beta = 0;
  double unit = 1;
  Vector z = {};
  Vector diagonal = {};  // optional
};

struct Squares {
  double plain = 0;     // r·r
  double weighted = 0;  // r·(diagonal * r), which is r·r if there is no diagonal
};

}  // namespace conjgrad
