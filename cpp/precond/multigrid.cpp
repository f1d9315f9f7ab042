#include "precond/multigrid.hpp"

#include "multigrid/hierarchy.hpp"
#include "precond/sample.hpp"
#include "vector/sweep.hpp"

namespace conjgrad {
namespace {

class Multigrid final : public Preconditioner {
 public:
  Multigrid(std::vector<double> near_null, int modes)
      : near_null_(std::move(near_null)), modes_(modes) {}

  Product apply(Space& space, const Vector& r, const Vector& spare) override {
    return with_precision(space, [&]<class T>(T) {
      return Product{spare, apply(entries<T>(r), entries<T>(spare), space.size())};
    });
  }

  bool analyze(const Matrix& A, const Executor&, double) override {
    sample_ = sample_rows(A);
    return true;
  }

  void factor(const Matrix& A, const Executor& executor) override {
    build(A, sample_->unknowns, executor, nullptr);
  }

  void build(const Matrix& A, int unknowns, const Executor& executor, Transfer* transfer) {
    hierarchy_.reset();
    const int modes = near_null_.empty() ? unknowns : modes_;
    Grid grid{equilibrate(A, executor), {}, unknowns, modes, {}};
    require(near_null_.empty() || std::ssize(near_null_) == grid.rows() * modes,
            "near_null must have a row for each of A's");
    scale = A.survey.sign * A.survey.typical_diagonal();
    const double root = std::sqrt(std::abs(scale));
    factors_ = grid.exact.scale;  // it is multiplied by the root once the hierarchy is done with it
    grid.near_null = Buffer<double>(grid.rows() * modes);
    executor.ranges(grid.nodes(), 16'384, [&](Index begin, Index end) {
      for (Index i = begin * unknowns, c = 0; i < end * unknowns;
           ++i, c = c + 1 < unknowns ? c + 1 : 0) {
        const double inverse = 1 / (root * factors_[i]);
        for (int mode = 0; mode < modes; ++mode)
          grid.near_null[i * modes + mode] =
              inverse * (near_null_.empty() ? mode == c : near_null_[i * modes + mode]);
      }
    });
    const bool single = std::visit(
        []<class View>(const View&) { return sizeof(Real<typename View::Scalar>) == 4; }, A.view);
    hierarchy_.emplace(std::move(grid), single ? 1e-6 : 1e-10, executor, transfer);
    for (Index i = 0, rows = real_shape(A).rows; i < rows; ++i) factors_[i] *= root;
    if (!transfer) return;
    for (const Sparse<float>* const P : {&transfer->tentative.P, &transfer->smoothed.P}) {
      for (Index i = 0; i < P->rows; ++i) {
        for (Index k = P->starts[i] * modes; k < P->starts[i + 1] * modes; ++k)
          P->own_values[k] *= factors_[i];
      }
    }
  }

  Cost cost(const Matrix& A, Workload work) const override {
    const auto [rows, entries, dense] = real_shape(A);
    if (dense) return {};
    const double cycle = hierarchy_ ? hierarchy_->cost() : 6.0 * entries + 200.0 * rows;
    // The constant also leaves small matrices to Cholesky, whose steps are certain.
    Cost cost{2e4, 1.5e6 + 9.0 * entries + 70.0 * rows, 5e3 + cycle / 100, 15,
              25.0 * entries + 100.0 * rows};
    if (!sample_) return cost;
    if (sample_->unknowns > 1) cost.steps = 30;
    if (sample_->hubs) cost.factor *= 10;
    if (sample_->smooth < 0.5 || sample_->hubs) cost.steps = std::max(60.0, work.jacobi_steps / 3);
    return cost;
  }

 private:
  // Returns r·z.
  template <class T>
  double apply(const T* r, T* z, Index rows) {
    Sweep sweep(rows, threads, Workers::awake, nullptr);
    const double* const factors = factors_.data();
    float* const input = hierarchy_->input();
    const float* const output = hierarchy_->output();
    // A power of two brings the input well within single precision. It seldom changes.
    for (;;) {
      const double largest =
          sweep.reduce(1, 0, [=, unit = unit_](Index begin, Index end, double* out) {
            double most = 0;
#pragma omp simd reduction(max : most)
            for (Index i = begin; i < end; ++i) {
              const double entry = factors[i] * r[i];
              most = std::max(most, std::abs(entry));
              input[i] = unit * entry;
            }
            *out = most;
          })[0];
      const double unit = std::ldexp(1.0, std::ilogb(unit_for(largest)) / 32 * 32);
      if (unit == std::exchange(unit_, unit)) break;
    }
    hierarchy_->cycle(threads);
    return sweep.reduce(0, 1, [=, inverse = 1 / unit_](Index begin, Index end, double* out) {
      double dot = 0;
#pragma omp simd reduction(+ : dot)
      for (Index i = begin; i < end; ++i) {
        // A row that single precision cannot hold, as under a penalty, is left to its diagonal.
        const double lost = std::abs(input[i]) < 1e-25f ? factors[i] * r[i] : 0;
        dot += double{r[i]} * (z[i] = (inverse * output[i] + lost) * factors[i]);
      }
      *out = dot;
    })[0];
  }

  std::vector<double> near_null_;
  int modes_;
  std::optional<RowSample> sample_;
  std::optional<Hierarchy> hierarchy_;
  Buffer<double> factors_;  // M⁻¹ = diag(factors) cycle diag(factors)
  double unit_ = 1;
};

}  // namespace

std::unique_ptr<Preconditioner> multigrid_with(std::vector<double> near_null, int modes) {
  require(modes <= kMostModes, "near_null may have up to 16 real columns, or 8 complex ones");
  return std::make_unique<Multigrid>(std::move(near_null), modes);
}

LocalLevel local_level(const Matrix& A, std::vector<double> near_null, int modes, int unknowns,
                       const Executor& executor) {
  require(modes > 0 && modes <= kMostModes && unknowns > 0 && real_shape(A).rows % unknowns == 0,
          "the unknowns or the modes do not suit the matrix");
  auto smoother = std::make_unique<Multigrid>(std::move(near_null), modes);
  Transfer transfer;
  smoother->build(A, unknowns, executor, &transfer);
  smoother->threads = executor.threads;
  return {std::move(smoother), std::move(transfer)};
}

std::unique_ptr<Preconditioner> multigrid() { return multigrid_with({}, 0); }

}  // namespace conjgrad
