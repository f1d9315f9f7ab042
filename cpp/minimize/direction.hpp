// The part of line-search descent that chooses where to look.
#pragma once

#include "hessian/newton_system.hpp"
#include "minimize/beta.hpp"
#include "problem/iterate.hpp"
#include "verify/neighbourhood.hpp"

namespace conjgrad {

struct Restarts {
  Index period = 0;        // steps between resets; 0 for none
  bool automatic = false;  // also reset when conjugacy is lost
};

// Powell's measure of lost conjugacy, from z·g and z·y. On a quadratic, after line minima, each
// gradient is orthogonal to the one before (Math. Programming 12, 1977).
inline double gradient_overlap(double zg, double zy) { return std::abs(zg - zy) / zg; }
inline constexpr double kLostConjugacy = 0.2;

inline constexpr int kMaxMemory = 256;
inline constexpr Index kMostDense = 20'000;  // variables, for anything that stores a dense Hessian

struct DirectionOptions {
  VectorFunction preconditioner = {};  // M⁻¹, if there is one
  Restarts restarts = {};
  std::optional<Beta> beta = {};  // none for the default of CG
  int memory = 0;
  bool narrow = false;      // whether L-BFGS's pairs keep only half of the digits
  bool calibrated = false;  // whether M has the Hessian's scale, so that the likeliest step is 1

  HessianFunction hessian = {};
  std::optional<CsrPattern> sparsity = {};
  MakeAutomatic make_preconditioner = {};
};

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
  // The direction, and the vector for its change of gradient, y.
  virtual Workspace workspace() const = 0;
  // Says what the step along it should measure.
  virtual Move plan() = 0;
  virtual void update(const DirectionStats& stats, double step, const StepProducts& moved) = 0;

  // Makes the next direction the steepest. Returns false if it would have been anyway.
  virtual bool restart() = 0;
  // Called when an interpolated gradient has been replaced by the real one.
  virtual void refresh() {}
  // Hands the workspace to the verifier.
  virtual Workspace lend() = 0;
  // Of the strong Wolfe condition, |slope| <= c2 |first slope|.
  virtual double c2() const = 0;
  virtual bool conjugate() const { return true; }

  // A rough one, if it has the Hessian. The verifier's CG then needs far fewer steps.
  virtual VectorFunction inverse_hessian() { return {}; }
  virtual void serialize(Archive& state, Archive& exact) = 0;
};

// One that goes from one direction over to another, and passes these calls on to the present one.
class SwitchingDirection : public Direction {
 public:
  Workspace workspace() const final { return active().workspace(); }
  Move plan() final { return active().plan(); }
  void refresh() final { active().refresh(); }
  Workspace lend() final { return active().lend(); }
  double c2() const final { return active().c2(); }

 private:
  virtual Direction& active() const = 0;
};

using MakeDirection = std::unique_ptr<Direction>(Iterate&, const DirectionOptions&);

MakeDirection named_beta, lbfgs, self_scaled_broyden;

// For a few variables in this process's memory.
std::unique_ptr<Direction> dense_when_slow(Iterate& here, std::unique_ptr<Direction> plain);

// It takes the `plain` direction while it has no Hessian, or once that has proved of no use.
std::unique_ptr<Direction> newton(Iterate& here, const DirectionOptions& options,
                                  std::unique_ptr<Direction> plain);

}  // namespace conjgrad
