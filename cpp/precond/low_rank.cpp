// M = FFᵀ + D, for a dense matrix that is near to low rank plus a diagonal, as a kernel matrix is.
//
// F is a randomly pivoted partial Cholesky factor of A - μI, where μ estimates λmin (Chen, Epperly,
// Tropp and Webber, 2022). Pivots are proposed in blocks and thinned by rejection (Epperly, Tropp
// and Webber, 2024). D is the rest of the diagonal, and Woodbury's identity gives M⁻¹.
#include <random>

#include "cholesky/factor.hpp"
#include "precond/preconditioner.hpp"
#include "vector/host_space.hpp"

namespace conjgrad {
namespace {

constexpr Index kProposed = 96;  // pivots at a time
constexpr Index kRowBlock = 384;
constexpr double kApplying = 0.4;  // nanoseconds for each entry of F

double set_up_cost(double rows, double rank) { return 1e6 + 0.012 * rows * rank * (rank + 500); }

Index most_rank(Index rows) { return std::max(rows / 5, std::min(rows, kProposed)); }

// Of A / scale.
class PivotedCholesky {
 public:
  PivotedCholesky(const Matrix& A, double scale, const Executor& executor)
      : rows(real_shape(A).rows),
        F(rows * (most_rank(rows) + kProposed)),
        rest(rows),
        A_(A),
        unit_(1 / scale),
        executor_(executor) {
    const Buffer<double> roots = inverse_roots(A, executor);
    for (Index i = 0; i < rows; ++i) rest[i] = std::abs(unit_) / roots[i] / roots[i];
    floor_ = 1e-13 * std::ranges::max(rest);
    shift = 0.98 * std::min(least_eigenvalue(roots), std::ranges::min(rest));
    for (double& entry : rest) entry -= shift;
  }

  // Adds columns while they save time. Returns false once it seems that no rank is within `limit`.
  bool extend(double limit) {
    double before = kInfinity, trace_before = 0;
    for (Index rank_before = 0; rank < most_rank(rows) && time(rank, trace()) < before;) {
      if (rank_before > 0) {
        // The trace is taken to go on falling as the same power of the rank.
        const double power = std::log(trace() / trace_before) / std::log(1.0 * rank / rank_before);
        double least = kInfinity;
        for (double r = rank; r <= most_rank(rows); r *= 1.2)
          least = std::min(least, time(r, trace() * std::pow(r / rank, power)));
        if (least > limit) return false;
      }
      before = time(rank_before = rank, trace_before = trace());
      if (!add_block()) break;
    }
    return true;
  }

  // They grow as the root of the condition, which is about 1 + trace / (μ rank).
  double steps(double rank, double trace) const {
    return 10 * std::sqrt(1 + trace / (shift + floor_) / (rank + 1));
  }
  double trace() const { return std::reduce(rest.begin(), rest.end()); }
  double diagonal(Index i) const { return rest[i] + shift + floor_; }

  const Index rows;
  Index rank = 0;
  const Buffer<double> F;    // by columns
  std::vector<double> rest;  // of the diagonal of A - μI
  double shift = 0;

 private:
  double time(double rank, double trace) const {
    return set_up_cost(rows, rank) + steps(rank, trace) * (0.05 * rows + kApplying * rank) * rows;
  }

  // These rows of A, into the next columns of F.
  double* read(const std::vector<Index>& pivots) {
    double* const columns = &F[rank * rows];
    executor_.each(pivots.size(), [&](Index k) {
      double* const column = columns + k * rows;
      read_row(A_, pivots[k], 0, column);
      for (Index i = 0; i < rows; ++i) column[i] *= unit_;
      column[pivots[k]] -= shift;
    });
    return columns;
  }

  // That of the rows most like one row, which are nearly dependent but for μ. By inverse iteration.
  double least_eigenvalue(const Buffer<double>& roots) {
    const Index size = std::min(kProposed, rows);
    std::vector<Index> near(rows);
    std::iota(near.begin(), near.end(), 0);
    const double* columns = read({Index(random_() % rows)});
    std::ranges::partial_sort(near, near.begin() + size, {},
                              [&](Index i) { return -std::abs(columns[i]) * roots[i]; });
    near.resize(size);
    columns = read(near);
    std::vector<double> L(size * size), x(size);
    for (Index k = 0; k < size * size; ++k) L[k] = columns[k / size * rows + near[k % size]];
    if (!kernels_.factor(L.data(), size, size, size, {floor_, floor_})) return 0;
    for (double& entry : x) entry = uniform() - 0.5;
    double norm = 1;
    for (int step = 0; step < 30; ++step) {
      kernels_.forward(L.data(), size, size, x.data(), 1);
      kernels_.backward(L.data(), size, size, x.data(), 1);
      norm = std::sqrt(std::inner_product(x.begin(), x.end(), x.begin(), 0.0));
      for (double& entry : x) entry /= norm;
    }
    return 1 / norm;
  }

