// Gauss-Newton, and the covariance of its answer. Nothing here needs Eigen.
#pragma once

#include "driver/run.hpp"
#include "precond/automatic.hpp"
#include "residuals/residuals.hpp"

namespace conjgrad {

// A damped Gauss-Newton run. What it shows describes its present point, the best so far.
class Fit : public Stepper {
 public:
  virtual Numbers x() const = 0;
  virtual Numbers residuals() const = 0;
  virtual double cost() const = 0;
  virtual std::vector<double> gradient() const = 0;
  virtual const JacobianView& jacobian() const = 0;
  // The relative error of each column.
  virtual Numbers jacobian_accuracy() const = 0;
  // Row factors that make JᵀJ the Gauss-Newton Hessian of a robust cost.
  virtual std::vector<double> row_factors() const = 0;
  // The directions that the Jacobian resolves; if `firmly`, a hundred times beyond its errors.
  virtual Index rank(bool firmly) = 0;
  // Whether the scaled Jacobian has a singular value below 1e-3.
  virtual bool ill_conditioned() = 0;

  bool level = false;  // whether, at its end, the cost does not change along some direction
  std::vector<double> runaway;  // that direction, relative to the parameters
  bool at_bound = false;  // whether a bound holds a parameter, which may rob others of their effect
};

struct FitOptions {
  LossOptions loss;
  std::optional<double> gtol;
  int threads = 1;
  std::function<std::unique_ptr<AutomaticPreconditioner>()> preconditioner =
      {};                     // for large sparse steps
  bool accept_noise = false;  // try no other starts where the residuals look like noise
};

// Evaluates x0, and throws std::invalid_argument if anything is not finite there.
std::unique_ptr<Fit> gauss_newton(Residuals& residuals, Budget& budget, Numbers x0,
                                  const FitOptions& options);

// The R of J's QR factorisation: square, by columns.
std::vector<double> triangular_factor(const JacobianView& jacobian, int threads);

// (JᵀJ)⁻¹, with NaN in the rows and columns of the parameters that J does not determine within the
// `accuracy` of its columns. With a `cost`, it is multiplied by 2 cost / (residuals - rank).
// `jacobian` may be any matrix with the same JᵀJ.
std::vector<double> covariance(const JacobianView& jacobian, Numbers accuracy, Numbers residuals,
                               std::optional<double> cost, int threads,
                               std::function<void()> interrupt = {});

// The same matrix's diagonal for a sparse Jacobian, from a sparse factor of JᵀJ. That squares the
// condition, so it resolves half as many digits. Empty if JᵀJ is not sparse.
std::vector<double> variances(const JacobianView& jacobian, Numbers accuracy, Numbers residuals,
                              std::optional<double> cost, int threads,
                              std::function<void()> interrupt = {});

}  // namespace conjgrad
