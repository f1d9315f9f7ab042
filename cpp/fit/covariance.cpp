#include <Eigen/QR>

#include "cholesky/factor.hpp"
#include "fit/fit.hpp"
#include "fit/qr.hpp"
#include "matrix/normal_equations.hpp"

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

// Of a residual; 1 with no cost.
double standard_deviation(Numbers residuals, std::optional<double> cost, Index rank) {
  if (!cost) return 1;
  const double norm =
      *cost > 1e-300 && *cost < 1e300 ? std::sqrt(2 * *cost) : stable_norm(as_eigen(residuals));
  return std::ssize(residuals) > rank ? norm / std::sqrt(residuals.size() - rank) : kNaN;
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
  const Index rank = factor.cols();
  const double deviation = standard_deviation(residuals, cost, rank);
  if (rank == 0) return std::vector<double>(size * size, kNaN);
  for (Index i = 0; i < size; ++i) factor.row(i) *= deviation / errors[i];
  const MatrixXd result = product(factor, factor.transpose());
  return {result.data(), result.data() + result.size()};
}

std::vector<double> variances(const JacobianView& view, Numbers accuracy, Numbers residuals,
                              std::optional<double> cost, int threads,
                              std::function<void()> interrupt) {
  if (!NormalEquations::affordable(*view.sparse)) return {};
  Budget budget({}, std::move(interrupt));
  const Executor executor{threads, &budget};
  const Index size = view.columns;
  const Jacobian jacobian{view, {}};
  const VectorXd ones = VectorXd::Ones(std::max(view.rows, size)),
                 norms = jacobian.column_norms(ones.head(view.rows));
  const VectorXd factors = (norms.array() > 0).select(norms.cwiseInverse(), 0);
  NormalEquations normal(*view.sparse, executor);
  normal.assemble(view.sparse->values, ones.data(), factors.data(), executor);
  CholeskyFactor<double> factor(*Supernodes::of(normal.product, kInfinity, executor));
  // Without pivoting, a null pivot may hold far more than the rounding of its own entries.
  const double least = std::clamp(1e4 * std::pow(std::ranges::max(accuracy), 2), 1e-8, 1e-4);
  factor.factor({normal.product, Buffer<double>(borrow(ones.data()))}, {least, -kInfinity},
                executor);

  // What a solve fails to recover of a random vector is its part in the null space.
  const std::vector<Column>& rank = factor.pattern.rank;
  const VectorXd random = random_signs(size, 0);
  const VectorXd product =
      jacobian.transposed_times(jacobian.times(random.cwiseProduct(factors))).cwiseProduct(factors);
  std::vector<double> recovered(size), out(size);
  for (Index j = 0; j < size; ++j) recovered[rank[j]] = product[j];
  factor.solve(recovered.data(), 1, threads);
  const std::vector<double> diagonal = factor.inverse_diagonal(executor);
  const double deviation = standard_deviation(
      residuals, cost, size - factor.null_pivots() - (norms.array() == 0).count());
  for (Index j = 0; j < size; ++j) {
    const bool determined = std::abs(recovered[rank[j]] - random[j]) < 1e-4;
    out[j] = determined ? diagonal[rank[j]] * std::pow(deviation * factors[j], 2) : kNaN;
  }
  return out;
}

}  // namespace conjgrad
