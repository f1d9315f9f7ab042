#include "fit/damped.hpp"
#include "krylov/krylov_method.hpp"
#include "matrix/layout.hpp"
#include "vector/host_space.hpp"

namespace conjgrad {
namespace {

// AᵀAv for a sparse A, reading each row once. Each part sums into the columns that it touches.
class SparseGram {
 public:
  SparseGram(const ScaledProblem& problem, int threads)
      : view_(*problem.jacobian.sparse), threads_(threads) {
    const Index rows = problem.jacobian.rows, entries = view_.starts[rows];
    const Index count =
        entries < 20'000 ? 1 : std::clamp<Index>(entries / problem.scale.size() / 8, 1, 8) * 2;
    parts_ = Parts(rows, count, [&](Index row) { return view_.starts[row] + 4 * row; });
    values_.resize(entries);
    firsts_.resize(count);
    std::vector<Index> lengths(count);
    const VectorXd factors = problem.scale.cwiseInverse();
    parts_.each(threads, [&](Index part, Index begin, Index end) {
      Index low = factors.size(), high = 0;
      for (Index row = begin; row < end; ++row) {
        for (Index k = view_.starts[row]; k < view_.starts[row + 1]; ++k) {
          const Index column = view_.indices[k];
          values_[k] = problem.weights[row] * view_.values[k] * factors[column];
          low = std::min(low, column);
          high = std::max(high, column + 1);
        }
      }
      firsts_[part] = std::min(low, high);
      lengths[part] = high - firsts_[part];
    });
    for (const Index length : lengths) sums_.emplace_back(length);
  }

  void add_product(Eigen::Map<VectorXd> out, const double* v) {
    parts_.each(threads_, [&](Index part, Index begin, Index end) {
      const Index* const starts = view_.starts;
      const std::int32_t* const columns = view_.indices;
      const double* const values = values_.data();
      double* const sums = sums_[part].setZero().data();
      const Index first = firsts_[part];
      for (Index row = begin; row < end; ++row) {
        double along = 0;
        for (Index k = starts[row]; k < starts[row + 1]; ++k) along += values[k] * v[columns[k]];
        for (Index k = starts[row]; k < starts[row + 1]; ++k) {
          sums[columns[k] - first] += along * values[k];
        }
      }
    });
    for (Index part = 0; part < parts_.count(); ++part) {
      out.segment(firsts_[part], sums_[part].size()) += sums_[part];
    }
  }

 private:
  const Csr<double> view_;
  int threads_;
  Parts parts_;
  VectorXd values_;
  std::vector<Index> firsts_;
  std::vector<VectorXd> sums_;
};

class IterativeSolver final : public DampedSolver, private LinearOperator {
 public:
  IterativeSolver(ScaledProblem problem, Budget& budget, int threads)
      : problem_(std::move(problem)),
        budget_(budget),
        space_(host_space(problem_.scale.size(), threads,
                          problem_.jacobian.sparse ? Workers::awake : Workers::asleep)) {
    if (problem_.jacobian.sparse) gram_.emplace(problem_, threads);
  }

  // A solve is costly, so the damping starts from the last, and almost any length will do.
  DampedStep within(double radius, double last_damping) override {
    DampingSearch search(problem_.gradient.norm(), radius);
    DampedStep step{{}, last_damping / 8};
    for (int trial = 0; trial < 10; ++trial) {
      step.u = solve(step.damping, kRough);
      const double length = step.u.norm();
      const double curvature = -problem_.gradient.dot(step.u) / length / length;
      if (!(length > radius)) {
        if (!(step.damping > 1e-3 * curvature)) step.damping = 0;
        return step;
      }
      step.u *= radius / length;
      step.damping = search.next(step.damping, length, curvature);
      if (length <= 2 * radius) break;
    }
    return step;
  }

  VectorXd newton() override { return solve(0, kFine); }
  VectorXd again(const VectorXd&) override { return {}; }
  bool incomplete() const override { return incomplete_; }

 private:
  // The share of the gradient that a step may leave.
  static constexpr double kRough = 1e-2, kFine = 1e-4;

  VectorXd solve(double damping, double tolerance) {
    damping_ = damping;
    const auto diagonal = problem_.norms.cwiseQuotient(problem_.scale).array().square() + damping;
    const VectorXd inverse = (diagonal > 1e-100).select(diagonal.inverse(), 1);
    DiagonalPreconditioner jacobi(borrow(inverse.data()));
    const auto cg =
        linear_cg({*space_, *this, jacobi, borrow(problem_.gradient.data()), {}, tolerance});
    Budget steps({.iterations = 100 + 10 * space_->size()});
    const Status status = run(*cg, steps, [&] { return !budget_.refusal(); });
    incomplete_ |= cg->finish(status) != Status::converged;
    return -view(cg->x());
  }

  Eigen::Map<VectorXd> view(const Vector& v) const {
    return {conjgrad::entries<double>(v), space_->size()};
  }

  Product apply(const Vector& v, const Vector& spare) override {
    view(spare) = damping_ * view(v);
    if (gram_) {
      gram_->add_product(view(spare), conjgrad::entries<double>(v));
    } else {
      const auto& [jacobian, weights, scale, norms, b, gradient] = problem_;
      const VectorXd rows = jacobian.times(view(v).cwiseQuotient(scale)).cwiseProduct(weights);
      view(spare) += jacobian.transposed_times(rows.cwiseProduct(weights)).cwiseQuotient(scale);
    }
    return {spare};
  }

  double magnitude() const override { return 1 + damping_; }

  ScaledProblem problem_;
  Budget& budget_;
  std::unique_ptr<Space> space_;
  std::optional<SparseGram> gram_;
  double damping_ = 0;
  bool incomplete_ = false;
};

}  // namespace

std::unique_ptr<DampedSolver> iterative_solver(ScaledProblem problem, Budget& budget, int threads) {
  return std::make_unique<IterativeSolver>(std::move(problem), budget, threads);
}

}  // namespace conjgrad
