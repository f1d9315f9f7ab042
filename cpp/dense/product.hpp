// C -= A Bᵀ, by tiles that stay in registers (Goto and van de Geijn, ACM TOMS 34, 2008).
#pragma once

#include "dense/kernels.hpp"
#include "dense/registers.hpp"

namespace conjgrad::CONJGRAD_ISA {

// A tile is this many registers high, and this many columns wide.
inline constexpr int kTileHeight = 3, kTileWidth = kRegisters / 4;
// The part of B that is packed at once.
inline constexpr Index kPackedDepth = 192, kPackedWidth = 192;

// The tile at (i, j), of m rows. `a` has consecutive rows, and both operands begin at the tile.
template <int Height, class T>
void subtract_tile(const Update<T>& job, Index i, Index j, int m, Strided<T> a, Strided<T> b,
                   Index depth) {
  using R = Register<T>;
  const int n = job.n - j < kTileWidth ? job.n - j : kTileWidth;
  const int last = m - (Height - 1) * R::kLanes;
  const typename R::Mask tail(last), whole(R::kLanes);
  Index offsets[kTileWidth];
  for (int c = 0; c < kTileWidth; ++c) offsets[c] = (c < n ? c : 0) * b.row;

  typename R::Type sums[kTileWidth][Height] = {};
  for (Index k = 0; k < depth; ++k, a.data += a.column, b.data += b.column) {
    typename R::Type column[Height];
#pragma GCC unroll 8
    for (int h = 0; h < Height; ++h)
      column[h] =
          h < Height - 1 ? R::load(a.data + h * R::kLanes) : tail.load(a.data + h * R::kLanes);
#pragma GCC unroll 8
    for (int c = 0; c < kTileWidth; ++c) {
      const T factor = b.data[offsets[c]];
#pragma GCC unroll 8
      for (int h = 0; h < Height; ++h) sums[c][h] += column[h] * factor;
    }
  }

  T* targets[kTileWidth];
  for (int c = 0; c < n; ++c)
    targets[c] = job.c + (job.columns ? job.columns[j + c] : j + c) * job.stride;
#pragma GCC unroll 8
  for (int h = 0; h < Height; ++h) {
    const Index top = i + h * R::kLanes, first = job.rows ? job.rows[top] : top;
    const int count = h < Height - 1 ? R::kLanes : last;
    const auto& mask = h < Height - 1 ? whole : tail;
    if (!job.rows || job.rows[top + count - 1] - first == count - 1) {
#pragma GCC unroll 8
      for (int c = 0; c < kTileWidth; ++c) {
        if (c < n) mask.store(targets[c] + first, mask.load(targets[c] + first) - sums[c][h]);
      }
      continue;
    }
    T lanes[kTileWidth][R::kLanes];
#pragma GCC unroll 8
    for (int c = 0; c < kTileWidth; ++c) R::store(lanes[c], sums[c][h]);
    for (int lane = 0; lane < count; ++lane) {
      const Index row = job.rows[top + lane];
#pragma GCC unroll 8
      for (int c = 0; c < kTileWidth; ++c) {
        if (c < n) targets[c][row] -= lanes[c][lane];
      }
    }
  }
}

// Copies `count` rows of the source, so that each of its columns is `height` from the last.
template <class T>
Strided<T> pack(T* __restrict out, int height, Strided<T> source, int count, Index depth) {
  using R = Register<T>;
  for (int top = 0; source.row == 1 && top < count; top += R::kLanes) {
    const typename R::Mask mask(count - top < R::kLanes ? count - top : R::kLanes);
    for (Index k = 0; k < depth; ++k)
      mask.store(out + k * height + top, mask.load(source.data + k * source.column + top));
  }
  for (int i = 0; source.row != 1 && i < count; ++i) {
    for (Index k = 0; k < depth; ++k)
      out[k * height + i] = source.data[i * source.row + k * source.column];
  }
  return {out, 1, height};
}

// Columns [left, right) over some of the depth. b_at(j) is the part of B for the tiles at column j.
template <class T>
void subtract_columns(const Update<T>& job, Index left, Index right, Index from, Index depth,
                      T* packed_a, const auto& b_at) {
  constexpr int lanes = Register<T>::kLanes, height = kTileHeight * lanes;
  for (Index i = 0; i < job.m; i += height) {
    const int m = job.m - i < height ? job.m - i : height;
    Strided<T> a{job.a.data + i * job.a.row + from * job.a.column, job.a.row, job.a.column};
    if (packed_a) a = pack(packed_a, height, a, m, depth);
    for (Index j = left; j < right && j < i + m + job.below; j += kTileWidth) {
      m > 2 * lanes ? subtract_tile<3>(job, i, j, m, a, b_at(j), depth)
      : m > lanes   ? subtract_tile<2>(job, i, j, m, a, b_at(j), depth)
                    : subtract_tile<1>(job, i, j, m, a, b_at(j), depth);
    }
  }
}

template <class T>
[[gnu::noinline]] void subtract_packed(const Update<T>& job) {
  alignas(64) T a[kTileHeight * Register<T>::kLanes * kPackedDepth];
  alignas(64) static thread_local T b[kPackedWidth * kPackedDepth];
  for (Index from = 0; from < job.k; from += kPackedDepth) {
    const Index depth = job.k - from < kPackedDepth ? job.k - from : kPackedDepth;
    for (Index left = 0; left < job.n; left += kPackedWidth) {
      const Index right = job.n - left < kPackedWidth ? job.n : left + kPackedWidth;
      const auto packed = [&, base = +b](Index j) { return base + (j - left) * depth; };
      for (Index j = left; j < right; j += kTileWidth) {
        pack(packed(j), kTileWidth,
             {job.b.data + j * job.b.row + from * job.b.column, job.b.row, job.b.column},
             right - j < kTileWidth ? right - j : kTileWidth, depth);
      }
      subtract_columns(job, left, right, from, depth, a,
                       [&](Index j) { return Strided<T>{packed(j), 1, kTileWidth}; });
    }
  }
}

template <class T>
void subtract_product(const Update<T>& job) {
  if (job.a.row != 1 || (job.m >= 96 && job.n >= 32 && job.k >= 32)) return subtract_packed(job);
  subtract_columns<T>(job, 0, job.n, 0, job.k, nullptr, [&](Index j) {
    return Strided<T>{job.b.data + j * job.b.row, job.b.row, job.b.column};
  });
}

}  // namespace conjgrad::CONJGRAD_ISA