  // Returns false if no pivot was worth taking.
  bool add_block() {
    std::vector<double> totals(rows);
    std::partial_sum(rest.begin(), rest.end(), totals.begin());
    std::vector<Index> pivots(kProposed);
    for (Index& pivot : pivots)
      pivot = std::lower_bound(totals.begin(), totals.end() - 1, uniform() * totals.back()) -
              totals.begin();
    double* const columns = read(pivots);
    // The proposed rows of F, and the Schur complement among them.
    const Index size = kProposed;
    std::vector<double> G(size * rank + 1), S(size * size);
    for (Index k = 0; k < size * rank; ++k) G[k] = F[k / size * rows + pivots[k % size]];
    for (Index k = 0; k < size * size; ++k) S[k] = columns[k / size * rows + pivots[k % size]];
    kernels_.subtract_product(
        {S.data(), size, {G.data(), 1, size}, {G.data(), 1, size}, size, size, rank});

    const std::vector<Index> kept = thin(pivots, S);
    const Index count = kept.size();
    for (Index a = 0; a < count; ++a) {
      if (kept[a] != a) std::copy_n(columns + kept[a] * rows, rows, columns + a * rows);
      for (Index j = 0; j < rank; ++j) G[j * size + a] = G[j * size + kept[a]];
      for (Index b = a; b < count; ++b) S[a * size + b] = S[kept[a] * size + kept[b]];
    }
    executor_.ranges(count > 0 ? rows : 0, kRowBlock, [&](Index begin, Index end) {
      kernels_.subtract_product({columns + begin,
                                 rows,
                                 {&F[begin], 1, rows},
                                 {G.data(), 1, size},
                                 end - begin,
                                 count,
                                 rank});
      kernels_.divide(columns + begin, rows, end - begin, S.data(), size, count);
      for (const double* column = columns; column < columns + count * rows; column += rows) {
        for (Index i = begin; i < end; ++i)
          rest[i] = std::max(rest[i] - column[i] * column[i], 0.0);
      }
    });
    rank += count;
    return count > 0;
  }

  // Takes each proposal with the probability that it would still have been drawn with, and factors
  // S on those. A pivot far below μ is the error in μ.
  std::vector<Index> thin(const std::vector<Index>& pivots, std::vector<double>& S) {
    std::vector<Index> kept;
    for (Index j = 0; j < kProposed; ++j) {
      double* const column = &S[j * kProposed];
      if (!(column[j] > std::max(uniform() * rest[pivots[j]], 0.05 * shift + floor_))) continue;
      kept.push_back(j);
      column[j] = 1 / std::sqrt(column[j]);
      for (Index i = j + 1; i < kProposed; ++i) column[i] *= column[j];
      for (Index c = j + 1; c < kProposed; ++c) {
        for (Index i = c; i < kProposed; ++i) S[c * kProposed + i] -= column[i] * column[c];
      }
    }
    return kept;
  }

  double uniform() { return 0x1p-31 * random_(); }

  const Matrix& A_;
  const double unit_;
  const Executor& executor_;
  const DenseKernels<double>& kernels_ = dense_kernels<double>();
  double floor_;  // the rounding of the entries
  std::minstd_rand random_;
};

class LowRank final : public Preconditioner {
 public:
  Product apply(Space& space, const Vector& r, const Vector& spare) override {
    apply_block(space, {&r, 1}, {&spare, 1});
    return {spare};
  }

  Index width() const override { return 2 * kSolveWidth; }

