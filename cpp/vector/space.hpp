// The vector-space interface: all that a solver may do with a vector.
#pragma once

#include <initializer_list>

#include "vector/operations.hpp"

namespace conjgrad {

// Scalars are double whatever the vectors hold. An operation's output may be one of its inputs.
class Space {
 public:
  virtual ~Space() = default;

  // The core, which every space implements.

  // Of the whole vector, wherever its entries are.
  virtual Index size() const = 0;
  // The relative spacing of the stored numbers.
  virtual double epsilon() const = 0;
  // The contents are undefined.
  virtual Vector allocate() = 0;
  virtual void fill(const Vector& out, double value) = 0;
  // out = 1 at this index of the whole vector, and 0 elsewhere.
  virtual void axis(const Vector& out, Index index) = 0;
  // Entries in ±[0.5, 1] that look random, and depend on their position and the seed alone.
  virtual void randomize(const Vector& out, int seed) = 0;
  virtual void sum(const Vector& out, std::span<const Term> terms) = 0;
  virtual void map(Elementwise operation, const Vector& out, const Vector& a, const Operand& b) = 0;
  // All in one transfer from a device.
  virtual std::vector<double> reduce(std::span<const Reduction> reductions) = 0;

  // Defaults written on the core. A space overrides one to make it a single pass over memory.

  // For vectors that will appear in the same lists, which some spaces read faster side by side.
  // `narrow` ones may keep only half of the digits. They are written by `copy` alone, and read by
  // it, as the first vector of `dot`, as all terms but the first, or as the pairs of a step.
  virtual std::vector<Vector> allocate_together(int count, bool narrow);
  virtual void copy(const Vector& out, const Vector& in);
  virtual double dot(const Vector& a, const Vector& b);
  // NaN if any entry is not finite.
  virtual double norm_inf(const Vector& v);
  // out = x + step * direction, clipped to the box if there is one.
  virtual void place(const Vector& out, const Vector& x, double step, const Vector& direction,
                     const Box* box = nullptr);
  // out = the sum of the terms.
  virtual DirectionStats combine(const Vector& out, std::span<const Term> terms,
                                 const Vector& gradient);
  virtual StepProducts advance(const Move& move);
  // Returns y·Hy in the new metric.
  virtual double rescale(const Rescale& job);
  virtual DirectionStats adam_update(const AdamUpdate& job);
  virtual void update_direction(const DirectionUpdate& job);
  // residual -= step * product
  virtual Squares update_residual(const Vector& residual, double step, const Vector& product,
                                  const Vector& diagonal);

  // 0 unless a whole vector is an array in this process's memory.
  virtual int host_threads() const { return 0; }

  // Bounds. Unless a space overrides these two, and the box in `place` and `advance`, they throw.

  // out = the gradient, but zero where it holds x against a bound.
  virtual void project(const Vector& out, const Vector& gradient, const Vector& x, const Box& box);
  virtual ProjectedStats project_direction(const Projection& job);

  // Into a new vector.
  Vector clone(const Vector& v) {
    Vector out = allocate();
    copy(out, v);
    return out;
  }

  Vector sum_of(std::initializer_list<Term> terms) {
    Vector out = allocate();
    sum(out, terms);
    return out;
  }

  Vector map_of(Elementwise operation, const Vector& a, const Operand& b) {
    Vector out = allocate();
    map(operation, out, a, b);
    return out;
  }

  // |x|, or at_zero where x is 0.
  Vector magnitudes(const Vector& x, double at_zero) {
    using enum Elementwise;
    const Vector size = map_of(hypot, x, 0);
    return map_of(unless_nan, map_of(multiply, size, map_of(divide, size, size)), at_zero);
  }
};

}  // namespace conjgrad
