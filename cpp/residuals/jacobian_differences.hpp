// A Jacobian from residuals alone.
//
// Each parameter's step is relative to that parameter, unless a central difference shows that the
// residuals bend across it or barely respond. Then a better step is searched for, and remembered.
#pragma once

#include <utility>
#include <vector>

#include "driver/budget.hpp"
#include "residuals/jacobian.hpp"

namespace conjgrad {

class JacobianDifferences {
 public:
  JacobianDifferences(Residuals& function, Budget& budget, Index parameters);

  // Norms are taken with the rows multiplied by `weights`.
  Jacobian at(const VectorXd& x, const VectorXd& residuals, const VectorXd& weights);

  // Differences are forward, at half of the cost and the digits, after the first and until this.
  void refine() { refined_ = true; }
  // From now on, takes the best step that there is, not just a good one. That gains five digits for
  // a parameter that enters linearly. Returns false if it already does.
  bool sharpen() { return !std::exchange(sharp_, true); }
  bool refined() const { return refined_; }
  bool central() const { return refined_ || !calibrated_; }
  // The calls that the next Jacobian needs, at least.
  Index cost() const { return (central() ? 2 : 1) * std::ssize(lengths_); }
  // Calls of the budget that a search for a better step must leave.
  Index reserve = 0;

 private:
  struct CentralDifference;
  struct Length {
    double length = 0;  // of which steps are a fraction; 0 for the parameter's own size
    double found_at = 0;
  };

  double length(Index j) const;
  double shift(Index j, double step, VectorXd& rise);
  bool forward_column(Index j, Eigen::Ref<VectorXd> column, double& accuracy);
  void central_column(Index j, Eigen::Ref<VectorXd> column, double& accuracy);
  CentralDifference central_difference(Index j, double step);
  void search(Index j, CentralDifference& best, double first_step, double first_flaw,
              double factor);
  double norm(const auto& v) const { return safe_norm(v.cwiseProduct(*weights_)); }

  Residuals& function_;
  Budget& budget_;
  std::vector<Length> lengths_;
  VectorXd norms_;  // of the last Jacobian's columns
  bool calibrated_ = false;
  bool refined_ = false;
  bool sharp_ = false;

  // Of the Jacobian being taken.
  VectorXd x_, rise_;
  const VectorXd* residuals_ = nullptr;
  const VectorXd* weights_ = nullptr;
  double epsilon_ = 0;
  double rounding_ = 0;  // the likely norm of the residuals' errors
  Index needed_ = 0;     // calls, for the columns still to come
};

}  // namespace conjgrad
