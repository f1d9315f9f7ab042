// A Jacobian from residuals alone. Given its pattern, columns that share no row share their calls.
//
// Each parameter's step is relative to that parameter, unless a central difference shows that the
// residuals curve across it or barely change. Then a better step is searched for, and remembered.
#pragma once

#include "matrix/colouring.hpp"
#include "problem/differences.hpp"
#include "residuals/jacobian.hpp"

namespace conjgrad {

class JacobianDifferences {
 public:
  JacobianDifferences(Residuals& function, Budget& budget, Index parameters);

  // Norms are taken with the rows multiplied by `weights`. `hidden` is the norm of rows that must
  // not be taken for constant, though their rounding may hide any response.
  Jacobian at(const VectorXd& x, const VectorXd& residuals, const VectorXd& weights, double hidden);

  // Differences are forward, at half of the cost and the digits, after the first and until this.
  void refine() { engine_.central = true; }
  // From now on, takes the best step that there is, not just a good one. That gains five digits for
  // a parameter that enters linearly. Returns false if it already does.
  bool sharpen() { return !std::exchange(sharp_, true); }
  bool refined() const { return engine_.central; }
  bool central() const { return engine_.central || !calibrated_; }
  // The calls that the next Jacobian needs, at least; and a central one.
  Index cost() const { return engine_.cost(central()); }
  Index central_cost() const { return engine_.cost(true); }
  // Calls of the budget that a search for a better step must leave.
  Index reserve = 0;

 private:
  // Both ways from the centre.
  struct CentralDifference {
    double step;
    VectorXd slope;
    double response;  // the norm of the first difference
    double second;    // and of the second, which holds the noise as well
    double noise;
    // Relative to the response. With an ideal step it is about ∛ε.
    double error;
  };

  // A move of one parameter, and the response of its rows.
  struct Shift {
    double step, run;  // as it was wanted, and as it was taken
    VectorXd rise;
  };

  // A column that is being taken. Its step is scaled by `factor` again and again, for as long as
  // that may help, and then perhaps the other way.
  struct Search {
    Index j;
    double rounding;  // the likely norm of its rows' errors
    Shift up, down;
    CentralDifference best, last;
    double first_step, first_error, step, factor;
    int trials;
    bool reversed, below_rounding;
  };

  struct Length {
    double length = 0;  // of which steps are a fraction; 0 for the parameter's own size
    double found_at = 0;
  };

  void estimate_rounding();
  void differentiate(std::span<const Column> group);
  bool keep_forward(const Search& column);
  void keep_central(const Search& column);
  void write(Index j, const VectorXd& values, double factor);

  void shift(Shift Search::* which);
  void take_central_differences();
  CentralDifference central_difference(Search& column) const;
  bool propose_step(Search& column) const;
  void judge_step(Search& column, double error_before) const;
  bool below_rounding(const Search& column, const CentralDifference& last) const;

  double length(Index j) const;
  double norm(Index j, const auto& v) const;

  Residuals& function_;
  Budget& budget_;
  const std::optional<Colouring> colouring_;
  Differences engine_;  // whose coordinates are the groups
  std::vector<Length> lengths_;
  VectorXd norms_;  // of the last Jacobian's columns
  bool calibrated_ = false;
  bool sharp_ = false;

  // Of the Jacobian being taken.
  VectorXd x_, moved_, accuracy_, roundings_;
  Buffer<double> values_;
  const VectorXd* residuals_ = nullptr;
  const VectorXd* weights_ = nullptr;
  double epsilon_ = 0, least_noise_ = 0;
  std::vector<Search> searches_;
  std::vector<Search*> open_;
};

}  // namespace conjgrad
