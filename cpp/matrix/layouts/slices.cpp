#include "matrix/layouts/plans.hpp"
#include "matrix/layouts/slicing.hpp"
#include "vector/pack.hpp"

namespace conjgrad {
namespace {

struct WholeRow {
  const Index* starts;

  Run operator()(Index row, Index) const { return {starts[row], starts[row + 1] - starts[row]}; }
};

template <class T>
class Slices final : public Layout<T> {
 public:
  Slices(const Csr<T>& matrix, int threads)
      : size_(matrix.rows),
        square_(matrix.rows == matrix.columns),
        slicing_(matrix, {matrix.starts}, Parts::count_for(matrix.entries() + size_), threads) {}

  void fill(int threads) { slicing_.fill(threads); }

  double multiply(T* y, const T* x, int threads) override {
    return slicing_.parts.sum(threads, [&](Index, Index begin, Index end) __attribute__((flatten)) {
      for (Index window = begin; window < end; ++window) {
        const Index first = window * kWindow;
        slicing_.for_slices(window, [&](const Slice& slice, const T* values, const auto* indices) {
          multiply_slice(slice, values, indices, y + first, size_ - first, x + slice.base);
        });
      }
      Pack dot{};
      if (square_)
        for_packs(begin * kWindow, std::min(end * kWindow, size_),
                  [&](auto at) { dot += at(x) * at(y); });
      return lane_sum(dot);
    });
  }

  std::string_view name() const override { return "slices"; }
  double cost() const override { return slicing_.bytes() + 16.0 * size_; }

 private:
  template <class I>
  static void multiply_slice(const Slice& slice, const T* values, const I* indices, T* y,
                             Index rows, const T* x) {
    std::array<Pack, kHeight / kLanes> sums{};
    for (Index k = 0; k < Index{slice.width} * kHeight; k += kHeight) {
      Whole<>{k}.prefetch(values);
      for (int j = 0; j < kHeight / kLanes; ++j) {
        sums[j] += Whole<>{k + j * kLanes}(values)*gather(x, indices + k + j * kLanes);
      }
    }
#pragma GCC unroll 8
    for (int lane = 0; lane < kHeight; ++lane) {
      if (slice.rows[lane] < rows) y[slice.rows[lane]] = sums[lane / kLanes][lane % kLanes];
    }
  }

  Index size_;
  bool square_;
  Slicing<T, WholeRow> slicing_;
};

}  // namespace

template <class T>
Plan<T> plan_slices(const Csr<T>& matrix, int threads) {
  const auto empty = std::make_shared<Slices<T>>(matrix, threads);
  return {empty->cost(), [=](int threads) {
            empty->fill(threads);
            return std::make_unique<Slices<T>>(std::move(*empty));
          }};
}

#define INSTANTIATE(T) template Plan<T> plan_slices(const Csr<T>&, int);
CONJGRAD_FOR_REAL(INSTANTIATE)
#undef INSTANTIATE

}  // namespace conjgrad