  // With W = D^-½ F, M⁻¹ = D^-½ (I - W (I + WᵀW)⁻¹ Wᵀ) D^-½.
  void apply_block(Space& space, Block r, Block z) override {
    const Index rows = space.size(), count = r.size(), width = this->width();
    const Executor executor{threads};
    std::vector<double> v(rows * count), y(rank_ * width);
    for (Index c = 0; c < count; ++c) {
      const HostEntries column(space, r[c]);
      for (Index i = 0; i < rows; ++i) v[i * count + c] = factors_[i] * column[i];
    }
    // y is one panel of the core's solves after another.
    const auto for_panels = [&](const auto& body) {
      for (Index c = 0; c < count; c += kSolveWidth)
        body(&v[c], &y[c * rank_], std::min<Index>(kSolveWidth, count - c));
    };
    executor.ranges(rank_, 8, [&](Index begin, Index end) {
      for_panels([&](double* v, double* y, Index m) {
        kernels_.subtract_product({y + begin * kSolveWidth,
                                   kSolveWidth,
                                   {v, 1, count},
                                   {&W_[begin * rows], rows, 1},
                                   m,
                                   end - begin,
                                   rows});
      });
    });
    for (double& entry : y) entry = -entry;
    if (rank_ > 0) for_panels([&](double*, double* y, Index) { core_->solve(y, kSolveWidth, 1); });
    executor.ranges(rank_ > 0 ? rows : 0, 1024, [&](Index begin, Index end) {
      // A few columns at a time, so that each is a stream.
      for (Index j = 0; j < rank_; j += 16) {
        for_panels([&](double* v, double* y, Index m) {
          kernels_.subtract_product({v + begin * count,
                                     count,
                                     {y + j * kSolveWidth, 1, kSolveWidth},
                                     {&W_[j * rows + begin], 1, rows},
                                     m,
                                     end - begin,
                                     std::min<Index>(16, rank_ - j)});
        });
      }
    });
    for (Index c = 0; c < count; ++c) {
      const HostEntries column(space, z[c]);
      for (Index i = 0; i < rows; ++i) column.set(i, factors_[i] * v[i * count + c]);
    }
  }

  // Only the values can say whether the rank is low.
  bool analyze(const Matrix& A, const Executor& executor, double limit) override {
    W_ = {};
    scale = A.survey.sign * A.survey.typical_diagonal();
    PivotedCholesky partial(A, scale, executor);
    if (!partial.extend(limit / kBeyondRivals)) return false;
    rank_ = partial.rank, W_ = partial.F, steps_ = partial.steps(rank_, partial.trace());
    factors_.resize(partial.rows);
    for (Index i = 0; i < partial.rows; ++i) factors_[i] = 1 / std::sqrt(partial.diagonal(i));
    return pivoted_ = true;
  }

  void factor(const Matrix& A, const Executor& executor) override {
    if (!pivoted_) analyze(A, executor, kInfinity);
    pivoted_ = false;
    const Index rows = factors_.size();
    if (rank_ == 0) return;
    executor.each(rank_, [&](Index j) {
      for (Index i = 0; i < rows; ++i) W_[j * rows + i] *= factors_[i];
    });
    // -WᵀW, by tiles on and below the diagonal.
    std::vector<double> gram(rank_ * rank_);
    const Index tiles = (rank_ + 191) / 192;
    executor.each(tiles * tiles, [&](Index tile) {
      const Index i = tile / tiles * 192, j = tile % tiles * 192;
      if (i < j) return;
      kernels_.subtract_product({&gram[j * rank_ + i],
                                 rank_,
                                 {&W_[i * rows], rows, 1},
                                 {&W_[j * rows], rows, 1},
                                 std::min<Index>(192, rank_ - i),
                                 std::min<Index>(192, rank_ - j),
                                 rows,
                                 nullptr,
                                 nullptr,
                                 i - j});
    });
    const auto read = [&](Column j, const Column* place, double* out) {
      for (Index i = j; i < rank_; ++i) out[place[i]] = (i == j) - gram[j * rank_ + i];
    };
    if (!core_.emplace(Supernodes::dense(rank_)).factor(read, {0.5, 0.5}, executor))
      throw Breakdown{};
  }

  Cost cost(const Matrix& A, Workload work) const override {
    const auto [rows, entries, dense] = real_shape(A);
    if (!dense) return {};
    const double rank = rank_ > 0 ? rank_ : kProposed + rows / 16;
    return {0, set_up_cost(rows, rank) / (pivoted_ ? 2 : 1),
            kApplying / std::min(work.columns, Index{5}) * rows * rank, steps_,
            8.0 * rows * most_rank(rows)};
  }

 private:
  const DenseKernels<double>& kernels_ = dense_kernels<double>();
  Index rank_ = 0;
  double steps_ = 12;
  bool pivoted_ = false;  // whether W is still F
  Buffer<double> W_;
  std::vector<double> factors_;  // D^-½
  std::optional<CholeskyFactor<double>> core_;
};

}  // namespace

std::unique_ptr<Preconditioner> low_rank() { return std::make_unique<LowRank>(); }

}  // namespace conjgrad
