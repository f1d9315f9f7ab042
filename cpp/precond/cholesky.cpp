// A complete Cholesky factor. That of a dense matrix is in single precision, if that will do.
#include "cholesky/factor.hpp"
#include "precond/preconditioner.hpp"
#include "vector/host_space.hpp"

namespace conjgrad {
namespace {

// Nanoseconds for each.
constexpr double kSparseFlop = 0.012, kDenseFlop = 0.002;

class Cholesky final : public Preconditioner {
 public:
  Product apply(Space& space, const Vector& r, const Vector& spare) override {
    apply_block(space, {&r, 1}, {&spare, 1});
    return {spare};
  }

  Index width() const override { return 2 * kSolveWidth; }

  void apply_block(Space& space, Block r, Block z) override {
    const Index panels = (r.size() + kSolveWidth - 1) / kSolveWidth;
    const bool side_by_side = panels > 1 && threads <= panels;
    if (std::ssize(work_) < panels) work_.resize(panels);
    Executor{side_by_side ? threads : 1}.each(panels, [&](Index p) {
      const std::size_t first = p * kSolveWidth,
                        count = std::min<Index>(kSolveWidth, r.size() - first);
      with_precision(space, [&]<class T>(T) {
        const auto run = [&](auto width) {
          solve<T, width>(r.subspan(first, count), z.subspan(first, count), work_[p],
                          side_by_side ? 1 : threads);
        };
        count == 1 ? run(std::integral_constant<int, 1>())
                   : run(std::integral_constant<int, kSolveWidth>());
      });
    });
  }

  bool analyze(const Matrix& A, const Executor& executor, double limit) override {
    const RealShape shape = real_shape(A);
    auto pattern = shape.dense
                       ? Supernodes::dense(shape.rows)
                       : Supernodes::of(real_rows(A, executor), limit / kSparseFlop, executor);

    single_.reset(), double_.reset();
    if (pattern)
      shape.dense ? void(single_.emplace(*std::move(pattern)))
                  : void(double_.emplace(*std::move(pattern)));
    return single_ || double_;
  }

  void factor(const Matrix& A, const Executor& executor) override {
    const Index rows = real_shape(A).rows;
    // A null pivot holds the rounding of all the rows before it.
    const PivotRule rule{std::min(1e-9, 0x1p-51 * (8 + rows)), -1e-3};
    Buffer<double> roots;
    if (!real_shape(A).dense) {
      const Equilibrated matrix = equilibrate(A, executor);
      if (!double_->factor(matrix, rule, executor)) throw Breakdown{};
      roots = matrix.scale;
    } else {
      roots = inverse_roots(A, executor);
      if (single_ && !factor_dense(*single_, A, roots, {1e-5, 1e-5}, executor)) {
        double_.emplace(single_->pattern);
        single_.reset();
      }
      if (double_ && !factor_dense(*double_, A, roots, rule, executor)) throw Breakdown{};
    }
    scale = A.survey.sign * A.survey.typical_diagonal();
    factors_ = roots;
    for (Index i = 0; i < rows; ++i) factors_[i] *= std::sqrt(std::abs(scale));
  }

  Cost cost(const Matrix& A, Workload work) const override {
    const auto [rows, entries, dense] = real_shape(A);
    const double reading = work.columns > 1 ? 0.25 : 1;
    if (dense)
      return {0, 1e4 + kDenseFlop * entries * (rows / 3 + 300), 0.15 * entries * reading, 3,
              4.0 * entries};

    // The guess is that of a flat mesh.
    const double flops = double_ ? pattern().flops : 0.3 * std::pow(entries, 1.5);
    const double stored = double_ ? pattern().entries : 2.0 * entries;
    const double panels = double_ ? pattern().panels.size() : rows / 8;
    return {3e4 + 5.0 * entries + 150.0 * rows,
            5e4 + kSparseFlop * flops + 2.0 * stored + 300 * panels,
            (0.7 * stored + 60 * panels) * reading + 3.0 * rows, 1.5, 10 * stored};
  }

 private:
  const Supernodes& pattern() const { return single_ ? single_->pattern : double_->pattern; }

  template <class T>
  static bool factor_dense(CholeskyFactor<T>& factor, const Matrix& A, const Buffer<double>& roots,
                           PivotRule rule, const Executor& executor) {
    const Index rows = factor.pattern.size();
    ScratchPool<Buffer<double>> scratch([=] { return Buffer<double>(rows); });
    const auto read = [&](Column j, const Column* place, T* out) {
      scratch.use([&](const Buffer<double>& row) {
        read_row(A, j, j, row.data());
        T* const column = out + place[j];
        const double own = A.survey.sign * roots[j];
        for (Index i = 0; i < rows - j; ++i) {
          const double entry = own * row[i] * roots[j + i];
          column[i] = std::abs(entry) < 1e-17 ? 0 : entry;  // its products would be subnormal
        }
        column[0] = 1;
      });
    };
    return factor.factor(read, rule, executor);
  }

  template <class T, int Width>
  void solve(Block r, Block z, Buffer<double>& x, int threads) const {
    const Index rows = pattern().size(), count = r.size();
    if (!x.data()) x = Buffer<double>(rows * kSolveWidth);
    std::array<T*, Width> from, to;
    for (int c = 0; c < Width; ++c)
      from[c] = entries<T>(r[c % count]), to[c] = entries<T>(z[c % count]);
    const Column* const rank = pattern().rank.data();
    const Executor executor{threads};
    executor.ranges(rows, 16'384, [&](Index begin, Index end) {
      for (Index i = begin; i < end; ++i) {
        for (int c = 0; c < Width; ++c) x[Index{rank[i]} * Width + c] = factors_[i] * from[c][i];
      }
    });
    single_ ? single_->solve(x.data(), Width, threads) : double_->solve(x.data(), Width, threads);
    executor.ranges(rows, 16'384, [&](Index begin, Index end) {
      for (Index i = begin; i < end; ++i) {
        for (int c = 0; c < Width; ++c) to[c][i] = factors_[i] * x[Index{rank[i]} * Width + c];
      }
    });
  }

  std::optional<CholeskyFactor<float>> single_;
  std::optional<CholeskyFactor<double>> double_;

  Buffer<double> factors_;  // M⁻¹ = diag(factors) (LLᵀ)⁻¹ diag(factors)
  std::vector<Buffer<double>> work_;
};

}  // namespace

std::unique_ptr<Preconditioner> complete_cholesky() { return std::make_unique<Cholesky>(); }

}  // namespace conjgrad
