#include "matrix/matrix.hpp"

#include "driver/executor.hpp"
#include "matrix/layouts/plans.hpp"
#include "matrix/weak_regions.hpp"
#include "vector/host_space.hpp"

namespace conjgrad {
namespace {

template <class Given, class S = Given::Scalar>
class Stored final : public Matrix {
 public:
  Stored(const Given& matrix, int threads) : matrix_(matrix), given_(as_given(matrix)) {
    survey = given_->survey(threads);
    read_diagonal();
    if (!one_triangle()) given_->use_both_triangles();
  }

  Product apply(const Vector& v, const Vector& spare) override {
    return {spare,
            in_use().multiply(conjgrad::entries<S>(spare), conjgrad::entries<S>(v), threads)};
  }

  Index width() const override { return given_->multiplies_panels() ? kPanelWidth : 1; }

  void apply_block(Space& space, Block x, Block y) override {
    const Index count = x.size();
    if (count < 4 || width() == 1) return Matrix::apply_block(space, x, y);
    if (!panels_.data()) panels_ = zeros<S>(2 * kPanelWidth * matrix_.rows);
    S *const in = panels_.data(), *const out = in + kPanelWidth * matrix_.rows;
    const auto for_entries = [&](Block block, const auto& visit) {
      Executor{threads}.ranges(matrix_.rows, 256, [&](Index begin, Index end) {
        for (Index c = 0; c < count; ++c) {
          S* const column = conjgrad::entries<S>(block[c]);
          for (Index i = begin; i < end; ++i) visit(column[i], i * kPanelWidth + c);
        }
      });
    };
    for_entries(x, [=](S& entry, Index k) { in[k] = entry; });
    given_->multiply_panel(out, in, threads);
    for_entries(y, [=](S& entry, Index k) { entry = out[k]; });
  }

  void residual(Space&, const Vector& out, const Vector& b, const Vector& x,
                double scale) override {
    using conjgrad::entries;
    given_->residual(entries<S>(out), entries<S>(b), entries<S>(x), scale, threads);
  }

  double relative_error(Space& space, const Vector& residual, double scale,
                        const Vector& x) override {
    const S *const r = conjgrad::entries<S>(residual), *const point = conjgrad::entries<S>(x);
    const double unit = unit_for(space.norm_inf(x)), *const diagonal = survey.diagonal.data();
    const double factor = unit / scale, rounding = space.epsilon() * unit;
    double errors = 0, squares = 0;
#pragma omp simd reduction(+ : errors, squares)
    for (Index i = 0; i < matrix_.rows; ++i) {
      const Wide<S> e = Wide<S>(r[i]) * (diagonal[i] != 0 ? factor / diagonal[i] : 0),
                    own = unit * Wide<S>(point[i]);
      errors += real_dot(e, e), squares += real_dot(own, own);
    }
    // Then no region's error is ten times ‖D⁻¹r‖.
    if (survey.grounded) return std::sqrt(errors / squares);
    if (!regions_) regions_.emplace(matrix_, survey, Executor{threads});
    // That estimate is nearer the error itself than ‖D⁻¹r‖ is, so it may be ten times as large.
    const double in_regions = regions_->square_error(
        [&](Index i) { return factor * Wide<S>(r[i]); },
        [&](Index i) { return rounding * conjgrad::magnitude(Wide<S>(point[i])) * diagonal[i]; });
    return std::sqrt(std::max(errors, in_regions / 100) / squares);
  }

  std::string_view layout() const override { return in_use().name(); }
  double product_cost() const override { return in_use().cost() + miss_cost(); }

  // Earlier solves are the best guess at those to come.
  void adapt(Forecast forecast) override {
    steps_ += forecast.taken;
    if (considered_layouts_ || forecast.left == 0) return;
    if (forecast.columns * (forecast.left + steps_) > kStepsToConvert) convert({});
  }

  bool convert([[maybe_unused]] std::string_view name) override {
    considered_layouts_ = true;
    if constexpr (std::is_base_of_v<CsrPattern, Given> && !kComplex<S>) {
      PlanOptions options{
          .symmetric = one_triangle(), .diagonal = survey.diagonal.data(), .name = name};
      if (name.empty()) options.cost_to_beat = given_->cost();
      const Plan<S> best = best_plan(matrix_, options, threads);
      if (best.build) converted_ = best.build(threads);
      return best.build != nullptr;
    }
    return false;
  }

 private:
  // A conversion costs from 5 to 25 steps, and then saves from a quarter to two thirds of each.
  static constexpr double kStepsToConvert = 40;

  Layout<S>& in_use() const { return converted_ ? *converted_ : *given_; }

  // Of reading x out of cache, where a row's columns are far from those of the row before.
  double miss_cost() const {
    if constexpr (std::is_base_of_v<CsrPattern, Given>) {
      constexpr Index kSampled = 32;
      double far = 0;
      for (Index k = 0; k < kSampled && matrix_.rows > 100'000; ++k) {
        const Index i = 1 + mix(k, 0) % (matrix_.rows - 1);
        if (matrix_.row(i).empty() || matrix_.row(i - 1).empty()) continue;
        far += std::abs(matrix_.column(i, 0) - matrix_.column(i - 1, 0)) > 4096;
      }
      return 60 * far / kSampled * matrix_.entries();
    }
    return 0;
  }

  // A row of zeros may belong to a semidefinite matrix.
  void read_diagonal() {
    const std::span<const double> diagonal(survey.diagonal.data(), matrix_.rows);
    const auto [least, most] = std::ranges::minmax(diagonal);
    survey.sign = most <= 0 && least < 0 ? -1 : 1;
    survey.least_diagonal = std::min(survey.sign * least, survey.sign * most);
    survey.largest_diagonal = std::max(survey.sign * least, survey.sign * most);
    for (Index i = 0; survey.least_diagonal <= 0 && i < matrix_.rows; ++i) {
      const auto empty = [&] {
        return std::ranges::all_of(matrix_.row(i), [](S a) { return a == S{}; });
      };
      if (survey.sign * diagonal[i] < 0 || (diagonal[i] == 0 && !empty())) survey.bad_diagonal = i;
      if (survey.bad_diagonal >= 0) return;
    }
  }

  // Whether steps may read one triangle. A larger asymmetry would take refinements to remove.
  bool one_triangle() const {
    return survey.asymmetry.size <= 16 * std::numeric_limits<Real<S>>::epsilon();
  }

  Given matrix_;
  std::unique_ptr<GivenLayout<S>> given_;
  std::unique_ptr<Layout<S>> converted_;
  Buffer<S> panels_;
  std::optional<WeakRegions> regions_;
  bool considered_layouts_ = false;
  Index steps_ = 0;  // over all solves
};

}  // namespace

std::unique_ptr<Matrix> Matrix::of(const View& view, int threads) {
  const auto store = [&]<class Given>(const Given& given) -> std::unique_ptr<Matrix> {
    require(given.rows > 0, "A has no rows");
    return std::make_unique<Stored<Given>>(given, threads);
  };
  auto matrix = std::visit(store, view);
  matrix->view = view;
  matrix->threads = threads;
  return matrix;
}

}  // namespace conjgrad
