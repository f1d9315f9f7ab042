// The finite-difference engine: it moves one coordinate at a time, in the precision that the
// function sees, within the bounds and the budget.
//
// Gradients and Jacobians add only their rule for the length of a step. They cannot share that: a
// gradient must be accurate where it vanishes, and a Jacobian's column relative to its own norm.
#pragma once

#include "problem/objective.hpp"

namespace conjgrad {

// The step itself if it fits; or else toward the further bound, and no further than that.
inline double inward(double coordinate, double step, double lower, double upper) {
  const double above = upper - coordinate, below = coordinate - lower;
  return step <= above || above >= below ? std::min(step, above) : -std::min(step, below);
}

class Differences {
 public:
  // With `single`, the function sees x rounded to float32.
  Differences(Budget& budget, Index size, bool single)
      : budget_(budget), size_(size), single_(single) {}

  // Differences are forward, at half of the cost and the digits, until this is set.
  bool central = false;

  // The calls that a derivative needs, at least.
  Index cost(bool central) const { return (central ? 2 : 1) * size_; }

  // Calls differentiate(j) on each coordinate. `reserve` calls of the budget must be left after.
  void for_coordinates(const Box* box, bool central, Index reserve, const auto& differentiate) {
    for (Index j = 0; j < size_; ++j) {
      reserved_ = reserve + (central ? 2 : 1) * (size_ - j - 1);
      const HostEntries like(nullptr, size_, single_);
      lower = box ? like.bound(box->lower, j) : -kInfinity;
      upper = box ? like.bound(box->upper, j) : kInfinity;
      differentiate(j);
      budget_.poll();
    }
  }

  // These four are about the coordinate at hand.
  double lower = -kInfinity, upper = kInfinity;

  // Whether it may take this many more calls.
  bool affords(Index calls) const { return budget_.values_left() >= reserved_ + calls; }

  double inward(double coordinate, double step) const {
    return conjgrad::inward(coordinate, step, lower, upper);
  }

  // Calls evaluate() with entry j of x moved, and returns the step as it was really taken.
  double shift(HostEntries x, Index j, double step, const auto& evaluate) const {
    const double centre = x[j], wanted = std::clamp(centre + step, lower, upper);
    const double moved = single_ ? static_cast<float>(wanted) : wanted;
    x.set(j, moved);
    evaluate();
    x.set(j, centre);
    return moved - centre;
  }

 private:
  Budget& budget_;
  Index size_;
  bool single_;
  Index reserved_ = 0;
};

// Gives a gradient to a function of a host space's vectors that has only values.
std::unique_ptr<Objective> with_differences(Space& space, Budget& budget,
                                            std::unique_ptr<Objective> function);

}  // namespace conjgrad
