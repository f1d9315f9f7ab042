#include "precond/stored_matrix.hpp"

#include <optional>

#include "matrix/dense.hpp"
#include "matrix/layouts/plans.hpp"
#include "precond/incomplete_cholesky.hpp"
#include "vector/host_space.hpp"

namespace conjgrad {
namespace {

// The part that dense and sparse matrices share. Given is the layout of the matrix as given.
template <class S, class Given>
class Stored : public StoredMatrix {
 public:
  Applied multiply(const Vector& v, const Vector& spare) final {
    return {spare, active().multiply(entries<S>(spare), entries<S>(v), threads)};
  }

  void residual(const Vector& out, const Vector& b, const Vector& x, double scale) final {
    given_.residual(entries<S>(out), entries<S>(b), entries<S>(x), scale, threads);
  }

  Preconditioning preconditioning() override {
    if (preconditioner() == PreconditionerKind::none || least_diagonal_ == magnitude_) return {};
    if (!jacobi_.data()) build_jacobi();
    return {jacobi_.vector()};
  }

  PreconditionerKind preconditioner() const override {
    return wanted == PreconditionerKind::none ? wanted : PreconditionerKind::jacobi;
  }

  std::string_view layout() const final { return converted_ ? converted_->name() : given_.name(); }

 protected:
  Stored(Given given, Index size, Survey survey) : given_(std::move(given)), size_(size) {
    survey_ = std::move(survey);
  }

  // `empty_row(i)` says whether row i is all zeros, which a semidefinite matrix may have.
  template <class EmptyRow>
  void read_diagonal(const EmptyRow& empty_row) {
    const double* const diagonal = survey_.diagonal.data();
    double least = diagonal[0];
    for (Index i = 0; i < size_; ++i) {
      least = std::min(least, diagonal[i]);
      magnitude_ = std::max(magnitude_, diagonal[i]);
    }
    least_diagonal_ = least;
    for (Index i = 0; least <= 0 && i < size_ && bad_diagonal_ < 0; ++i) {
      if (diagonal[i] < 0 || (diagonal[i] == 0 && !empty_row(i))) bad_diagonal_ = i;
    }
  }

  // Whether steps may read one triangle. A larger asymmetry would take cycles to refine away.
  bool symmetric() const {
    return survey_.asymmetry.size <= 16 * std::numeric_limits<Real<S>>::epsilon();
  }
  Layout<S>& active() { return converted_ ? *converted_ : given_; }

  Given given_;
  std::unique_ptr<Layout<S>> converted_;
  Index size_;

 private:
  // Relative to the middle of its range, so that it is in range whatever the scale of the matrix.
  void build_jacobi() {
    constexpr int parts = kComplex<S> ? 2 : 1;
    using Limits = std::numeric_limits<Real<S>>;
    const double largest = Limits::max() * Limits::epsilon();
    const double middle =
        least_diagonal_ > 0 ? std::sqrt(least_diagonal_) * std::sqrt(magnitude_) : magnitude_;
    jacobi_ = Buffer<Real<S>>(parts * size_);
    for (Index k = 0; k < parts * size_; ++k) {
      const double diagonal = survey_.diagonal[k / parts];
      jacobi_[k] = diagonal > 0 ? std::clamp(middle / diagonal, 1 / largest, largest) : 1;
    }
  }

  double least_diagonal_ = 0;
  Buffer<Real<S>> jacobi_;
};

template <class S>
bool all_zero(const S* begin, const S* end) {
  return std::all_of(begin, end, [](S entry) { return entry == S{}; });
}

template <class S>
class StoredDense final : public Stored<S, Dense<S>> {
 public:
  StoredDense(const S* values, Index size, int threads)
      : Stored<S, Dense<S>>({values, size}, size, {}) {
    this->survey_ = this->given_.survey(threads);
    this->read_diagonal(
        [&](Index i) { return all_zero(values + i * size, values + (i + 1) * size); });
    if (!this->symmetric()) this->given_.use_both_triangles();
  }
};

template <class S>
class StoredSparse final : public Stored<S, CsrLayout<S>> {
  using Base = Stored<S, CsrLayout<S>>;

 public:
  StoredSparse(const Csr<S>& matrix, Survey survey)
      : Base(CsrLayout<S>(matrix), matrix.size, std::move(survey)), matrix_(matrix) {
    this->read_diagonal([&](Index i) {
      return all_zero(matrix.values + matrix.starts[i], matrix.values + matrix.starts[i + 1]);
    });
  }

