#include <algorithm>
#include <array>
#include <utility>

#include "matrix/sparse_layouts.hpp"
#include "vector/pack.hpp"

namespace conjgrad {
namespace {

constexpr int kHeight = 8;    // rows side by side in a slice
constexpr int kWindow = 256;  // rows sorted by length, so that slices need little padding
constexpr int kSlicesPerWindow = kWindow / kHeight;

using Offset = std::uint16_t;

struct Slice {
  Index values = 0;   // where its entries begin
  Index indices = 0;  // where its offsets, or if `wide` its columns, begin
  Column base = 0;    // what the offsets are added to
  Column width = 0;
  bool wide = false;
  std::array<std::uint8_t, kHeight> rows = {};  // within the window; those past the end are empty
};

// How the rows are cut into slices. Slices of one window are consecutive.
template <class T>
struct Slicing {
  explicit Slicing(const Csr<T>& matrix, int threads)
      : windows((matrix.size + kWindow - 1) / kWindow),
        slices((matrix.size + kHeight - 1) / kHeight),
        parts(windows, Parts::count_for(matrix.entries() + matrix.size), [&](Index window) {
          const Index row = std::min(window * kWindow, matrix.size);
          return matrix.starts[row] + 2 * row;
        }) {
    parts.each(threads, [&](Index, Index begin, Index end) {
      for (Index window = begin; window < end; ++window) cut(matrix, window);
    });
    for (Slice& slice : slices) {
      slice.values = near + far;
      slice.indices = std::exchange(slice.wide ? far : near,
                                    (slice.wide ? far : near) + Index{slice.width} * kHeight);
    }
  }

  void cut(const Csr<T>& matrix, Index window) {
    const Index* const starts = matrix.starts + window * kWindow;
    const int rows = static_cast<int>(std::min<Index>(kWindow, matrix.size - window * kWindow));
    const auto length = [&](int row) { return row < rows ? starts[row + 1] - starts[row] : 0; };
    // A stable counting sort, longest first. Very long rows share the first bucket.
    const auto bucket = [&](int row) {
      return kWindow - 1 - std::min<Index>(length(row), kWindow - 1);
    };
    std::array<int, kWindow + 1> places{};
    std::array<std::uint8_t, kWindow> order;
    for (int row = 0; row < kWindow; ++row) ++places[bucket(row) + 1];
    std::partial_sum(places.begin(), places.end(), places.begin());
    for (int row = 0; row < kWindow; ++row) order[places[bucket(row)]++] = row;

    for (int first = 0; first < rows; first += kHeight) {
      Slice& slice = slices[window * kSlicesPerWindow + first / kHeight];
      Column low = matrix.size - 1, high = 0;
      for (int lane = 0; lane < kHeight; ++lane) {
        const int row = slice.rows[lane] = order[first + lane];
        if (length(row) == 0) continue;
        slice.width = std::max<Column>(slice.width, length(row));
        low = std::min(low, matrix.columns[starts[row]]);
        high = std::max(high, matrix.columns[starts[row + 1] - 1]);
      }
      slice.base = low;
      slice.wide = high - low > std::numeric_limits<Offset>::max();
    }
  }

  double cost() const {
    return (sizeof(T) + 2.0) * near + (sizeof(T) + 4.0) * far + 16.0 * kHeight * slices.size();
  }

  Index windows;
  std::vector<Slice> slices;
  Parts parts;
  Index near = 0;  // entries with offsets, padding included
  Index far = 0;   // entries with columns
};

template <class T>
class Slices final : public Layout<T> {
 public:
  Slices(const Csr<T>& matrix, Slicing<T> slicing, int threads)
      : size_(matrix.size),
        slicing_(std::move(slicing)),
        values_(slicing_.near + slicing_.far),
        offsets_(slicing_.near),
        columns_(slicing_.far) {
    slicing_.parts.each(threads, [&](Index, Index begin, Index end) {
      for_slices(begin, end, [&](const Slice& slice, Index first_row, auto* indices) {
        fill(matrix, slice, first_row, indices);
      });
    });
  }

  double multiply(T* y, const T* x, int threads) override {
    return slicing_.parts.sum(threads, [&](Index begin, Index end) __attribute__((flatten)) {
      for_slices(begin, end, [&](const Slice& slice, Index first_row, const auto* indices) {
        multiply_slice(slice, indices, y + first_row, size_ - first_row, x + slice.base);
      });
      Pack dot{};
      for_packs(begin * kWindow, std::min(end * kWindow, size_),
                [&](auto at) { dot += at(x) * at(y); });
      return lane_sum(dot);
    });
  }

  std::string_view name() const override { return "slices"; }
  double cost() const override { return slicing_.cost(); }

 private:
  template <class Body>
  void for_slices(Index first_window, Index end_window, const Body& body) const {
    const Index end = std::min(end_window * kSlicesPerWindow, std::ssize(slicing_.slices));
    for (Index s = first_window * kSlicesPerWindow; s < end; ++s) {
      const Slice& slice = slicing_.slices[s];
      const Index first_row = s / kSlicesPerWindow * kWindow;
      slice.wide ? body(slice, first_row, columns_.data() + slice.indices)
                 : body(slice, first_row, offsets_.data() + slice.indices);
    }
  }

  template <class I>
  void fill(const Csr<T>& matrix, const Slice& slice, Index first_row, I* indices) const {
    T* const values = values_.data() + slice.values;
    for (int lane = 0; lane < kHeight; ++lane) {
      const Index row = std::min(first_row + slice.rows[lane], size_), start = matrix.starts[row];
      const Index length = row < size_ ? matrix.starts[row + 1] - start : 0;
      for (Index k = 0; k < slice.width; ++k) {
        values[k * kHeight + lane] = k < length ? matrix.values[start + k] : 0;
        indices[k * kHeight + lane] = k < length ? matrix.columns[start + k] - slice.base : 0;
      }
    }
  }

  template <class I>
  void multiply_slice(const Slice& slice, const I* indices, T* y, Index rows, const T* x) const {
    const T* const values = values_.data() + slice.values;
    std::array<Pack, kHeight / kLanes> sums{};
    for (Index k = 0; k < Index{slice.width} * kHeight; k += kHeight) {
      Whole{k}.prefetch(values);
      for (int j = 0; j < kHeight / kLanes; ++j) {
        sums[j] += Whole{k + j * kLanes}(values)*gather(x, indices + k + j * kLanes);
      }
    }
#pragma GCC unroll 8
    for (int lane = 0; lane < kHeight; ++lane) {
      if (slice.rows[lane] < rows) y[slice.rows[lane]] = sums[lane / kLanes][lane % kLanes];
    }
  }

  Index size_;
  Slicing<T> slicing_;
  Buffer<T> values_;
  Buffer<Offset> offsets_;
  Buffer<Column> columns_;
};

}  // namespace

template <class T>
Plan<T> plan_slices(const Csr<T>& matrix, int threads) {
  const auto slicing = std::make_shared<Slicing<T>>(matrix, threads);
  return {slicing->cost(), [=](int threads) {
            return std::make_unique<Slices<T>>(matrix, std::move(*slicing), threads);
          }};
}

#define INSTANTIATE(T) template Plan<T> plan_slices(const Csr<T>&, int);
CONJGRAD_FOR_REAL(INSTANTIATE)

}  // namespace conjgrad
