// Sliced ELLPACK: rows of like length side by side, with 16-bit offsets where they fit.
#pragma once

#include <array>

#include "matrix/layout.hpp"

namespace conjgrad {

inline constexpr int kHeight = 8;    // rows side by side in a slice
inline constexpr int kWindow = 256;  // rows sorted by length, so that slices need little padding

struct Slice {
  Index values = 0;   // where its entries begin
  Index indices = 0;  // where its offsets, or if `wide` its columns, begin
  Column base = 0;    // what the offsets are added to
  Column width = 0;
  bool wide = false;
  std::array<std::uint8_t, kHeight> rows = {};  // within the window; those past the end are empty
};

// Consecutive entries of a CSR row.
struct Run {
  Index start = 0;
  Index length = 0;
};

// Holds pick(row, the first row of its part) of each row. Parts are ranges of windows.
template <class T, class Pick>
class Slicing {
 public:
  Slicing(const Csr<T>& matrix, Pick pick, Index part_count, int threads)
      : parts((matrix.rows + kWindow - 1) / kWindow, part_count,
              [&](Index window) {
                const Index row = std::min(window * kWindow, matrix.rows);
                return matrix.starts[row] + 2 * row;
              }),
        matrix_(matrix),
        pick_(pick),
        slices_((matrix.rows + kHeight - 1) / kHeight) {
    parts.each(threads, [&](Index, Index begin, Index end) {
      for (Index window = begin; window < end; ++window) cut(window, begin * kWindow);
    });
    for (Slice& slice : slices_) {
      Index& next = slice.wide ? far_ : near_;
      slice.values = near_ + far_;
      slice.indices = std::exchange(next, next + Index{slice.width} * kHeight);
    }
  }

  Parts parts;

  // These two count the padding, and are known before `fill`.
  Index entries() const { return near_ + far_; }
  double bytes() const { return (sizeof(T) + 2.0) * near_ + (sizeof(T) + 4.0) * far_; }

  void fill(int threads) {
    values_ = Buffer<T>(near_ + far_);
    offsets_ = Buffer<Offset>(near_);
    columns_ = Buffer<Column>(far_);
    parts.each(threads, [&](Index, Index begin, Index end) {
      for (Index window = begin; window < end; ++window) {
        for_slices(window, [&](const Slice& slice, T* values, auto* indices) {
          for (int lane = 0; lane < kHeight; ++lane) {
            const auto [start, length] = run(window * kWindow + slice.rows[lane], begin * kWindow);
            for (Index k = 0; k < slice.width; ++k) {
              values[k * kHeight + lane] = k < length ? matrix_.values[start + k] : 0;
              indices[k * kHeight + lane] =
                  k < length ? matrix_.indices[start + k] - slice.base : 0;
            }
          }
        });
      }
    });
  }

  // Calls body(slice, its values, its indices). Entry k of a lane is at k * kHeight + lane.
  template <class Body>
  void for_slices(Index window, const Body& body) const {
    const Index end = std::min<Index>((window + 1) * kSlicesPerWindow, std::ssize(slices_));
    for (Index s = window * kSlicesPerWindow; s < end; ++s) {
      const Slice& slice = slices_[s];
      T* const values = values_.data() + slice.values;
      slice.wide ? body(slice, values, columns_.data() + slice.indices)
                 : body(slice, values, offsets_.data() + slice.indices);
    }
  }

 private:
  using Offset = std::uint16_t;
  static constexpr int kSlicesPerWindow = kWindow / kHeight;

  Run run(Index row, Index part_begin) const {
    return row < matrix_.rows ? pick_(row, part_begin) : Run{};
  }

  void cut(Index window, Index part_begin) {
    std::array<Run, kWindow> runs;
    for (int row = 0; row < kWindow; ++row) runs[row] = run(window * kWindow + row, part_begin);
    // A stable counting sort, longest first. Very long rows share the first bucket.
    const auto bucket = [&](int row) {
      return kWindow - 1 - std::min<Index>(runs[row].length, kWindow - 1);
    };
    std::array<int, kWindow + 1> places{};
    std::array<std::uint8_t, kWindow> order;
    for (int row = 0; row < kWindow; ++row) ++places[bucket(row) + 1];
    std::partial_sum(places.begin(), places.end(), places.begin());
    for (int row = 0; row < kWindow; ++row) order[places[bucket(row)]++] = row;

    const Index rows = std::min<Index>(kWindow, matrix_.rows - window * kWindow);
    for (int first = 0; first < rows; first += kHeight) {
      Slice& slice = slices_[window * kSlicesPerWindow + first / kHeight];
      Column low = matrix_.columns - 1, high = 0;
      for (int lane = 0; lane < kHeight; ++lane) {
        const auto [start, length] = runs[slice.rows[lane] = order[first + lane]];
        if (length == 0) continue;
        slice.width = std::max<Column>(slice.width, length);
        for (Index k = start; k < start + length; ++k)
          low = std::min(low, matrix_.indices[k]), high = std::max(high, matrix_.indices[k]);
      }
      slice.base = low;
      slice.wide = high - low > std::numeric_limits<Offset>::max();
    }
  }

  Csr<T> matrix_;
  Pick pick_;
  std::vector<Slice> slices_;
  Index near_ = 0;  // entries with offsets
  Index far_ = 0;   // entries with columns
  Buffer<T> values_;
  Buffer<Offset> offsets_;
  Buffer<Column> columns_;
};

}  // namespace conjgrad
