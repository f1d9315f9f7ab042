#include <array>
#include <atomic>
#include <optional>

#include "matrix/layouts/plans.hpp"
#include "vector/pack.hpp"

namespace conjgrad {
namespace {

constexpr int kMostDiagonals = 128;
constexpr Index kStrip = 2048;  // rows whose sums stay in cache from one group of terms to the next
constexpr int kGroup = 9;

// A sorted set that never allocates, so that a worker can fill it.
struct Offsets {
  std::array<Column, kMostDiagonals> items;
  int count = 0;

  // The place of `offset`, which is at or after `from`; -1 if that would make more than `most`.
  int insert(Column offset, int from, int most) {
    while (from < count && items[from] < offset) ++from;
    if (from < count && items[from] == offset) return from;
    if (count == most) return -1;
    std::shift_right(items.begin() + from, items.begin() + ++count, 1);
    items[from] = offset;
    return from;
  }
};

template <class T>
double diagonals_cost(Index size, int count) {
  // Each is read twice, the second time from cache, which is slower the more of them there are.
  return (1 + count / 64.0) * sizeof(T) * count * size;
}

// Row i gets values[i + value_shift] * x[i + x_shift].
template <class T>
struct Band {
  const T* values;
  Index value_shift;
  Index x_shift;
};

template <int Count, class T>
[[gnu::flatten]] double add_bands(const Band<T>* bands, T* y, const T* x, Index begin, Index end,
                                  bool first) {
  std::array<const T*, Count> values, xs;
  for (int j = 0; j < Count; ++j) {
    values[j] = bands[j].values + (begin + bands[j].value_shift);
    xs[j] = x + (begin + bands[j].x_shift);
  }
  T* const out = y + begin;
  const T* const own = x + begin;
  Pack dot{};
  for_packs(0, end - begin, [&](auto at) {
    Pack sum = first ? Pack{} : at(out);
    for (int j = 0; j < Count; ++j) sum += at(values[j]) * at(xs[j]);
    dot += sum * at(own);
    at.store(out, sum);
  });
  return lane_sum(dot);
}

template <class T>
class Diagonals final : public Layout<T> {
 public:
  Diagonals(const Csr<T>& matrix, const Offsets& offsets, int threads)
      : size_(matrix.rows),
        count_(offsets.count),
        values_(count_ * stride()),
        parts_(size_, Parts::count_for(count_ * size_), [](Index row) { return row; }) {
    for (int j = 0; j < count_; ++j) {
      const Index offset = offsets.items[j];
      bands_.push_back({&values_[j * stride()], 0, offset});
      if (offset > 0) bands_.push_back({&values_[j * stride()], -offset, -offset});
    }
    parts_.each(threads, [&](Index, Index begin, Index end) {
      for (int j = 0; j < count_; ++j) {
        std::fill(&values_[j * stride() + begin], &values_[j * stride() + end], 0);
      }
      for (Index i = begin; i < end; ++i) {
        int j = count_ - 1;
        for (Index k = matrix.starts[i + 1]; k-- > matrix.starts[i] && matrix.indices[k] >= i;) {
          while (offsets.items[j] > matrix.indices[k] - i) --j;
          values_[j * stride() + i] = matrix.values[k];
        }
      }
    });
  }

  double multiply(T* y, const T* x, int threads) override {
    return parts_.sum(threads, [&](Index, Index begin, Index end) {
      double dot = 0;
      for (Index row = begin; row < end; row += kStrip) {
        dot += multiply_strip(y, x, row, std::min(end, row + kStrip));
      }
      return dot;
    });
  }

  std::string_view name() const override { return "diagonals"; }
  double cost() const override { return diagonals_cost<T>(size_, count_); }

 private:
  // An odd number of cache lines, so that the diagonals fall in different cache sets.
  Index stride() const { return ((size_ * sizeof(T) + 63) / 64 | 1) * 64 / sizeof(T); }

  double multiply_strip(T* y, const T* x, Index begin, Index end) const {
    // Bands that leave the matrix within the strip go first, each over its own rows.
    std::array<Band<T>, 2 * kMostDiagonals> whole;
    int count = 0;
    bool first = true;
    for (const Band<T>& band : bands_) {
      const Index from = std::max(begin, -band.x_shift), to = std::min(end, size_ - band.x_shift);
      if (from == begin && to == end) {
        whole[count++] = band;
      } else if (from < to) {
        if (std::exchange(first, false)) std::fill(y + begin, y + end, 0);
        add_bands<1>(&band, y, x, from, to, false);
      }
    }
    // The main diagonal is always whole, so the last group's sum is the strip's x·y.
    static constexpr auto kernels = []<int... N>(std::integer_sequence<int, N...>) {
      return std::array{&add_bands<N + 1, T>...};
    }(std::make_integer_sequence<int, kGroup>());
    double dot = 0;
    for (int j = 0; j < count; j += kGroup) {
      dot = kernels[std::min(kGroup, count - j) - 1](&whole[j], y, x, begin, end,
                                                     std::exchange(first, false));
    }
    return dot;
  }

  Index size_;
  int count_;
  Buffer<T> values_;
  std::vector<Band<T>> bands_;
  Parts parts_;
};

// The upper triangle's offsets, unless there are more than `most`.
template <class T>
std::optional<Offsets> find_offsets(const Csr<T>& matrix, int most, int threads) {
  const Parts parts(matrix.rows, std::min<Index>(threads, parts_of(matrix).count()),
                    [&](Index row) { return matrix.starts[row]; });
  std::vector<Offsets> found(parts.count());
  std::atomic<bool> too_many = false;
  parts.each(threads, [&](Index part, Index begin, Index end) {
    for (Index i = begin; i < end && !too_many.load(std::memory_order_relaxed); ++i) {
      int place = 0;
      for (Index k = matrix.starts[i]; k < matrix.starts[i + 1] && place >= 0; ++k) {
        if (matrix.indices[k] >= i) place = found[part].insert(matrix.indices[k] - i, place, most);
      }
      if (place < 0) too_many = true;
    }
  });
  Offsets all{{0}, 1};
  for (const Offsets& offsets : found) {
    for (int j = 0; j < offsets.count; ++j) {
      if (too_many || all.insert(offsets.items[j], 0, most) < 0) return std::nullopt;
    }
  }
  return all;
}

}  // namespace

template <class T>
Plan<T> plan_diagonals(const Csr<T>& matrix, double cost_to_beat, int threads) {
  int most = 0;
  while (most < kMostDiagonals && diagonals_cost<T>(matrix.rows, most + 1) < cost_to_beat) ++most;
  const auto offsets = most >= 1 ? find_offsets(matrix, most, threads) : std::nullopt;
  if (!offsets) return {};
  return {diagonals_cost<T>(matrix.rows, offsets->count),
          [=](int threads) { return std::make_unique<Diagonals<T>>(matrix, *offsets, threads); }};
}

#define INSTANTIATE(T) template Plan<T> plan_diagonals(const Csr<T>&, double, int);
CONJGRAD_FOR_REAL(INSTANTIATE)
#undef INSTANTIATE

}  // namespace conjgrad
