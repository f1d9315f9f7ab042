#include "fit/damped.hpp"
#include "krylov/krylov_method.hpp"
#include "vector/host_space.hpp"

namespace conjgrad {
namespace {

class IterativeSolver final : public DampedSolver, private LinearOperator {
 public:
  IterativeSolver(ScaledProblem problem, SparseMemory& memory, const Executor& executor)
      : problem_(std::move(problem)),
        memory_(memory),
        executor_(executor),
        formable_(problem_.jacobian.sparse &&
                  NormalEquations::affordable(*problem_.jacobian.sparse)),
        space_(host_space(problem_.scale.size(), executor.threads,
                          formable_ ? Workers::awake : Workers::asleep)),
        diagonal_(problem_.norms.cwiseQuotient(problem_.scale).array().square()) {}

  // A solve is costly, so it does not search for the damping. The radius is only a safeguard.
  DampedStep within(double radius, double damping) override {
    VectorXd u = solve(damping, kRough);
    const double length = u.norm(), curvature = -problem_.gradient.dot(u) / length / length;
    if (length > 4 * radius) return {4 * radius / length * u, std::max(damping, curvature)};
    return {std::move(u), damping > 1e-3 * curvature ? damping : 0};
  }

  VectorXd newton() override { return solve(0, kFine); }
  VectorXd again(const VectorXd& gradient) override {
    if (!matrix_ || memory_.assembled_by.lock() != token_) return {};
    return iterate(*matrix_, *memory_.preconditioner, gradient, kRough, most_steps()).first;
  }
  bool incomplete() const override { return incomplete_; }

 private:
  // The share of the gradient that a step may leave.
  static constexpr double kRough = 1e-2, kFine = 1e-4;

  // Without blocks, forming the normal equations costs more than this many steps by products.
  static constexpr Index kStepsForDigit = 40;

  VectorXd solve(double damping, double tolerance) {
    damping_ = damping;
    if (!formable_ || !(memory_.normal || NormalEquations::has_blocks(*problem_.jacobian.sparse))) {
      const auto diagonal = diagonal_.array() + damping;
      const VectorXd inverse = (diagonal > 1e-100).select(diagonal.inverse(), 1);
      DiagonalPreconditioner jacobi(borrow(inverse.data()));
      const Index limit = formable_ ? -kStepsForDigit * std::log10(tolerance) : most_steps();
      auto [u, solved] = iterate(*this, jacobi, problem_.gradient, tolerance, limit);
      if (solved || !formable_) return incomplete_ |= !solved, u;
    }
    matrix_ = form();
    auto [u, solved] =
        iterate(*matrix_, *memory_.preconditioner, problem_.gradient, tolerance, most_steps());
    return incomplete_ |= !solved, u;
  }

  Index most_steps() const { return 100 + 10 * space_->size(); }

  std::unique_ptr<Matrix> form() {
    const Csr<double>& jacobian = *problem_.jacobian.sparse;
    auto& [preconditioner, normal, assembled_by] = memory_;
    const bool assembled = assembled_by.lock() == token_,
               known = assembled || (normal && normal->suits(jacobian));
    if (!known) normal.emplace(jacobian, executor_);
    if (!assembled) {
      const VectorXd factors = problem_.scale.cwiseInverse();
      normal->assemble(jacobian.values, problem_.weights.data(), factors.data(), executor_);
      assembled_by = token_;
    }
    // A gauge freedom is damped by no more than the errors of the normal equations.
    for (Index j = 0; j < diagonal_.size(); ++j) {
      const double error = 1e-14 + 100 * std::pow(std::min(problem_.jacobian.accuracy[j], 1e-3), 2);
      const double entry = diagonal_[j] * (1 + error) + damping_;
      normal->diagonal(j) = entry > 1e-100 ? entry : 1;
    }
    preconditioner->update(known);
    return Matrix::of(Csr<double>(normal->product), executor_.threads);
  }

  // The step, and whether it met the tolerance.
  std::pair<VectorXd, bool> iterate(LinearOperator& A, Preconditioner& M, const VectorXd& gradient,
                                    double tolerance, Index limit) {
    // A fit takes several steps.
    const auto cg = linear_cg({.space = *space_,
                               .A = A,
                               .M = M,
                               .b = borrow(gradient.data()),
                               .rtol = tolerance,
                               .executor = executor_,
                               .columns = 8});
    Budget steps({.iterations = limit});
    const Status status = run(*cg, steps, [&] { return !executor_.budget->refusal(); });
    const bool solved = cg->finish(status) == Status::converged;
    executor_.poll();
    return {-view(cg->x()), solved};
  }

  Eigen::Map<VectorXd> view(const Vector& v) const {
    return {conjgrad::entries<double>(v), space_->size()};
  }

  Product apply(const Vector& v, const Vector& spare) override {
    const auto& [jacobian, weights, scale, norms, b, gradient] = problem_;
    const VectorXd rows = jacobian.times(view(v).cwiseQuotient(scale)).cwiseProduct(weights);
    view(spare) = damping_ * view(v) +
                  jacobian.transposed_times(rows.cwiseProduct(weights)).cwiseQuotient(scale);
    return {spare};
  }

  double magnitude() const override { return 1 + damping_; }

  ScaledProblem problem_;
  SparseMemory& memory_;
  const Executor executor_;
  const bool formable_;  // whether the normal equations are sparse
  const std::unique_ptr<Space> space_;
  const VectorXd diagonal_;  // of the same, undamped
  const std::shared_ptr<int> token_ = std::make_shared<int>();
  std::unique_ptr<Matrix> matrix_;
  double damping_ = 0;
  bool incomplete_ = false;
};

}  // namespace

std::unique_ptr<DampedSolver> iterative_solver(ScaledProblem problem, SparseMemory& memory,
                                               const Executor& executor) {
  return std::make_unique<IterativeSolver>(std::move(problem), memory, executor);
}

}  // namespace conjgrad
