// The matrix products of a network, on a block of rows.
//
// Lanes run across rows, so a layer of three units fills its registers as well as one of hundreds,
// and the weights are read where they lie.
#pragma once

#include <bit>

#include "base/scalar.hpp"
#include "network/lanes.hpp"

namespace conjgrad::CONJGRAD_ISA {

// One layer's values for a block of rows, in strips of two registers' worth of rows. Within a strip
// the units follow one another. The last is the constant 1 that the biases multiply.
template <class T>
struct Sheet {
  using V = lanes::Of<T>;
  static constexpr int kStripRows = 2 * lanes::kCount<V>;

  V* data;
  Index units;

  V* strip(Index index) const { return data + 2 * index * (units + 1); }
  // The row's first unit. The others follow at intervals of kStripRows.
  T* row(Index index) const {
    return reinterpret_cast<T*>(strip(index / kStripRows)) + index % kStripRows;
  }
};

// Cuts [0, size) into tiles of `Largest` and then of powers of two. Calls visit(start, length),
// with the length as a compile-time constant.
template <int Largest, class Visit>
[[gnu::always_inline]] inline void for_tiles(Index size, const Visit& visit, Index start = 0) {
  for (; start + Largest <= size; start += Largest) {
    visit(start, std::integral_constant<int, Largest>{});
  }
  if constexpr (Largest > 1) for_tiles<std::bit_floor(Largest - 1u)>(size, visit, start);
}

// For each unit u of `out`, calls finish(the sum over k < depth of weight(u, k) * in[k], out[u]).
template <class T, class Weight, class Finish>
[[gnu::noinline, gnu::flatten]] void propagate(Sheet<T> out, Sheet<T> in, Index depth, Index strips,
                                               Weight weight, Finish finish) {
  using V = lanes::Of<T>;
  for_tiles<lanes::kRegisters == 32 ? 8 : 6>(out.units, [&](Index first, auto tile) {
    constexpr int height = decltype(tile)::value;
    for (Index strip = 0; strip < strips; ++strip) {
      const V* const source = in.strip(strip);
      V sums[2 * height];
#pragma GCC unroll 16
      for (int i = 0; i < 2 * height; ++i) sums[i] = V{};
      for (Index k = 0; k < depth; ++k) {
#pragma GCC unroll 16
        for (int i = 0; i < 2 * height; ++i) {
          sums[i] += weight(first + i / 2, k) * source[2 * k + i % 2];
        }
      }
      V* const target = out.strip(strip) + 2 * first;
#pragma GCC unroll 16
      for (int i = 0; i < 2 * height; ++i) finish(sums[i], target[i]);
    }
  });
}

namespace detail {

template <class V, int... Lane>
auto halve(V v, std::integer_sequence<int, Lane...>) {
  return __builtin_shufflevector(v, v, Lane...) +
         __builtin_shufflevector(v, v, (Lane + sizeof...(Lane))...);
}

// Folds `Count` registers into one, in which lane i belongs to register i % Count.
template <int Count, class V>
V interleave(const V* sums) {
  if constexpr (Count == 1) {
    return *sums;
  } else {
    V first = interleave<Count / 2>(sums), second = interleave<Count / 2>(sums + Count / 2);
    lanes::exchange<Count / 2>(first, second);
    return first + second;
  }
}

template <int Count, class V>
void add_folded(double* out, V folded) {
  if constexpr (lanes::kCount<V> > std::max(Count, 2)) {
    add_folded<Count>(out, halve(folded, std::make_integer_sequence<int, lanes::kCount<V> / 2>{}));
  } else if constexpr (Count == 1) {
    *out += folded[0] + folded[1];
  } else {
    typedef double Wide __attribute__((vector_size(Count * 8), aligned(8)));
    *reinterpret_cast<Wide*>(out) += __builtin_convertvector(folded, Wide);
  }
}

// out[i] += the sum of the lanes of sums[i]
template <int Count, class V>
void add_lane_sums(double* out, const V* sums) {
  constexpr int group = std::min(Count, lanes::kCount<V>);
#pragma GCC unroll 4
  for (int i = 0; i < Count; i += group) add_folded<group>(out + i, interleave<group>(sums + i));
}

}  // namespace detail

// gradient[i][j] += the sum over rows of values[i] * errors[j], the constant unit's row included.
template <class T>
[[gnu::noinline, gnu::flatten]] void correlate(double* gradient, Sheet<T> values, Sheet<T> errors,
                                               Index strips) {
  using V = lanes::Of<T>;
  for_tiles<lanes::kRegisters == 32 ? 6 : 3>(values.units + 1, [&](Index top, auto rows) {
    for_tiles<4>(errors.units, [&](Index left, auto columns) {
      constexpr int height = decltype(rows)::value, width = decltype(columns)::value;
      V sums[height * width];
#pragma GCC unroll 24
      for (int i = 0; i < height * width; ++i) sums[i] = V{};
      for (Index half = 0; half < 2 * strips; ++half) {
        const V* const a = values.strip(half / 2) + 2 * top + half % 2;
        const V* const e = errors.strip(half / 2) + 2 * left + half % 2;
#pragma GCC unroll 24
        for (int i = 0; i < height * width; ++i) sums[i] += a[i / width * 2] * e[i % width * 2];
      }
#pragma GCC unroll 6
      for (int i = 0; i < height; ++i) {
        detail::add_lane_sums<width>(gradient + (top + i) * errors.units + left, sums + i * width);
      }
    });
  });
}

}  // namespace conjgrad::CONJGRAD_ISA
