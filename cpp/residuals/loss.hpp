// The cost of residuals r: the sum of ½ scale² ρ(z), with z = (r / scale)².
#pragma once

#include <Eigen/Core>

#include "residuals/residuals.hpp"

namespace conjgrad {

using Eigen::VectorXd;

class SquaresLoss {
 public:
  explicit SquaresLoss(LossOptions options) : options_(options) {}

  // A power of two on every residual, which keeps their squares in range.
  double unit = 1;

  bool robust() const { return options_.kind != RobustLoss::linear; }

  double cost(const VectorXd& r) const {
    if (!robust()) return (unit * r).squaredNorm() / 2;
    return each(r,
                [&](double size, double t) {
                  const double square = unit * size * (unit * size);
                  switch (options_.kind) {
                    case RobustLoss::huber: return t <= 1 ? square / 2 : square / t * (1 - 0.5 / t);
                    case RobustLoss::soft_l1: return square / (1 + root(t));
                    default: return t < 1e-8 ? square / 2 : square / t / t * log_root(t);
                  }
                })
        .sum();
  }

  // √ρ', times the unit. With these row factors, plain least squares has the cost's gradient.
  VectorXd weights(const VectorXd& r) const {
    if (!robust()) return VectorXd::Constant(r.size(), unit);
    return each(r, [&](double, double t) {
      switch (options_.kind) {
        case RobustLoss::huber: return t <= 1 ? unit : unit / std::sqrt(t);
        case RobustLoss::soft_l1: return unit / std::sqrt(root(t));
        default: return unit / root(t);
      }
    });
  }

  // How much an error in each row of J matters. Under Huber's loss an outlier has little weight in
  // the Hessian, but pulls on the gradient as hard as any row.
  VectorXd influence(const VectorXd& r, const VectorXd& weights) const {
    return weights.array().max(weights.array().square() / unit * r.array().abs() / options_.scale);
  }

  // The root of (ρ' + 2zρ'') / ρ', or of `floor` if that is more: the share of its weight that each
  // row keeps in the Hessian (Triggs et al., "Bundle adjustment: a modern synthesis", 2000).
  VectorXd stiffness(const VectorXd& r, double floor) const {
    if (!robust()) return VectorXd::Ones(r.size());
    return each(r, [&](double, double t) {
      const double share = options_.kind == RobustLoss::huber     ? t <= 1
                           : options_.kind == RobustLoss::soft_l1 ? 1 / (1 + t * t)
                                                                  : 2 / (1 + t * t) - 1;
      return std::sqrt(std::max(share, floor));
    });
  }

 private:
  // √(1 + t²) and its logarithm, for a t whose square may overflow.
  static double root(double t) { return t < 1e150 ? std::sqrt(1 + t * t) : t; }
  static double log_root(double t) { return t < 1e150 ? std::log1p(t * t) / 2 : std::log(t); }

  // f(|r|, √z) of each residual.
  VectorXd each(const VectorXd& r, const auto& f) const {
    return r.cwiseAbs().unaryExpr([&](double size) { return f(size, size / options_.scale); });
  }

  LossOptions options_;
};

}  // namespace conjgrad
