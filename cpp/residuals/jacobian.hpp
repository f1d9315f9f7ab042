// Products with a Jacobian, however it is stored.
#pragma once

#include <Eigen/Core>

#include "residuals/residuals.hpp"

namespace conjgrad {

using Eigen::MatrixXd;
using Eigen::VectorXd;

inline Numbers numbers(const VectorXd& v) { return {v.data(), static_cast<std::size_t>(v.size())}; }
inline auto as_eigen(Numbers v) { return Eigen::Map<const VectorXd>(v.data(), std::ssize(v)); }

// Scaled, so that it neither overflows nor underflows.
double stable_norm(const VectorXd& v);

// As fast as the plain norm, unless that has overflowed or underflowed.
double safe_norm(const auto& v) {
  const double plain = v.norm();
  return (plain > 1e-140 && plain < 1e140) || std::isnan(plain) ? plain : stable_norm(v);
}

struct Jacobian : JacobianView {
  VectorXd accuracy;  // the relative error of each column

  auto matrix() const { return Eigen::Map<const MatrixXd>(dense, rows, columns); }

  // Itself, unless it is an operator.
  Jacobian with_entries() const;
  // Some rows of diag(weights) J diag(factors), by columns `stride` apart. Not for an operator.
  void write_rows(double* out, Index stride, Index first, Index count, const VectorXd& weights,
                  const VectorXd& factors) const;
  VectorXd times(const VectorXd& v) const;
  VectorXd transposed_times(const VectorXd& u) const;
  // With the rows multiplied by `weights`. An operator's are estimates.
  VectorXd column_norms(const VectorXd& weights) const;
};

// Signs that look random, and depend on the length and the seed alone.
VectorXd random_signs(Index size, int seed);

}  // namespace conjgrad
