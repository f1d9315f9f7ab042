#include <Eigen/QR>
#include <bit>

#include "base/pool.hpp"
#include "fit/damped.hpp"

namespace conjgrad {
namespace {

// Replaces the matrix by the R of its QR.
void triangularize(MatrixXd& matrix) {
  const Eigen::HouseholderQR<Eigen::Ref<MatrixXd>> in_place(matrix);
  matrix = MatrixXd(
      matrix.topRows(std::min(matrix.rows(), matrix.cols())).triangularView<Eigen::Upper>());
}

// The R of [diag(weights) J diag(factors), b], from blocks of rows that stay in cache.
MatrixXd compress(const ScaledProblem& problem, const VectorXd& factors, int threads) {
  const Jacobian jacobian = problem.jacobian.densified();
  const Index rows = problem.b.size(), width = factors.size() + 1;
  const Index block = std::max(8 * width, 32'768 / width);
  const Index parts = std::bit_floor<std::size_t>(
      std::clamp<Index>(rows / std::min(block, 4 * width + 4096), 1, 16));
  std::vector<MatrixXd> triangles(parts, MatrixXd(0, width));
  pool::for_throwing_blocks(parts, threads, [&](Index part) {
    MatrixXd& triangle = triangles[part];
    for (Index first = rows * part / parts, end = rows * (part + 1) / parts; first < end;
         first += block) {
      const Index count = std::min(block, end - first);
      triangle.conservativeResize(triangle.rows() + count, width);
      triangle.bottomRows(count) << problem.weights.segment(first, count).asDiagonal() *
                                        jacobian.matrix().middleRows(first, count) *
                                        factors.asDiagonal(),
          problem.b.segment(first, count);
      triangularize(triangle);
    }
  });
  if (parts == 1) return triangles[0];
  MatrixXd stack(parts * width, width);
  for (Index part = 0; part < parts; ++part) {
    stack.middleRows(part * width, width) = triangles[part];
  }
  triangularize(stack);
  return stack;
}

// Of a triangle, roughly, by one inverse iteration. The diagonal can be far above it.
double least_singular_value(const Eigen::Ref<const MatrixXd>& upper) {
  const auto triangle = upper.triangularView<Eigen::Upper>();
  const VectorXd once = triangle.transpose().solve(random_signs(upper.rows(), 0));
  return std::min(once.norm() / triangle.solve(once).norm(),
                  upper.diagonal().cwiseAbs().minCoeff());
}

class DirectSolver final : public DampedSolver {
 public:
  DirectSolver(const ScaledProblem& problem, int threads)
      : size_(problem.scale.size()), gradient_norm_(problem.gradient.norm()) {
    // Each column is measured in units of its own error, so a pivot near 1 is all error.
    const VectorXd errors = problem.norms.cwiseProduct(problem.jacobian.accuracy);
    const VectorXd factors = (errors.array() > 1e-300).select(errors.cwiseInverse(), 0);
    reduced_ = compress(problem, factors, threads);
    reduced_.conservativeResize(std::min(reduced_.rows(), size_), size_ + 1);
    triangular_ = reduced_.rows() == size_ && least_singular_value(reduced_.leftCols(size_)) > 1e2;
    if (!triangular_) drop_unresolved_rows();
    reduced_.leftCols(size_) *= errors.cwiseQuotient(problem.scale).asDiagonal();

    // Just enough to pick the shortest of the steps that do equally well.
    if (reduced_.rows() < size_) {
      const VectorXd norms = reduced_.leftCols(size_).rowwise().norm();
      least_damping_ = norms.size() > 0 ? std::pow(1e-10 * norms.minCoeff(), 2) + 1e-300 : 1;
    }
    newton_ = solve(0);
  }

  DampedStep within(double radius, double) override {
    DampedStep step{newton(), 0};
    DampingSearch search(gradient_norm_, radius);
    for (int trial = 0; trial < 30; ++trial) {
      const double length = step.u.norm();
      if (length <= 1.1 * radius && (step.damping == 0 || length >= 0.8 * radius)) break;
      const double curvature = 1 / triangle().transpose().solve(step.u / length).squaredNorm();
      step.damping = search.next(step.damping, length, curvature);
      step.u = solve(step.damping);
    }
    return step;
  }

  VectorXd newton() override { return damping_ == 0 ? newton_ : newton_ = solve(0); }

  VectorXd again(const VectorXd& gradient) override {
    if (reduced_.rows() < size_ && damping_ == 0) return {};
    return -triangle().solve(triangle().transpose().solve(gradient));
  }

  bool incomplete() const override { return reduced_.rows() < size_; }

 private:
  void drop_unresolved_rows() {
    const Eigen::ColPivHouseholderQR<MatrixXd> qr(reduced_.leftCols(size_));
    const Index rank = (qr.matrixR().diagonal().array().abs() > 4).count();
    VectorXd b = reduced_.col(size_);
    b.applyOnTheLeft(qr.householderQ().transpose());
    const MatrixXd kept = qr.matrixR().topRows(rank).triangularView<Eigen::Upper>();
    reduced_.resize(rank, size_ + 1);
    reduced_ << kept * qr.colsPermutation().transpose(), b.head(rank);
  }

  auto triangle() const
      -> const Eigen::TriangularView<const Eigen::Block<const MatrixXd>, Eigen::Upper> {
    return damped_.topLeftCorner(size_, size_).triangularView<Eigen::Upper>();
  }

  VectorXd solve(double damping) {
    damping_ = damping;
    damped_ = reduced_;
    if (damping > 0 || !triangular_) {
      damped_.conservativeResize(reduced_.rows() + size_, size_ + 1);
      damped_.bottomRows(size_).setZero();
      damped_.bottomRows(size_).diagonal().setConstant(std::sqrt(damping + least_damping_));
      triangularize(damped_);
    }
    return -triangle().solve(damped_.col(size_).head(size_));
  }

  Index size_;
  double gradient_norm_;
  MatrixXd reduced_;  // [A, b] in no more rows than its rank
  bool triangular_;
  double least_damping_ = 0;
  VectorXd newton_;

  MatrixXd damped_;  // the R of the last solve
  double damping_ = 0;
};

}  // namespace

std::unique_ptr<DampedSolver> direct_solver(const ScaledProblem& problem, int threads) {
  return std::make_unique<DirectSolver>(problem, threads);
}

}  // namespace conjgrad
