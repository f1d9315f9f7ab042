// A dense matrix in row-major order. Products read only its lower triangle.
#include <array>

#include "dense/kernels.hpp"
#include "matrix/layout.hpp"
#include "vector/pack.hpp"

namespace conjgrad {
namespace {

constexpr Index kSquare = 64;

// Rows that are read side by side. From memory it takes more streams to fill the bus, and each asks
// ahead for its successor; in cache that only costs registers.
constexpr int kCachedRows = 4, kStreamedRows = 6;

// Calls body(rows, first) on groups of rows, and then on single ones.
template <class Body>
void for_row_groups(Index begin, Index end, bool streamed, const Body& body) {
  const auto take = [&](auto rows) {
    for (; begin + rows <= end; begin += rows) body(rows, begin);
  };
  if (streamed) take(std::integral_constant<int, kStreamedRows>());
  take(std::integral_constant<int, kCachedRows>());
  take(std::integral_constant<int, 1>());
}

// Whether a tile below the diagonal has an entry further than `tolerance` from its mirror image.
// Entries that are not finite always are.
template <class S>
bool tile_differs(const S* values, Index size, Index top, Index left, const double* roots,
                  double tolerance) {
  const Index rows = std::min(kSquare, size - top), columns = std::min(kSquare, size - left);
  // Copied row by row first, since reading down columns would thrash the cache.
  S mirror[kSquare][kSquare + 1];
  for (Index j = 0; j < columns; ++j) {
    for (Index i = 0; i < rows; ++i) mirror[i][j] = values[(left + j) * size + top + i];
  }
  Index differing = 0;
  for (Index i = 0; i < rows; ++i) {
    const S* const row = values + (top + i) * size + left;
    const double allowed = tolerance * roots[top + i];
    for (Index j = 0; j < columns; ++j) {
      const Wide<S> difference = Wide<S>(row[j]) - conjugate(Wide<S>(mirror[i][j]));
      differing += !(std::abs(std::real(difference)) + std::abs(std::imag(difference)) <=
                     allowed * roots[left + j]);
    }
  }
  return differing > 0;
}

template <class S>
class Dense final : public GivenLayout<S> {
 public:
  Dense(const S* values, Index size)
      : values_(values),
        size_(size),
        width_(size * kChannels),
        parts_(size, std::min<Index>(Parts::count_for(size * width_ / 8), 16),
               [](Index row) { return row * row; }),
        x_(kChannels * width_),
        own_(size),
        narrow_x_(kChannels * width_),
        mirrored_(parts_.count() * kChannels * width_) {}

  Survey survey(int threads) override {
    Survey result{.diagonal = Buffer<double>(size_), .asymmetry = {}};
    for (Index i = 0; i < size_; ++i) result.diagonal[i] = std::real(values_[i * size_ + i]);
    const std::vector<double> roots = diagonal_roots(result.diagonal, size_);

    struct Findings {
      bool finite = true;
      Asymmetry worst;
    };
    std::vector<Findings> findings((size_ + kSquare - 1) / kSquare);
    pool::for_blocks(std::ssize(findings), parts_.count() > 2 ? threads : 1, [&](Index band) {
      auto& [finite, worst] = findings[band];
      const Index top = band * kSquare;
      for (Index left = 0; left <= top; left += kSquare) {
        // Only a tile far worse than the worst so far is worth going through entry by entry.
        if (!tile_differs(values_, size_, top, left, roots.data(), 4 * worst.size)) continue;
        for (Index i = top; i < std::min(top + kSquare, size_); ++i) {
          for (Index j = left; j < std::min(left + kSquare, size_); ++j) {
            const Wide<S> entry = values_[i * size_ + j], mirror = values_[j * size_ + i];
            finite &= entry - entry == 0.0 && mirror - mirror == 0.0;
            worst.note(i, j, entry, mirror, roots.data());
          }
        }
      }
    });
    for (const auto& [finite, worst] : findings) {
      result.finite &= finite;
      if (worst.size > result.asymmetry.size) result.asymmetry = worst;
    }
    return result;
  }

  double multiply(S* y, const S* x, int threads) override {
    double dot = 0;
    const auto take = [&](Index i, Wide<S> sum) {
      y[i] = S(sum);
      dot += real_dot(Wide<S>(x[i]), sum);
    };
    if (both_triangles_) {
      full_product(x, threads, take);
      return dot;
    }
    spread(narrow_x_.data(), x);
    const Index per_part = kChannels * width_;
    parts_.each(threads, [&](Index part, Index begin, Index end) {
      Real<S>* const mirrored = &mirrored_[part * per_part];
      std::fill_n(mirrored, per_part, 0);
      for_row_groups(begin, end, cost() > kCacheBytes, [&](auto rows, Index first) {
        add_triangle_rows<rows>(first, mirrored);
        // The group's own square on the diagonal is read whole.
        for (Index i = first; i < first + rows; ++i) {
          for (Index j = first; j < first + rows; ++j) {
            own_[i] += times(Wide<S>(values_[i * size_ + j]), Wide<S>(x[j]));
          }
        }
      });
    });
    Real<S>* const above = mirrored_.data();
    for (Index part = 1; part < parts_.count(); ++part) {
      for (Index k = 0; k < per_part; ++k) above[k] += above[part * per_part + k];
    }
    for (Index i = 0; i < size_; ++i) {
      if constexpr (kComplex<S>) {
        const Real<S>*const by_real = above + 2 * i, *const by_imaginary = by_real + width_;
        take(i, own_[i] + Wide<S>(by_real[0] + by_imaginary[1], by_imaginary[0] - by_real[1]));
      } else {
        take(i, own_[i] + above[i]);
      }
    }
    return dot;
  }

