// The part of line-search descent that chooses where to look.
#pragma once

#include "problem/iterate.hpp"
#include "verify/probe.hpp"

namespace conjgrad {

struct Restarts {
  Index period = 0;        // steps between resets; 0 for none
  bool automatic = false;  // also reset when conjugacy is lost
};

// Powell's measure of lost conjugacy, from z·g and z·y. On a quadratic, after line minima, each
// gradient is orthogonal to the one before (Math. Programming 12, 1977).
inline double gradient_overlap(double zg, double zy) { return std::abs(zg - zy) / zg; }
inline constexpr double kLostConjugacy = 0.2;

struct Proposal {
  DirectionStats stats;
  double step = kNaN;  // the likeliest step to the minimum, if anything is known of it
  double beta = 0;     // the previous direction's weight in this one
  double unit = 1;     // this direction over the textbook's
};

class Direction {
 public:
  virtual ~Direction() = default;

  // Writes the next direction to the workspace.
  virtual Proposal propose() = 0;
  // The direction, and the vector for its change of gradient.
  virtual Workspace workspace() const = 0;
  // Says what the step along it should measure.
  virtual Move plan() = 0;
  virtual void update(const DirectionStats& stats, double step, const StepProducts& moved) = 0;

  // Makes the next direction the steepest. Returns false if it would have been anyway.
  virtual bool restart() = 0;
  // Hands the workspace to the probe. A step along what the probe leaves there may follow.
  virtual Workspace lend() = 0;
  // How nearly level a Wolfe search must leave the line, as a fraction of the first slope.
  virtual double c2() const = 0;
  // By how much the value may yet fall, if the direction has a better idea of that than raw
  // curvature.
  virtual double gain_left() const { return kInfinity; }
  virtual bool conjugate() const { return true; }
  virtual void serialize(Archive& archive) = 0;
};

}  // namespace conjgrad
