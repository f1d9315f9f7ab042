// Products with a Jacobian, however it is stored.
#pragma once

#include <Eigen/Core>

#include "residuals/residuals.hpp"

namespace conjgrad {

using Eigen::MatrixXd;
using Eigen::VectorXd;

inline Numbers numbers(const VectorXd& v) { return {v.data(), static_cast<std::size_t>(v.size())}; }
inline auto as_eigen(Numbers v) { return Eigen::Map<const VectorXd>(v.data(), std::ssize(v)); }

// As fast as the plain norm, unless that has overflowed or underflowed.
double safe_norm(const auto& v) {
  const double plain = v.norm();
  return plain > 1e-140 && plain < 1e140 ? plain : v.hasNaN() ? plain : v.stableNorm();
}

struct Jacobian {
  JacobianView view;
  Index rows = 0;
  Index columns = 0;
  VectorXd accuracy;  // the relative error of each column

  bool sparse() const { return view.starts != nullptr; }
  bool dense() const { return view.values && !sparse(); }
  auto matrix() const { return Eigen::Map<const MatrixXd>(view.values, rows, columns); }

  // Itself, if it is dense already.
  Jacobian densified() const;
  VectorXd times(const VectorXd& v) const;
  VectorXd transposed_times(const VectorXd& u) const;
  // With the rows multiplied by `weights`. An operator's are estimates.
  VectorXd column_norms(const VectorXd& weights) const;
};

// Signs that look random, and depend on the length and the seed alone.
VectorXd random_signs(Index size, int seed);

}  // namespace conjgrad
