// An incomplete LDLᴴ factorisation that keeps the largest entries, and does not break down.
//
// Entries are compared with the diagonals of their row and column, so the scaling of the unknowns
// does not matter. If a pivot fails, the factorisation begins again with safer settings.
// For diffusion-like matrices, what is dropped goes onto the diagonal (Gustafsson's modification),
// which keeps the factor right on smooth vectors.
//
// Where the matrix allows, the rows are eliminated from both ends at once, toward a separator in
// the middle. That is as good an ordering as the natural one, and takes two threads.
#include "matrix/real_form.hpp"
#include "precond/elimination.hpp"
#include "precond/preconditioner.hpp"
#include "vector/host_space.hpp"

namespace conjgrad {
namespace cholesky {
namespace {

// From the top, from the bottom, and the separator.
template <class S>
using Factor = std::array<Front<S>, 3>;
constexpr int kSeparator = 2;

struct Plan {
  Index middle;    // the first row of the bottom half; the size, if there is no such half
  bool diffusion;  // whether the modification applies
};

bool reaches_above(const CsrPattern& matrix, Index row, Index middle) {
  return matrix.starts[row] < matrix.starts[row + 1] && matrix.indices[matrix.starts[row]] < middle;
}

// Where to cut the matrix; at its end, if it is small or the separator would be large.
Index find_middle(const CsrPattern& matrix) {
  const Index half = Parts(matrix.rows, 2, [&](Index row) { return matrix.starts[row]; }).end(0);
  Index touching = 0;
  for (Index row = half; row < matrix.rows; ++row) touching += reaches_above(matrix, row, half);
  if (Parts::count_for(matrix.entries()) == 1 || touching > matrix.rows / 5) return matrix.rows;
  return std::max<Index>(half - touching / 2, 0);  // evens out the two halves
}

// Whether each row's other entries are negative, and together no larger than its diagonal.
template <class S>
bool like_diffusion(const Csr<S>& matrix, const Survey& survey, int threads) {
  const auto misfits = [&](Index, Index begin, Index end) {
    for (Index i = begin; i < end; ++i) {
      double sum = 0, positive = 0;
      for (Index k = matrix.starts[i]; k < matrix.starts[i + 1]; ++k) {
        const double entry = survey.sign * std::real(matrix.values[k]);
        sum += entry, positive += std::max(entry, 0.0);
      }
      const double diagonal = std::abs(survey.diagonal[i]);
      if (sum < -1e-5 * diagonal || positive > 1.01 * diagonal) return 1.0;
    }
    return 0.0;
  };
  return !kComplex<S> && parts_of(matrix).sum(threads, misfits) == 0;
}

// The top half in order, the bottom half in reverse, and last the rows of the bottom half that
// touch the top.
template <class S>
void order_rows(const Csr<S>& matrix, Index middle, Factor<S>& fronts) {
  fronts[0].rows.resize(middle);
  std::iota(fronts[0].rows.begin(), fronts[0].rows.end(), 0);
  for (Index row = middle; row < matrix.rows; ++row) {
    fronts[reaches_above(matrix, row, middle) ? kSeparator : 1].rows.push_back(row);
  }
  std::ranges::reverse(fronts[1].rows);
}

// Of A, or of -A if that is the positive one.
template <class S>
Factor<S> factorize(const Csr<S>& matrix, const Matrix& A, const Plan& plan,
                    const Executor& executor) {
  const double* const diagonal = A.survey.diagonal.data();
  const int threads = executor.threads;
  Factor<S> fronts;
  order_rows(matrix, plan.middle, fronts);
  const Buffer<Column> ranks(matrix.rows);
  Column rank = 0;
  for (const Front<S>& front : fronts) {
    for (const Column row : front.rows) ranks[row] = rank++;
  }
  // Moving all of it would spread the large eigenvalues, the more so the smaller the matrix.
  const double modification = 1 / (1 + 50 / std::pow(matrix.rows, 0.75));
  Settings settings{A.survey.sign * unit_for(A.magnitude()), plan.diffusion ? modification : 0};

  const std::vector<Column> none, &separator = fronts[kSeparator].rows;
  const auto elimination = [&](int front, Index first, const std::vector<Column>& beyond) {
    return Elimination<S>(matrix, diagonal, ranks.data(), fronts[front], first, beyond);
  };
  std::array halves{elimination(0, 0, separator), elimination(1, fronts[0].size(), separator)};
  auto middle = elimination(kSeparator, matrix.rows - std::ssize(separator), none);
  // A large enough shift makes the matrix diagonally dominant, and then no pivot can fail.
  for (;; settings.fall_back()) {
    std::atomic<bool> failed = false;
    pool::for_blocks(2, threads, [&](Index half) { halves[half].begin(settings); });
    for (; !failed && !(halves[0].done() && halves[1].done()); executor.poll()) {
      pool::for_blocks(2, threads, [&](Index half) { halves[half].proceed(failed); });
    }
    for (middle.begin(settings, halves); !failed && !middle.done(); executor.poll()) {
      middle.proceed(failed);
    }
    if (!failed) return fronts;
  }
}

// z = (LDLᴴ)⁻¹ r. Returns r·z.
template <class S>
double solve(Factor<S>& fronts, S* z, const S* r, int threads) {
  Front<S>& middle = fronts[kSeparator];
  if (fronts[1].size() == 0) threads = 1;
  std::array<double, 2> dots;
  pool::for_blocks(2, threads, [&](Index half) {
    Front<S>& front = fronts[half];
    for (Index j = 0; j < front.size(); ++j) front.work[j] = r[front.rows[j]];
    std::fill_n(&front.work[front.size()], middle.size(), 0);
    dots[half] = front.forward();
  });
  const auto beyond = [&](int half) { return &fronts[half].work[fronts[half].size()]; };
  for (Index j = 0; j < middle.size(); ++j) {
    middle.work[j] = Wide<S>(r[middle.rows[j]]) + beyond(0)[j] + beyond(1)[j];
  }
  const double dot = dots[0] + dots[1] + middle.forward();
  middle.backward(z);
  pool::for_blocks(2, threads, [&](Index half) {
    std::copy_n(middle.work.data(), middle.size(), beyond(half));
    fronts[half].backward(z);
  });
  return dot;
}

// Calls visit with A's compressed rows. Returns false if it has none.
bool visit_sparse(const Matrix& A, const auto& visit) {
  const auto if_sparse = [&]<class View>(const View& view) {
    if constexpr (std::is_base_of_v<CsrPattern, View>) visit(view);
    return std::is_base_of_v<CsrPattern, View>;
  };
  return std::visit(if_sparse, A.view);
}

class IncompleteCholesky final : public Preconditioner {
  Product apply(Space&, const Vector& r, const Vector& spare) override {
    return {spare, solve_(spare, r)};
  }

