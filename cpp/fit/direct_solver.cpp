#include <Eigen/QR>

#include "fit/damped.hpp"
#include "fit/qr.hpp"

namespace conjgrad {
namespace {

class DirectSolver final : public DampedSolver {
 public:
  DirectSolver(const ScaledProblem& problem, Budget& budget, int threads)
      : size_(problem.scale.size()), firm_rank_(size_), gradient_norm_(problem.gradient.norm()) {
    // Each column is measured in units of its own error, so a pivot near 1 is all error.
    const VectorXd errors = problem.norms.cwiseProduct(problem.jacobian.accuracy);
    const Eigen::ArrayX<bool> held = problem.scale.array() == kInfinity;
    const VectorXd factors = (errors.array() > 1e-300 && !held).select(errors.cwiseInverse(), 0);
    reduced_ = compress(problem.jacobian, problem.weights, factors, problem.b, threads, budget);
    if (held.any()) pin(held);
    reduced_.conservativeResize(std::min<Index>(reduced_.rows(), size_), size_ + 1);
    triangular_ = reduced_.rows() == size_ && has_full_rank(reduced_);
    if (!triangular_) drop_unresolved_rows();
    reduced_.leftCols(size_) *=
        held.select(1 / kFirm, errors.cwiseQuotient(problem.scale)).matrix().asDiagonal();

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
      const double curvature = 1 / solve_transposed(damped_, step.u / length).squaredNorm();
      step.damping = search.next(step.damping, length, curvature);
      step.u = solve(step.damping);
    }
    // If no damping was found, the step must still shrink with the radius.
    if (const double length = safe_norm(step.u); length > 1.1 * radius) step.u *= radius / length;
    return step;
  }

  VectorXd newton() override { return damping_ == 0 ? newton_ : newton_ = solve(0); }

  VectorXd again(const VectorXd& gradient) override {
    if (reduced_.rows() < size_ && damping_ == 0) return {};
    return -solve_upper(damped_, solve_transposed(damped_, gradient));
  }

  bool incomplete() const override { return reduced_.rows() < size_; }
  Index rank(bool firmly) const override { return firmly ? firm_rank_ : reduced_.rows(); }

  // By inverse iteration.
  VectorXd weakest() override {
    newton();
    VectorXd v = random_signs(size_, 0);
    for (int half = 0; half < 4; ++half) {
      v = half % 2 ? solve_upper(damped_, v) : solve_transposed(damped_, v);
      v /= safe_norm(v);
    }
    return v;
  }

 private:
  static constexpr double kFirm = 0x1p40;  // times a column's error

  // By a row for each that says that its step is 0.
  void pin(const Eigen::ArrayX<bool>& held) {
    Index row = reduced_.rows();
    reduced_.conservativeResize(row + held.count(), size_ + 1);
    reduced_.bottomRows(held.count()).setZero();
    for (Index j = 0; j < size_; ++j) {
      if (held[j]) reduced_(row++, j) = kFirm;
    }
    triangularize(reduced_);
  }

  void drop_unresolved_rows() {
    const Eigen::ColPivHouseholderQR<MatrixXd> qr(reduced_.leftCols(size_));
    const Index rank = (qr.matrixR().diagonal().array().abs() > kLeastPivot).count();
    firm_rank_ = (qr.matrixR().diagonal().array().abs() > 100 * kLeastPivot).count();
    VectorXd b = reduced_.col(size_);
    for (Index k = 0, rest = b.size(); k < rank; ++k, --rest) {  // b = Qᵀb
      double work;
      b.tail(rest).applyHouseholderOnTheLeft(qr.matrixQR().col(k).tail(rest - 1), qr.hCoeffs()[k],
                                             &work);
    }
    reduced_.setZero(rank, size_ + 1);
    for (Index j = 0; j < size_ && rank > 0; ++j) {
      std::copy_n(&qr.matrixR()(0, j), std::min(j + 1, rank),
                  &reduced_(0, qr.colsPermutation().indices()[j]));
    }
    reduced_.col(size_) = b.head(rank);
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
    return -solve_upper(damped_, damped_.col(size_).head(size_));
  }

  Index size_, firm_rank_;
  double gradient_norm_;
  MatrixXd reduced_;  // [A, b] in no more rows than its rank
  bool triangular_;
  double least_damping_ = 0;
  VectorXd newton_;

  MatrixXd damped_;  // the R of the last solve
  double damping_ = 0;
};

}  // namespace

std::unique_ptr<DampedSolver> direct_solver(const ScaledProblem& problem, Budget& budget,
                                            int threads) {
  return std::make_unique<DirectSolver>(problem, budget, threads);
}

}  // namespace conjgrad
