// A Jacobian from residuals alone.
//
// Each parameter's step is relative to that parameter, unless a central difference shows that the
// residuals curve across it or barely change. Then a better step is searched for, and remembered.
#pragma once

#include "problem/differences.hpp"
#include "residuals/jacobian.hpp"

namespace conjgrad {

class JacobianDifferences {
 public:
  JacobianDifferences(Residuals& function, Budget& budget, Index parameters)
      : function_(function),
        budget_(budget),
        engine_(budget, parameters, function.single_x),
        lengths_(parameters),
        norms_(VectorXd::Zero(parameters)) {}

  // Norms are taken with the rows multiplied by `weights`. `hidden` is the norm of rows that must
  // not be taken for constant, though their rounding may hide any response.
  Jacobian at(const VectorXd& x, const VectorXd& residuals, const VectorXd& weights,
              double hidden) {
    const Index rows = residuals.size(), columns = x.size();
    x_ = x;
    residuals_ = &residuals;
    weights_ = &weights;
    epsilon_ = function_.epsilon();
    least_noise_ = epsilon_ * hidden;
    // Residuals are differences of terms about as large as each parameter's own contribution. That
    // leaves out any large offset, such as a timestamp's, which is usually subtracted exactly.
    const VectorXd terms = VectorXd::NullaryExpr(
        columns, [&](Index j) { return norms_[j] * std::min(std::abs(x[j]), length(j)); });
    rounding_ = epsilon_ * (norm(residuals) + safe_norm(terms));

    const Buffer<double> values(rows * columns);
    Jacobian jacobian{
        {.rows = rows, .columns = columns, .dense = values.data(), .owner = values.vector()},
        VectorXd(columns)};
    engine_.for_coordinates(nullptr, central(), reserve, [&](Index j) {
      const VectorXd::MapType column(values.data() + j * rows, rows);
      if (central() || !forward_column(j, column, jacobian.accuracy[j])) {
        central_column(j, column, jacobian.accuracy[j]);
      }
    });
    calibrated_ = true;
    return jacobian;
  }

  // Differences are forward, at half of the cost and the digits, after the first and until this.
  void refine() { engine_.central = true; }
  // From now on, takes the best step that there is, not just a good one. That gains five digits for
  // a parameter that enters linearly. Returns false if it already does.
  bool sharpen() { return !std::exchange(sharp_, true); }
  bool refined() const { return engine_.central; }
  bool central() const { return engine_.central || !calibrated_; }
  // The calls that the next Jacobian needs, at least.
  Index cost() const { return engine_.cost(central()); }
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

  struct Length {
    double length = 0;  // of which steps are a fraction; 0 for the parameter's own size
    double found_at = 0;
  };

  double length(Index j) const {
    const auto [length, found_at] = lengths_[j];
    const double radius = std::max(std::min(length, 1.0), std::abs(found_at) / 2);
    if (length > 0 && std::abs(x_[j] - found_at) <= radius) return length;
    return std::abs(x_[j]) > 1e-200 ? std::abs(x_[j]) : 1;
  }

  double shift(Index j, double step, VectorXd& rise) {
    return engine_.shift({x_.data(), x_.size(), false}, j, step, [&] {
      ++budget_.values;
      rise = as_eigen(function_.evaluate(numbers(x_))) - *residuals_;
    });
  }

  // Returns false if the response is too close to rounding.
  bool forward_column(Index j, VectorXd::MapType column, double& accuracy) {
    const double fraction = std::sqrt(epsilon_);
    const double run =
        shift(j, std::max(fraction * length(j), 2 * epsilon_ * std::abs(x_[j])), rise_);
    const double response = norm(rise_);
    column = rise_ * (1 / run);
    norms_[j] = std::isfinite(response) ? response / run : 0;
    accuracy = std::fmin(rounding_ / response + fraction, 1);
    return (std::isfinite(response) && accuracy < std::sqrt(fraction)) || !engine_.affords(2);
  }