  PreconditionerKind preconditioner() const override {
    const bool cholesky = this->wanted == PreconditionerKind::cholesky ||
                          (this->wanted == PreconditionerKind::automatic && factor_);
    return cholesky ? PreconditionerKind::cholesky : Base::preconditioner();
  }

  Preconditioning preconditioning() override {
    if (preconditioner() != PreconditionerKind::cholesky) return Base::preconditioning();
    factorise();
    return {.apply = [this](const Vector& r, const Vector& spare) {
      return Applied{spare, factor_->solve(entries<S>(spare), entries<S>(r), this->threads)};
    }};
  }

  bool adapt(Index taken, double left) override {
    steps_ += taken;
    if (left == 0) return false;
    // Earlier solves are the best guess at those to come.
    const double expected = left + steps_;
    if (!considered_layouts_ && expected > kStepsToConvert) convert({});
    if (this->wanted != PreconditionerKind::automatic || factor_ || !cholesky_pays(expected)) {
      return false;
    }
    factorise();
    return true;
  }

  bool convert(std::string_view name) override {
    considered_layouts_ = true;
    if constexpr (kComplex<S>) {
      return false;
    } else {
      Plan<S> best{name.empty() ? this->given_.cost() : std::numeric_limits<double>::max()};
      const auto consider = [&](std::string_view candidate, const auto& plan_for) {
        if (!name.empty() && name != candidate) return;
        if (Plan<S> plan = plan_for(); plan.cost < best.cost) best = std::move(plan);
      };
      if (this->symmetric()) {
        consider("blocks2", [&] { return plan_blocks<S, 2>(matrix_); });
        consider("blocks3", [&] { return plan_blocks<S, 3>(matrix_); });
        consider("diagonals", [&] { return plan_diagonals(matrix_, best.cost, this->threads); });
      }
      // Slices take a pass to plan, which is skipped if their bytes alone lose. Mirroring them
      // gains nothing in cache.
      const double bytes = (sizeof(S) + 2.0) * matrix_.entries();
      if (this->symmetric() && (bytes > kCacheBytes || !name.empty()) &&
          best.cost > 6.5 * matrix_.entries()) {
        consider("mirrored slices", [&] {
          return plan_mirrored_slices(matrix_, this->survey_.diagonal.data(), this->threads);
        });
      }
      if (best.cost > bytes) {
        consider("slices", [&] { return plan_slices(matrix_, this->threads); });
      }
      if (best.build) this->converted_ = best.build(this->threads);
      return best.build != nullptr;
    }
  }

 private:
  // A conversion costs from 5 to 25 steps, and then saves from a quarter to two thirds of each.
  static constexpr double kStepsToConvert = 40;

  bool cholesky_pays(double steps) {
    const Workload work{matrix_.size, matrix_.entries(), sizeof(S), this->active().cost(), steps};
    return conjgrad::cholesky_pays(work, [&] { return plan(); });
  }

  const CholeskyPlan& plan() {
    if (!plan_) plan_ = plan_cholesky(matrix_, this->survey_.diagonal.data(), this->threads);
    return *plan_;
  }

  void factorise() {
    if (factor_) return;
    factor_.emplace(matrix_, plan(), this->survey_.diagonal.data(), unit_for(this->magnitude_),
                    this->threads, this->interrupt);
  }

  Csr<S> matrix_;
  std::optional<CholeskyPlan> plan_;
  std::optional<IncompleteCholesky<S>> factor_;
  bool considered_layouts_ = false;
  Index steps_ = 0;  // over all solves
};

}  // namespace

template <class S>
std::unique_ptr<StoredMatrix> StoredMatrix::sparse(const Csr<S>& matrix, Index stored,
                                                   int threads) {
  return std::make_unique<StoredSparse<S>>(matrix, conjgrad::survey(matrix, stored, threads));
}

template <class S>
std::unique_ptr<StoredMatrix> StoredMatrix::dense(const S* values, Index size, int threads) {
  return std::make_unique<StoredDense<S>>(values, size, threads);
}

#define INSTANTIATE(S)                                                                    \
  template std::unique_ptr<StoredMatrix> StoredMatrix::sparse(const Csr<S>&, Index, int); \
  template std::unique_ptr<StoredMatrix> StoredMatrix::dense(const S*, Index, int);
CONJGRAD_FOR_SCALARS(INSTANTIATE)

}  // namespace conjgrad
