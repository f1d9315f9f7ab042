// The two ways to minimise a sum of squares. Nothing here needs Eigen.
#pragma once

#include <memory>

#include "driver/run.hpp"
#include "problem/objective.hpp"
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
  // Whether the Jacobian resolves every direction.
  virtual bool full_rank() = 0;

  double last_step = 0;  // the most that any parameter moved
  double last_damping = 0;
};

struct FitOptions {
  LossOptions loss;
  std::optional<double> gtol;
  int threads = 1;
};

// Evaluates x0, and throws std::invalid_argument if anything is not finite there.
std::unique_ptr<Fit> gauss_newton(Residuals& residuals, Budget& budget, Numbers x0,
                                  const FitOptions& options);

// The cost as an objective on a host space: the mean over the selected rows, if any are selected.
std::unique_ptr<Objective> sum_of_squares(Space& space, Residuals& residuals, Budget& budget,
                                          LossOptions loss);

}  // namespace conjgrad
