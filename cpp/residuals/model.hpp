// Residuals, their loss and their Jacobian together.
#pragma once

#include "residuals/jacobian_differences.hpp"
#include "residuals/loss.hpp"

namespace conjgrad {

// Costs and gradients carry the square of the loss's unit.
struct Trial {
  VectorXd x;
  VectorXd residuals;
  double cost;
};

struct Linearized : Trial {
  VectorXd weights;  // of the rows
  Jacobian jacobian;
  VectorXd gradient;
};

class Model {
 public:
  Model(Residuals& function, Budget& budget, Index parameters, LossOptions loss_options)
      : function(function), loss(loss_options), budget_(budget) {
    if (!function.has_jacobian()) differences.emplace(function, budget, parameters);
  }

  Residuals& function;
  SquaresLoss loss;
  std::optional<JacobianDifferences> differences;

  // The calls that a trial and its Jacobian need, at least.
  Index cost() const { return 1 + (differences ? differences->cost() : 0); }

  // Whether the Jacobian rests on the caller's word, for its entries or its pattern.
  bool trusts_caller() const { return !differences || function.sparsity; }

  Trial evaluate(VectorXd x) {
    for (Index j = 0; j < x.size(); ++j) x[j] = function.nearest(j, x[j]);
    ++budget_.values;
    VectorXd residuals = as_eigen(function.evaluate(numbers(x)));
    const double cost = loss.cost(residuals);
    return {std::move(x), std::move(residuals), cost};
  }

  // The move, with each entry cut short at its bound.
  VectorXd clipped(const VectorXd& x, const VectorXd& move) const {
    if (!function.bounded()) return move;
    return move.cwiseMin(as_eigen(function.upper) - x).cwiseMax(as_eigen(function.lower) - x);
  }
  // The same, so that it can be taken either way.
  VectorXd reversible(const VectorXd& x, const VectorXd& move) const {
    return -clipped(x, -clipped(x, move));
  }

  Linearized linearize(Trial at) {
    ++budget_.gradients;
    VectorXd weights = loss.weights(at.residuals);
    Jacobian jacobian = differences ? by_differences(at, weights) : given(at);
    // A column is no more accurate than the sums over it.
    jacobian.accuracy.array() += 0x1p-52 * (4 + std::sqrt(weights.size()) / 4);
    VectorXd gradient =
        jacobian.transposed_times(weights.cwiseProduct(at.residuals).cwiseProduct(weights));
    return {std::move(at), std::move(weights), std::move(jacobian), std::move(gradient)};
  }

 private:
  Jacobian by_differences(const Trial& at, const VectorXd& weights) {
    if (!loss.robust()) return differences->at(at.x, at.residuals, weights, 0);
    const VectorXd influence = loss.influence(at.residuals, weights);
    return differences->at(at.x, at.residuals, influence,
                           safe_norm((influence - weights).cwiseProduct(at.residuals)));
  }

  Jacobian given(const Trial& at) {
    return {function.jacobian(numbers(at.x)), VectorXd::Constant(at.x.size(), function.epsilon())};
  }

  Budget& budget_;
};

}  // namespace conjgrad