  void central_column(Index j, VectorXd::MapType column, double& accuracy) {
    const double fraction = std::cbrt(epsilon_), first_step = fraction * length(j);
    CentralDifference best = central_difference(j, first_step);
    const double first_error = best.error;
    const double likelier = best.second <= 10 * rounding_ ? 16 : 1.0 / 16;
    search(j, best, first_step, first_error, likelier);
    if (best.step == first_step || best.error > 0.3) {
      search(j, best, first_step, first_error, 1 / likelier);
    }
    if (best.step != first_step && best.error < 0.03) lengths_[j] = {best.step / fraction, x_[j]};

    column = best.slope;
    const double ratio = best.second / best.response;
    accuracy = std::isfinite(best.second) ? std::fmin(best.noise / best.response + ratio * ratio, 1)
                                          : fraction;
    norms_[j] = std::isfinite(best.response) ? best.response / (2 * best.step) : 0;
  }

  CentralDifference central_difference(Index j, double step) {
    VectorXd up;
    const double ahead = shift(j, step, up), behind = shift(j, -step, rise_);
    const double response = norm(up - rise_), second = norm(up + rise_ * (-ahead / behind));
    if (!std::isfinite(response)) {  // at the edge of the domain, only one side exists
      up = up.allFinite() ? up / ahead : rise_ / behind;
      return {step, std::move(up), kInfinity, kInfinity, 0, kInfinity};
    }
    const double size = std::min(std::abs(x_[j]), step / std::cbrt(epsilon_));
    const double expected = std::max(rounding_, epsilon_ * response / (2 * step) * size);
    const double noise = second > 0 ? std::max(std::min(expected, second), least_noise_) : expected;
    const double error =
        response > 0 ? std::max(second, noise / std::cbrt(epsilon_)) / response : kInfinity;
    up = (up - rise_) * (1 / (ahead - behind));
    return {step, std::move(up), response, second, noise, error};
  }

  // Scales the step by `factor` again and again, for as long as that may help.
  void search(Index j, CentralDifference& best, double step, double error, double factor) {
    const double good = sharp_ ? 0 : std::min(50 * std::cbrt(epsilon_), 0.03),
                 size = std::abs(x_[j]);
    // A small linear term needs a step of the others' size to show its digits.
    const auto is_below_rounding = [&](const CentralDifference& last) {
      return sharp_ && factor > 1 && last.second <= rounding_ && last.response > 100 * rounding_ &&
             factor * last.response * epsilon_ < rounding_;
    };
    bool below_rounding = is_below_rounding(best);
    for (int trial = 0; trial < 12 && best.error > good; ++trial) {
      step *= factor;
      const bool too_short = factor < 1 && step < 4 * epsilon_ * size;
      const bool too_long = factor > 1 && step > std::max(size, 1.0) / 2 && !below_rounding;
      if (too_short || too_long || !engine_.affords(2)) return;
      CentralDifference next = central_difference(j, step);
      const bool worse = next.error >= std::exchange(error, next.error);
      const bool exhausted =
          factor < 1 ? next.response + next.second <= rounding_ : !std::isfinite(next.response);
      below_rounding = is_below_rounding(next);
      if (next.error < best.error) best = std::move(next);
      if (exhausted || (worse && best.error < 0.3 && !below_rounding)) return;
    }
  }

  double norm(const auto& v) const { return safe_norm(v.cwiseProduct(*weights_)); }

  Residuals& function_;
  Budget& budget_;
  Differences engine_;
  std::vector<Length> lengths_;
  VectorXd norms_;  // of the last Jacobian's columns
  bool calibrated_ = false;
  bool sharp_ = false;

  // Of the Jacobian being taken.
  VectorXd x_, rise_;
  const VectorXd* residuals_ = nullptr;
  const VectorXd* weights_ = nullptr;
  double epsilon_ = 0, least_noise_ = 0;
  double rounding_ = 0;  // the likely norm of the residuals' errors
};

}  // namespace conjgrad