  void multiply_panel(S* y, const S* x, int threads) override {
    if constexpr (!kComplex<S>) {
      constexpr Index kRows = 24;
      pool::for_blocks((size_ + kRows - 1) / kRows, threads, [&](Index block) {
        const Index first = block * kRows, count = std::min(kRows, size_ - first);
        const std::span out(y + first * kPanelWidth, count * kPanelWidth);
        std::ranges::fill(out, 0);
        dense_kernels<S>().subtract_product({out.data(),
                                             kPanelWidth,
                                             {x, 1, kPanelWidth},
                                             {values_ + first * size_, size_, 1},
                                             kPanelWidth,
                                             count,
                                             size_});
        for (S& entry : out) entry = -entry;
      });
    }
  }
  bool multiplies_panels() const override { return !kComplex<S> && size_ >= 256; }

  std::string_view name() const override { return "dense"; }
  double cost() const override { return sizeof(S) * 0.5 * size_ * size_; }

  void residual(S* r, const S* b, const S* x, double scale, int threads) override {
    full_product(x, threads,
                 [=](Index i, Wide<S> sum) { r[i] = S(scale * (Wide<S>(b[i]) - sum)); });
  }

  void use_both_triangles() override { both_triangles_ = true; }

 private:
  // A complex row is a real one of twice the length, and its real and imaginary parts are two
  // channels of real arithmetic.
  static constexpr int kChannels = kComplex<S> ? 2 : 1;

  const Real<S>* row(Index i) const {
    return reinterpret_cast<const Real<S>*>(values_) + i * width_;
  }

  template <class T>
  void spread(T* channels, const S* x) const {
    for (Index i = 0; i < size_; ++i) {
      channels[i * kChannels] = std::real(x[i]);
      if constexpr (kComplex<S>) {
        channels[2 * i + 1] = -x[i].imag();
        channels[width_ + 2 * i] = x[i].imag();
        channels[width_ + 2 * i + 1] = x[i].real();
      }
    }
  }

  // Sums these rows times x, left of the diagonal, and adds each row times each channel of its own
  // x to `mirrored`. That is four operations an entry, so it pays not to widen them.
  template <int Rows>
  [[gnu::flatten]] void add_triangle_rows(Index first, Real<S>* mirrored) {
    using T = Real<S>;
    const Index width = width_;
    const T *const rows = row(first), *const next = row(std::min(first + Rows, size_ - Rows));
    const T* const x = narrow_x_.data();
    T own[Rows][kChannels];
    Native<T> totals[Rows][kChannels] = {};
    for (int r = 0; r < Rows; ++r) {
      for (int c = 0; c < kChannels; ++c) own[r][c] = x[c * width + (first + r) * kChannels];
    }
    for_packs<Native<T>>(0, first * kChannels, [&](auto at) {
      for (int c = 0; c < kChannels; ++c) {
        auto above = at(mirrored + c * width);
        for (int r = 0; r < Rows; ++r) {
          if (Rows == kStreamedRows && c == 0) __builtin_prefetch(next + r * width + at.index);
          const auto entries = at(rows + r * width);
          totals[r][c] += entries * at(x + c * width);
          above += entries * own[r][c];
        }
        at.store(mirrored + c * width, above);
      }
    });
    for (int r = 0; r < Rows; ++r) {
      own_[first + r] = lane_sum(totals[r][0]);
      if constexpr (kComplex<S>) own_[first + r].imag(lane_sum(totals[r][1]));
    }
  }

  template <int Rows>
  [[gnu::flatten]] void add_whole_rows(Index first) {
    const Index width = width_;
    const Real<S>*const rows = row(first), *const next = row(std::min(first + Rows, size_ - Rows));
    const double* const x = x_.data();
    Pack totals[Rows][kChannels] = {};
    for_packs(0, width, [&](auto at) {
      for (int r = 0; Rows == kStreamedRows && r < Rows; ++r)
        __builtin_prefetch(next + r * width + at.index);
      for (int c = 0; c < kChannels; ++c) {
        for (int r = 0; r < Rows; ++r) totals[r][c] += at(rows + r * width) * at(x + c * width);
      }
    });
    for (int r = 0; r < Rows; ++r) {
      own_[first + r] = lane_sum(totals[r][0]);
      if constexpr (kComplex<S>) own_[first + r].imag(lane_sum(totals[r][1]));
    }
  }

  template <class Take>
  void full_product(const S* x, int threads, const Take& take) {
    spread(x_.data(), x);
    Parts(size_, parts_.count(), [](Index row) {
      return row;
    }).each(threads, [&](Index, Index begin, Index end) {
      for_row_groups(begin, end, cost() > kCacheBytes,
                     [&](auto rows, Index first) { add_whole_rows<rows>(first); });
    });
    for (Index i = 0; i < size_; ++i) take(i, own_[i]);
  }

  const S* values_;
  Index size_;
  Index width_;               // of a row, in real numbers
  Parts parts_;               // of the triangle
  Buffer<double> x_;          // for each channel, the vector that a row is multiplied with
  Buffer<Wide<S>> own_;       // each row's sum up to the diagonal
  Buffer<Real<S>> narrow_x_;  // the same, in the precision that the triangle is multiplied in
  Buffer<Real<S>> mirrored_;  // for each part and channel, its sums for the rows above
  bool both_triangles_ = false;
};

}  // namespace

#define DEFINE(S)                                                   \
  std::unique_ptr<GivenLayout<S>> as_given(const DenseView<S>& A) { \
    return std::make_unique<Dense<S>>(A.values, A.rows);            \
  }
CONJGRAD_FOR_SCALARS(DEFINE)
#undef DEFINE

}  // namespace conjgrad
