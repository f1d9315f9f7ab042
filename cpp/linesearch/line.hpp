// What every line search works with: scalars along one line.
#pragma once

#include "base/scalar.hpp"

namespace conjgrad {

struct Sample {
  double step = 0;
  double value = 0;
  double slope = 0;

  bool finite() const { return std::isfinite(value) && std::isfinite(slope); }
};

// By how much the values at a and b differ from what their slopes imply. Zero on a parabola.
inline double trapezoid_error(const Sample& a, const Sample& b) {
  return b.value - a.value - (b.step - a.step) * (a.slope / 2 + b.slope / 2);
}

class Line {
 public:
  virtual ~Line() = default;
  virtual Sample sample(double step) = 0;
  virtual double value(double step) = 0;
  // Whether the run's limits allow another evaluation.
  virtual bool affordable() = 0;
};

// How far apart two values must be before they say which point is lower.
struct Noise {
  double relative = 0;   // the rounding to expect, as a fraction of the value
  double observed = 0;   // more than that, seen lately: cancellation, or lower precision inside
  double ceiling = 0;    // a rise above this is never noise
  double cancelled = 0;  // the rounding of the start's value, if the value has fallen to about that

  double at(double value) const { return std::max(relative * std::abs(value), observed); }

  // Values that change just as their slopes say cannot hold more noise than that change.
  void refute(const Sample& a, const Sample& b) {
    const double change = std::abs(b.value - a.value);
    if (std::abs(trapezoid_error(a, b)) < 0.01 * change) observed = std::min(observed, change);
  }
};

struct Search {
  Sample origin;
  double first_step = 1;
  double max_step = kInfinity;  // the user's cap, at which a search may end
  double horizon = kInfinity;   // a line that still falls here is taken to fall for ever
  double x_size = 0;            // the step that moves x by its own size
  double short_step = 0;        // one too short to cross a local maximum
  double unresolved_step = 0;   // the longest that the rounding of the start's value could hide
  bool cautious = false;        // lengthen steps slowly, to find the nearest minimum
  bool interpolated = false;    // whether the origin was interpolated, and so may be wrong
  double epsilon = 0;           // the precision of x
};

enum class Ending {
  found,
  unaffordable,
  unbounded,
  blocked,       // by values that are not finite
  contradicted,  // values rise where slopes say that they fall
  unresolved,    // rounding hides any better point
};

struct Found {
  Ending ending = Ending::found;
  Sample sample = {};  // when found, the last one taken
  double ratio = 1;    // the minimum is at ratio * sample.step
  // Why a sample that is progress is not a minimum, if the search knows.
  Ending short_of = Ending::found;
};

// A factor that crosses any number of decades in a few trials, counted by `misses`.
inline double expansion(int misses) { return std::exp2(2 * std::max(1, misses - 4)); }

// The factors by which to lengthen a step that keeps falling short. Only where the line shows no
// curvature, or has fallen for very long, is there no minimum to skip.
class Growth {
 public:
  explicit Growth(bool cautious) : gentle_(cautious ? 2 : 4) {}

  double next(bool straight) {
    straight_ = straight ? straight_ + 1 : 0;
    return ++misses_ > 40 ? expansion(misses_ - 36) : straight ? expansion(straight_) : gentle_;
  }

 private:
  double gentle_;
  int misses_ = 0;
  int straight_ = 0;  // misses in a row
};

}  // namespace conjgrad
