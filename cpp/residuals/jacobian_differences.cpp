#include "residuals/jacobian_differences.hpp"

#include <utility>

#include "base/memory.hpp"
#include "linesearch/line.hpp"

namespace conjgrad {

// Both ways from the centre.
struct JacobianDifferences::CentralDifference {
  double step;
  VectorXd slope;
  double response;  // the norm of the first difference
  double bend;      // and of the second, which holds the noise as well
  double noise;
  // With an ideal step of ∛ε, both the bend and the weighted noise are about that much of the
  // response.
  double flaw;
};

JacobianDifferences::JacobianDifferences(Residuals& function, Budget& budget, Index parameters)
    : function_(function),
      budget_(budget),
      lengths_(parameters),
      norms_(VectorXd::Zero(parameters)) {}

Jacobian JacobianDifferences::at(const VectorXd& x, const VectorXd& residuals,
                                 const VectorXd& weights) {
  const Index rows = residuals.size(), columns = x.size();
  x_ = x;
  residuals_ = &residuals;
  weights_ = &weights;
  epsilon_ = function_.epsilon();
  // Residuals are differences of terms about as large as each parameter's own contribution. That
  // leaves out any large offset, such as a timestamp's, which is usually subtracted exactly.
  const VectorXd terms = VectorXd::NullaryExpr(
      columns, [&](Index j) { return norms_[j] * std::min(std::abs(x[j]), length(j)); });
  rounding_ = epsilon_ * (norm(residuals) + safe_norm(terms));

  const Buffer<double> values(rows * columns);
  Jacobian jacobian{{values.vector(), values.data()}, rows, columns, VectorXd(columns)};
  for (Index j = 0; j < columns; ++j) {
    Eigen::Map<VectorXd> column(values.data() + j * rows, rows);
    needed_ = reserve + (central() ? 2 : 1) * (columns - j - 1);
    if (central() || !forward_column(j, column, jacobian.accuracy[j])) {
      central_column(j, column, jacobian.accuracy[j]);
    }
    budget_.poll();
  }
  calibrated_ = true;
  return jacobian;
}

double JacobianDifferences::length(Index j) const {
  const auto [length, found_at] = lengths_[j];
  const double reach = std::max(std::min(length, 1.0), std::abs(found_at) / 2);
  if (length > 0 && std::abs(x_[j] - found_at) <= reach) return length;
  return std::abs(x_[j]) > 1e-200 ? std::abs(x_[j]) : 1;
}

// Returns the step as it was really taken.
double JacobianDifferences::shift(Index j, double step, VectorXd& rise) {
  const double centre = x_[j], moved = function_.round(centre + step);
  x_[j] = moved;
  rise = as_eigen(function_.evaluate(numbers(x_))) - *residuals_;
  x_[j] = centre;
  return moved - centre;
}

// Returns false if the response is too close to rounding.
bool JacobianDifferences::forward_column(Index j, Eigen::Ref<VectorXd> column, double& accuracy) {
  const double fraction = std::sqrt(epsilon_);
  const double run =
      shift(j, std::max(fraction * length(j), 2 * epsilon_ * std::abs(x_[j])), rise_);
  const double response = norm(rise_);
  column = rise_ * (1 / run);
  norms_[j] = std::isfinite(response) ? response / run : 0;
  accuracy = std::fmin(rounding_ / response + fraction, 1);
  return (std::isfinite(response) && accuracy < std::sqrt(fraction)) ||
         budget_.values_left() < needed_ + 2;
}

void JacobianDifferences::central_column(Index j, Eigen::Ref<VectorXd> column, double& accuracy) {
  const double fraction = std::cbrt(epsilon_), first_step = fraction * length(j);
  CentralDifference best = central_difference(j, first_step);
  const double first_flaw = best.flaw;
  const double likelier = best.bend <= 10 * rounding_ ? 16 : 1.0 / 16;
  search(j, best, first_step, first_flaw, likelier);
  if (best.step == first_step || best.flaw > 0.3) {
    search(j, best, first_step, first_flaw, 1 / likelier);
  }
  if (best.step != first_step && best.flaw < 0.03) lengths_[j] = {best.step / fraction, x_[j]};

  column = best.slope;
  const double bent = best.bend / best.response;
  accuracy =
      std::isfinite(best.bend) ? std::fmin(best.noise / best.response + bent * bent, 1) : fraction;
  norms_[j] = std::isfinite(best.response) ? best.response / (2 * best.step) : 0;
}

auto JacobianDifferences::central_difference(Index j, double step) -> CentralDifference {
  VectorXd up;
  const double ahead = shift(j, step, up), behind = shift(j, -step, rise_);
  const double response = norm(up - rise_), bend = norm(up + rise_ * (-ahead / behind));
  if (!std::isfinite(response)) {  // at the edge of the domain, only one side exists
    up = up.allFinite() ? up / ahead : rise_ / behind;
    return {step, std::move(up), kInfinity, kInfinity, 0, kInfinity};
  }
  const double size = std::min(std::abs(x_[j]), step / std::cbrt(epsilon_));
  const double expected = std::max(rounding_, epsilon_ * response / (2 * step) * size);
  const double noise = bend > 0 ? std::min(expected, bend) : expected;
  const double flaw =
      response > 0 ? std::max(bend, noise / std::cbrt(epsilon_)) / response : kInfinity;
  up = (up - rise_) * (1 / (ahead - behind));
  return {step, std::move(up), response, bend, noise, flaw};
}

// Scales the step by `factor` again and again, for as long as that may help.
void JacobianDifferences::search(Index j, CentralDifference& best, double step, double flaw,
                                 double factor) {
  const double good = sharp_ ? 0 : std::min(50 * std::cbrt(epsilon_), 0.03), size = std::abs(x_[j]);
  // A linear term that is small beside the others needs a step of their size to show its digits.
  const auto is_below_rounding = [&](const CentralDifference& last) {
    return sharp_ && factor > 1 && last.bend <= rounding_ && last.response > 100 * rounding_ &&
           factor * last.response * epsilon_ < rounding_;
  };
  bool below_rounding = is_below_rounding(best);
  for (int rung = 0; rung < 12 && best.flaw > good; ++rung) {
    step *= factor;
    const bool too_short = factor < 1 && step < 4 * epsilon_ * size;
    const bool too_long = factor > 1 && step > std::max(size, 1.0) / 2 && !below_rounding;
    if (too_short || too_long || budget_.values_left() < needed_ + 2) return;
    CentralDifference next = central_difference(j, step);
    const bool worse = next.flaw >= std::exchange(flaw, next.flaw);
    const bool exhausted =
        factor < 1 ? next.response + next.bend <= rounding_ : !std::isfinite(next.response);
    below_rounding = is_below_rounding(next);
    if (next.flaw < best.flaw) best = std::move(next);
    if (exhausted || (worse && best.flaw < 0.3 && !below_rounding)) return;
  }
}

}  // namespace conjgrad
