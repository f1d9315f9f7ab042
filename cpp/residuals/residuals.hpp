// A least-squares problem, as the user gives it. It is always solved in double precision.
#pragma once

#include "matrix/operator.hpp"
#include "matrix/views.hpp"
#include "problem/objective.hpp"

namespace conjgrad {

using Numbers = std::span<const double>;

// A matrix with a row for each residual. It has one of three forms.
struct JacobianView {
  Index rows = 0;
  Index columns = 0;
  const double* dense = nullptr;  // by columns
  std::optional<Csr<double>> sparse = {};
  std::shared_ptr<LinearOperator> products = {};
  Vector owner = {};  // keeps the rest alive
};

class Residuals {
 public:
  virtual ~Residuals() = default;

  // Lent until user code next runs.
  virtual Numbers evaluate(Numbers x) = 0;
  virtual bool has_jacobian() const = 0;
  virtual JacobianView jacobian(Numbers x) = 0;
  // As in Objective.
  virtual void select(std::span<const Index> /*rows*/) {}

  // Calls `run`, which fits from a start of ours. If the model fails there, that ends only the run.
  virtual void attempt(const std::function<void()>& run) {
    try {
      run();
    } catch (const std::logic_error&) {
    }
  }

  std::vector<double> lower, upper;    // empty if there are no bounds
  std::optional<CsrPattern> sparsity;  // of the Jacobian, for differences; its rows are sorted
  bool central = false;                // whether differences are central throughout
  bool single_x = false;               // whether the user sees x rounded to float32
  bool single_values = false;          // whether the residuals have come in it

  double epsilon() const { return single_x || single_values ? 0x1p-23 : 0x1p-52; }
  bool bounded() const { return !lower.empty(); }
  double least(Index j) const { return bounded() ? lower[j] : -kInfinity; }
  double most(Index j) const { return bounded() ? upper[j] : kInfinity; }
  // The nearest value that parameter j can take.
  double nearest(Index j, double x) const {
    return std::clamp<double>(single_x ? static_cast<float>(x) : x, least(j), most(j));
  }
};

enum class RobustLoss { linear, huber, soft_l1, cauchy };

struct LossOptions {
  RobustLoss kind = RobustLoss::linear;
  double scale = 1;  // the residual at which a robust loss stops being quadratic
};

// The cost as an objective on a host space: the mean over the selected rows, if any are selected.
std::unique_ptr<Objective> sum_of_squares(Space& space, Residuals& residuals, Budget& budget,
                                          LossOptions loss);

}  // namespace conjgrad
