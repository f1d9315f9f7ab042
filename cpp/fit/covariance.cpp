#include <Eigen/QR>

#include "fit/fit.hpp"
#include "fit/qr.hpp"

namespace conjgrad {
namespace {

// Square, with rows of zeros if the Jacobian is wide.
MatrixXd root_of(const JacobianView& view, int threads, Budget budget) {
  const Index size = view.columns;
  const Jacobian jacobian = Jacobian{view, {}}.with_entries();
  const VectorXd ones = VectorXd::Ones(view.rows);
  const VectorXd units = jacobian.column_norms(ones).unaryExpr(&unit_for);  // keep squares in range
  const MatrixXd upper =
      compress(jacobian, ones, units, VectorXd::Zero(view.rows), threads, budget);
  MatrixXd root = MatrixXd::Zero(size, size);
  for (Index j = 0; j < size; ++j) {
    std::copy_n(&upper(0, j), std::min(j + 1, view.rows), &root(0, j));
    root.col(j) /= units[j];
  }
  return root;
}

MatrixXd product(const MatrixXd& a, const MatrixXd& b) { return a * b; }

// Of the top left corner.
MatrixXd inverse_upper(const MatrixXd& upper, Index size) {
  MatrixXd inverse = MatrixXd::Identity(size, size);
  upper.topLeftCorner(size, size).triangularView<Eigen::Upper>().solveInPlace(inverse);
  return inverse;
}

// An F with FFᵀ = (RᵀR)⁺, with a column for each direction that R resolves, and rows of NaN for the
// parameters that it does not determine. R's columns are in units of their errors.
MatrixXd pseudoinverse_factor(const MatrixXd& root) {
  const Index size = root.rows();
  if (has_full_rank(root)) return inverse_upper(root, size);
  const Eigen::ColPivHouseholderQR<MatrixXd> qr(root);
  const Index rank = (qr.matrixR().diagonal().array().abs() > kLeastPivot).count();

  // With R = [R₁ R₂], the null space is spanned by [-R₁⁻¹R₂; I].
  MatrixXd factor = MatrixXd::Zero(size, rank), null = MatrixXd::Zero(size, size - rank);
  factor.topRows(rank) = inverse_upper(qr.matrixR(), rank);
  if (rank < size) {
    null = -product(factor, qr.matrixR().topRightCorner(rank, size - rank));
    for (Index i = rank; i < size; ++i) null(i, i - rank) = 1;
    MatrixXd upper = null;
    triangularize(upper);
    null = product(null, inverse_upper(upper, size - rank));  // orthonormal
    factor -= product(null, product(null.transpose(), factor));
  }
  MatrixXd unpermuted(size, rank);
  for (Index i = 0; i < size; ++i) {
    // Errors tilt the null space toward each parameter, but only by about its own row of F.
    const bool undetermined = null.row(i).norm() > std::min(10 * factor.row(i).norm(), 0.1);
    unpermuted.row(qr.colsPermutation().indices()[i]) = factor.row(i) * (undetermined ? kNaN : 1);
  }
  return unpermuted;
}

}  // namespace

std::vector<double> triangular_factor(const JacobianView& jacobian, int threads) {
  const MatrixXd root = root_of(jacobian, threads, Budget());
  return {root.data(), root.data() + root.size()};
}

std::vector<double> covariance(const JacobianView& jacobian, Numbers accuracy, Numbers residuals,
                               std::optional<double> cost, int threads,
                               std::function<void()> interrupt) {
  const Index size = jacobian.columns;
  MatrixXd root = root_of(jacobian, threads, Budget({}, std::move(interrupt)));
  VectorXd errors(size);
  for (Index j = 0; j < size; ++j) {
    errors[j] = safe_norm(root.col(j)) * accuracy[j];
    root.col(j) /= errors[j] = errors[j] == 0 ? 1 : errors[j];
  }
  MatrixXd factor = pseudoinverse_factor(root);
  const Index rank = factor.cols(), freedom = std::ssize(residuals) - rank;
  double deviation = 1;
  if (cost) {
    const bool in_range = *cost > 1e-300 && *cost < 1e300;
    const double norm = in_range ? std::sqrt(2 * *cost) : stable_norm(as_eigen(residuals));
    deviation = freedom > 0 ? norm / std::sqrt(freedom) : kNaN;
  }
  if (rank == 0) return std::vector<double>(size * size, kNaN);
  for (Index i = 0; i < size; ++i) factor.row(i) *= deviation / errors[i];
  const MatrixXd result = product(factor, factor.transpose());
  return {result.data(), result.data() + result.size()};
}

}  // namespace conjgrad
