// The vector-space interface: all that a solver may do with a vector.
//
// Operations are coarse on purpose. Each is one pass over memory, and returns every scalar that
// the solver needs from that pass. Scalars are double whatever the vectors hold.
#pragma once

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <memory>
#include <span>
#include <vector>

namespace conjgrad {

using Index = std::int64_t;

// A handle on storage that only its space can read. Copies share the storage.
using Vector = std::shared_ptr<void>;

// A handle on storage that someone else keeps alive.
inline Vector borrow(const void* data) { return Vector(Vector(), const_cast<void*>(data)); }

// A power of two near 1 / norm. Multiplying by it is exact, and keeps squares in range.
inline double unit_for(double norm) {
  return norm > 0 && std::isfinite(norm) ? std::ldexp(1.0, std::min(-std::ilogb(norm), 1022)) : 1;
}

struct Term {
  double weight;
  const Vector* vector;
};

// What a line search needs to know about a direction d.
struct DirectionStats {
  double slope = 0;     // g·d
  double square = 0;    // d·d
  double norm_inf = 0;  // max |d|
};

struct Box {
  struct Side {
    Vector entries = {};  // or else, if this is null, the same for all
    double uniform = 0;
  };
  Side lower, upper;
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
  bool scaled = false;  // whether StepProducts's H is unit * diag(scaling), or just unit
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

// From totals in StepProducts's order, followed by those for `past`, which are put in their places.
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

class Space {
 public:
  virtual ~Space() = default;

  // Of the whole vector, wherever its entries are.
  virtual Index size() const = 0;
  // The relative spacing of the stored numbers.
  virtual double epsilon() const = 0;

  // The contents are undefined.
  virtual Vector allocate() = 0;
  // For vectors that will appear in the same lists, which some spaces read faster side by side.
  virtual std::vector<Vector> allocate_together(int count) {
    std::vector<Vector> vectors(count);
    std::ranges::generate(vectors, [this] { return allocate(); });
    return vectors;
  }
  virtual void fill(const Vector& out, double value) = 0;
  // out = 1 at this index of the whole vector, and 0 elsewhere.
  virtual void axis(const Vector& out, Index index) = 0;
  virtual void copy(const Vector& out, const Vector& in) = 0;

  virtual double dot(const Vector& a, const Vector& b) = 0;
  // NaN if any entry is not finite.
  virtual double norm_inf(const Vector& v) = 0;
  // out = x + step * direction, clipped to the box if there is one.
  virtual void place(const Vector& out, const Vector& x, double step, const Vector& direction,
                     const Box* box = nullptr) = 0;
  // out = the gradient, but zero where it holds x against a bound.
  virtual void project(const Vector& out, const Vector& gradient, const Vector& x,
                       const Box& box) = 0;
  virtual ProjectedStats project_direction(const Projection& project_direction) = 0;
  // out = the sum of the terms, of which it may be one.
  virtual DirectionStats combine(const Vector& out, std::span<const Term> terms,
                                 const Vector& gradient) = 0;
  virtual StepProducts advance(const Move& move) = 0;
  // Returns y·Hy in the new metric.
  virtual double rescale(const Rescale& rescale) = 0;
  virtual DirectionStats adam_update(const AdamUpdate& adam_update) = 0;

  virtual void update_direction(const DirectionUpdate& job) = 0;
  // residual -= step * product
  virtual Squares update_residual(const Vector& residual, double step, const Vector& product,
                                  const Vector& diagonal) = 0;

  // out = x, or at_zero where x is 0, times factors in ±[0.5, 1] that look random and depend on the
  // position alone. `out` may be x.
  virtual void perturb(const Vector& out, const Vector& x, double at_zero) = 0;
  // Each coordinate's own Newton step, had moving by step * direction turned `gradient` into
  // `moved_gradient`. Clipped to ±limit, it replaces the direction. Returns its largest ratio to
  // the old direction, among the coordinates whose gradient responded.
  virtual double coordinate_steps(const Vector& direction, double step, const Vector& gradient,
                                  const Vector& moved_gradient, double limit) = 0;
};

}  // namespace conjgrad
