// The linear problem inside a Gauss-Newton step: the u that minimises |Au + b|² + damping |u|².
#pragma once

#include "matrix/normal_equations.hpp"
#include "precond/automatic.hpp"
#include "residuals/jacobian.hpp"

namespace conjgrad {

// A = diag(weights) J diag(scale)⁻¹. A parameter with an infinite scale stays as it is.
struct ScaledProblem {
  const Jacobian& jacobian;
  const VectorXd& weights;
  VectorXd scale;
  VectorXd norms;  // of the columns of diag(weights) J
  VectorXd b;
  VectorXd gradient;  // Aᵀb
};

struct DampedStep {
  VectorXd u;
  double damping;
};

class DampedSolver {
 public:
  virtual ~DampedSolver() = default;

  // The undamped step if it is no longer than about `radius`, or else one of about that length.
  // A solver that cannot afford to search for that takes the `damping` that it is given.
  virtual DampedStep within(double radius, double damping) = 0;
  // The undamped step, accurate enough to judge convergence by.
  virtual VectorXd newton() = 0;
  // The step for another gradient, with the damping of the last. Empty if it is not worth having.
  virtual VectorXd again(const VectorXd& gradient) = 0;
  // Whether some direction was beyond it: lost in the Jacobian's errors, or in too many steps.
  virtual bool incomplete() const = 0;
  // As Fit::rank; and a unit vector near the least singular one. Only QR knows them.
  virtual Index rank(bool /*firmly*/) const { return 0; }
  virtual VectorXd weakest() { return {}; }
};

// By QR. Directions that the Jacobian's own errors could account for are left alone.
std::unique_ptr<DampedSolver> direct_solver(const ScaledProblem& problem, Budget& budget,
                                            int threads);

// What lasts from one sparse Jacobian to the next.
struct SparseMemory {
  std::unique_ptr<AutomaticPreconditioner> preconditioner;
  std::optional<NormalEquations> normal = {};
  std::weak_ptr<int> assembled_by = {};
};

// By preconditioned CG on the normal equations, which are formed if J and they are both sparse.
std::unique_ptr<DampedSolver> iterative_solver(ScaledProblem problem, SparseMemory& memory,
                                               const Executor& executor);

// Finds the damping for a length, by Newton's method on 1 / length, which is nearly linear in it
// (Moré, "The Levenberg-Marquardt algorithm: implementation and theory", 1978).
class DampingSearch {
 public:
  DampingSearch(double gradient_norm, double radius)
      : radius_(radius), high_(gradient_norm / radius) {}

  // `curvature` is a mean eigenvalue of AᵀA + damping, as the step sees them.
  double next(double damping, double length, double curvature) {
    (length < radius_ ? high_ : low_) = damping;
    const double newton = damping + curvature * (length / radius_ - 1);
    if (newton > low_ && newton < high_) return newton;
    return low_ > 0 ? std::sqrt(low_) * std::sqrt(high_) : newton >= high_ ? high_ : high_ / 1000;
  }

 private:
  double radius_;
  double low_ = 0;
  double high_;
};

}  // namespace conjgrad