  Cost cost(const Matrix& A, Workload work) const override {
    const auto [rows, entries, dense] = real_shape(A);
    // On a larger matrix, its two threads would be too few.
    if (dense || entries > 2'000'000) return {};
    const double serial =
        plan_ && plan_->middle == rows && Parts::count_for(entries + rows) > 1 ? 2 : 1;
    // The modified factor needs about the square root of Jacobi's steps; the plain one an eighth.
    const double steps = work.jacobi_steps, modified = 3 * std::sqrt(steps);
    return {1.0 * entries, 5e4 + serial * (11.0 * entries + 50.0 * rows),
            serial * (0.36 * entries + 3.0 * rows),
            !plan_             ? std::min(modified, steps / 8)
            : plan_->diffusion ? modified
                               : steps / 8,
            10.0 * entries + 70.0 * rows};
  }

  bool analyze(const Matrix& A, const Executor& executor, double) override {
    const auto plan = [&](const auto& matrix) {
      plan_ = {find_middle(matrix), like_diffusion(matrix, A.survey, executor.threads)};
    };
    require(visit_sparse(A, plan), "incomplete Cholesky needs a sparse matrix");
    return true;
  }

  void factor(const Matrix& A, const Executor& executor) override {
    scale = A.survey.sign / unit_for(A.magnitude());
    visit_sparse(A, [&]<class S>(const Csr<S>& matrix) {
      solve_ = [this, fronts = factorize(matrix, A, *plan_, executor)](const Vector& z,
                                                                       const Vector& r) mutable {
        return solve(fronts, entries<S>(z), entries<S>(r), threads);
      };
    });
  }

  std::optional<Plan> plan_;
  std::function<double(const Vector& z, const Vector& r)> solve_;
};

}  // namespace
}  // namespace cholesky

std::unique_ptr<Preconditioner> incomplete_cholesky() {
  return std::make_unique<cholesky::IncompleteCholesky>();
}

}  // namespace conjgrad
