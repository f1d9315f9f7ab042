// A way to store a matrix, and the product that goes with it.
#pragma once

#include <numeric>
#include <string_view>

#include "base/pool.hpp"
#include "matrix/survey.hpp"
#include "matrix/views.hpp"

namespace conjgrad {

// Roughly the bytes that stay in cache from one step to the next.
inline constexpr double kCacheBytes = 3e7;

template <class S>
class Layout {
 public:
  virtual ~Layout() = default;
  // y = Ax. Returns x·y, if A is square.
  virtual double multiply(S* y, const S* x, int threads) = 0;
  virtual std::string_view name() const = 0;
  // Of one product, in the time that streaming this many bytes takes.
  virtual double cost() const = 0;
};

// A panel has rows of this many columns.
inline constexpr int kPanelWidth = 16;

// The layout of the caller's own arrays.
template <class S>
class GivenLayout : public Layout<S> {
 public:
  // It comes first, and throws std::invalid_argument unless it is safe to follow the indices.
  virtual Survey survey(int threads) = 0;
  // r = scale * (b - Ax) with both triangles, in double precision until it is stored.
  virtual void residual(S* r, const S* b, const S* x, double scale, int threads) = 0;
  // Y = AX for a panel, which reads A once; and whether that is faster than a column at a time.
  virtual void multiply_panel(S* y, const S* x, int threads) = 0;
  virtual bool multiplies_panels() const = 0;
  // Has `multiply` read both triangles too, for a matrix whose triangles differ.
  virtual void use_both_triangles() {}
};

#define DECLARE(S) \
  std::unique_ptr<GivenLayout<S>> as_given(const Csr<S>&), as_given(const DenseView<S>&);
CONJGRAD_FOR_SCALARS(DECLARE)
#undef DECLARE

// Consecutive ranges of rows, cut by the matrix alone, whose sums are added in order.
class Parts {
 public:
  Parts() = default;

  // `count` ranges of [0, size) with equal work, given the work before each index.
  template <class WorkBefore>
  Parts(Index size, Index count, const WorkBefore& work_before) : sums_(count) {
    const double share = static_cast<double>(work_before(size)) / count;
    for (Index part = 0; part < count; ++part) {
      Index low = bounds_.empty() ? 0 : bounds_.back(), high = size;
      while (low < high) {
        const Index middle = std::midpoint(low, high);
        work_before(middle) < part* share ? low = middle + 1 : high = middle;
      }
      bounds_.push_back(low);
    }
    bounds_.push_back(size);
  }

  // An even number of parts, each some microseconds long, for a product with this many entries.
  static Index count_for(Index entries) { return entries < 12'000 ? 1 : 2 + entries / 65'536 * 2; }

  Index count() const { return std::ssize(sums_); }
  Index begin(Index part) const { return bounds_[part]; }
  Index end(Index part) const { return bounds_[part + 1]; }

  // Calls body(part, begin, end) on each part.
  template <class Body>
  void each(int threads, const Body& body) const {
    pool::for_blocks(count(), threads, [&](Index part) { body(part, begin(part), end(part)); });
  }

  // The sum of body(part, begin, end) over the parts.
  template <class Body>
  double sum(int threads, const Body& body) {
    each(threads,
         [&](Index part, Index begin, Index end) { sums_[part] = body(part, begin, end); });
    return std::accumulate(sums_.begin(), sums_.end(), 0.0);
  }

 private:
  std::vector<Index> bounds_;
  std::vector<double> sums_;
};

inline Parts parts_of(const CsrPattern& matrix) {
  return {matrix.rows, Parts::count_for(matrix.entries() + matrix.rows),
          [&](Index row) { return matrix.starts[row] + 4 * row; }};
}

}  // namespace conjgrad
