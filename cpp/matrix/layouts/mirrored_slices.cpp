// An entry below the diagonal serves its own row and its mirror image's. So that no two threads
// write to one row, entries between parts are listed on both sides and serve only one.
#include "matrix/layouts/plans.hpp"
#include "matrix/layouts/slicing.hpp"
#include "vector/pack.hpp"

namespace conjgrad {
namespace {

// The entries from the part's first column up to the diagonal.
struct BelowDiagonal {
  const Index* starts;
  const Column* columns;

  Run operator()(Index row, Index part_begin) const {
    Index before = 0, below = 0;
    for (Index k = starts[row]; k < starts[row + 1]; ++k) {
      before += columns[k] < part_begin;
      below += columns[k] < row;
    }
    return {starts[row] + before, below - before};
  }
};

template <class T>
class MirroredSlices final : public Layout<T> {
 public:
  MirroredSlices(const Csr<T>& matrix, const double* diagonal, Index part_count, int threads)
      : size_(matrix.rows),
        diagonal_(diagonal),
        slicing_(matrix, {matrix.starts, matrix.indices}, part_count, threads),
        between_starts_(part_count + 1) {
    for_between(matrix, threads, [&](Index part, Entry) { ++between_starts_[part + 1]; });
    std::partial_sum(between_starts_.begin(), between_starts_.end(), between_starts_.begin());
  }

  void fill(const Csr<T>& matrix, int threads) {
    slicing_.fill(threads);
    between_ = Buffer<Entry>(between_starts_.back());
    std::vector<Index> next = between_starts_;
    for_between(matrix, threads, [&](Index part, Entry entry) { between_[next[part]++] = entry; });
  }

  double multiply(T* y, const T* x, int threads) override {
    return slicing_.parts.sum(threads, [&](Index part, Index begin, Index end) {
      double dot = 0;
      for (Index window = begin; window < end; ++window) dot += multiply_window(y, x, window);
      for (Index k = between_starts_[part]; k < between_starts_[part + 1]; ++k) {
        const auto [row, column, value] = between_[k];
        const double term = double{value} * x[column];
        y[row] += term;
        dot += term * x[row];
      }
      return dot;
    });
  }

  std::string_view name() const override { return "mirrored slices"; }
  // Its scattered writes bound it, not its bytes, so single precision is no faster.
  double cost() const override {
    return 13.0 * slicing_.entries() + 24.0 * between_starts_.back() + 26.0 * size_;
  }

 private:
  struct Entry {
    Column row, column;
    T value;
  };

  template <class Take>
  void for_between(const Csr<T>& matrix, int threads, const Take& take) const {
    slicing_.parts.each(threads, [&](Index part, Index first_window, Index end_window) {
      const Index begin = first_window * kWindow, end = std::min(end_window * kWindow, size_);
      for (Index row = begin; row < end; ++row) {
        const auto at = [&](Index k) {
          return Entry{Column(row), matrix.indices[k], matrix.values[k]};
        };
        Index low = matrix.starts[row], high = matrix.starts[row + 1];
        while (low < high && matrix.indices[low] < begin) take(part, at(low++));
        while (low < high && matrix.indices[high - 1] >= end) take(part, at(--high));
      }
    });
  }

  // Begins the window's rows of y, and adds to earlier ones. Returns its entries' share of x·Ax.
  [[gnu::flatten]] double multiply_window(T* y, const T* x, Index window) const {
    const Index first = window * kWindow, rows = std::min<Index>(kWindow, size_ - first);
    Pack on_diagonal{};
    for_packs(first, first + rows, [&](auto at) {
      const Pack product = at(diagonal_) * at(x);
      on_diagonal += product * at(x);
      at.store(y, product);
    });
    double below = 0;
    slicing_.for_slices(window, [&](const Slice& slice, const T* values, const auto* indices) {
      if (slice.width == 0) return;
      const T* const from = x + slice.base;
      T* const to = y + slice.base;
      // A lane past the last row holds zeros, so any row may stand in for it.
      const auto row = [&](int lane) {
        return first + std::min<Index>(slice.rows[lane], rows - 1);
      };
      double own[kHeight], sums[kHeight] = {};
#pragma GCC unroll 8
      for (int lane = 0; lane < kHeight; ++lane) own[lane] = x[row(lane)];
      for (Index k = 0; k < Index{slice.width} * kHeight; k += kHeight) {
        Whole<>{k}.prefetch(values);
#pragma GCC unroll 8
        for (int lane = 0; lane < kHeight; ++lane) {
          const double value = values[k + lane];
          sums[lane] += value * from[indices[k + lane]];
          to[indices[k + lane]] += value * own[lane];
        }
      }
      double dot = 0;
#pragma GCC unroll 8
      for (int lane = 0; lane < kHeight; ++lane) {
        y[row(lane)] += sums[lane];
        dot += sums[lane] * own[lane];
      }
      below += dot;
    });
    return lane_sum(on_diagonal) + 2 * below;
  }

  Index size_;
  const double* diagonal_;
  Slicing<T, BelowDiagonal> slicing_;
  std::vector<Index> between_starts_;
  Buffer<Entry> between_;
};

}  // namespace

template <class T>
Plan<T> plan_mirrored_slices(const Csr<T>& matrix, const double* diagonal, int threads) {
  double entries = 0, distance = 0;
  for (Index row = 0; row < matrix.rows; row += (matrix.rows / 200) | 1) {
    for (Index k = matrix.starts[row]; k < matrix.starts[row + 1]; ++k, ++entries) {
      distance += std::abs(matrix.indices[k] - row);
    }
  }
  if (entries == 0) return {};
  const Sharing sharing(matrix.entries(), (distance + 1) / entries / matrix.rows);
  const auto empty = std::make_shared<MirroredSlices<T>>(matrix, diagonal, sharing.parts, threads);
  return {empty->cost(), [=](int threads) {
            empty->fill(matrix, threads);
            return std::make_unique<MirroredSlices<T>>(std::move(*empty));
          }};
}

#define INSTANTIATE(T) template Plan<T> plan_mirrored_slices(const Csr<T>&, const double*, int);
CONJGRAD_FOR_REAL(INSTANTIATE)
#undef INSTANTIATE

}  // namespace conjgrad
