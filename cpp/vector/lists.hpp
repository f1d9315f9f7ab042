// Lists of vectors in one pass: their weighted sum, and their products with other vectors.
//
// A short list is read in step with the rest of the pass, and its sums stay in registers. Of a long
// one only the head is. Its tail is read a few vectors at a time, over short tiles. Each stream
// asks ahead for its next tile, since the hardware by itself follows only so many.
#pragma once

#include <array>

#include "vector/narrow.hpp"

namespace conjgrad {

inline constexpr Index kTile = 256;

template <int Head, bool Tail = false, bool NarrowTail = false>
struct Length {
  static constexpr int head = Head;
  static constexpr bool tail = Tail;

  // What the tail's vectors hold, and the factor that their entries lack.
  template <class T>
  using Entry = std::conditional_t<NarrowTail, Halved<T>, T>;
  static double scale(const Vector& v) { return NarrowTail ? narrow(v)->scale : 1; }

  // A block's own copy of a list's head, with item(j) at j.
  [[gnu::always_inline]] static auto copy(const auto& item) {
    std::array<decltype(item(0)), Head> list{};
    for (int j = 0; j < Head; ++j) list[j] = item(j);
    return list;
  }

  // Calls body(begin, end) on each tile, or with no tail just once.
  [[gnu::always_inline]] static void for_tiles(Index begin, Index end, const auto& body) {
    for (; Tail && begin + kTile < end; begin += kTile) body(begin, begin + kTile);
    body(begin, end);
  }
};

template <class Kernel>
auto with_length(std::size_t length, const Kernel& kernel) {
  switch (length) {
    case 0: return kernel(Length<0>{});
    case 1: return kernel(Length<1>{});
    case 2: return kernel(Length<2>{});
    case 3: return kernel(Length<3>{});
    case 4: return kernel(Length<4>{});
    default: return kernel(Length<1, true>{});
  }
}

// The same for a list whose vectors may all be narrow.
template <class Kernel>
auto with_length(std::span<const Vector> list, const Kernel& kernel) {
  return !list.empty() && narrow(list[0]) ? kernel(Length<0, true, true>{})
                                          : with_length(list.size(), kernel);
}

// A tile's worth of intermediate values, in whole packs.
template <class V>
struct TileOf {
  Index begin;
  V packs[kTile / kLanesOf<V>];

  V& operator()(auto at) { return packs[static_cast<std::size_t>(at.index - begin) / kLanesOf<V>]; }

  // From a tile of other lanes, up to `end`.
  template <class Other>
  void convert(TileOf<Other>& from, Index end) {
    begin = from.begin;
    packs[(end - begin - 1) / kLanesOf<V>] = V{};
    std::copy_n(reinterpret_cast<LaneOf<Other>*>(from.packs), end - begin,
                reinterpret_cast<LaneOf<V>*>(packs));
  }
};
using Tile = TileOf<Pack>;

// Within a tile, float is ample for entries of two bytes, and doubles the lanes.
template <class Vectors>
using LanesFor = std::conditional_t<sizeof(*std::declval<Vectors>()(0)) == 2, Floats, Pack>;

// Calls visit(length, first, vectors) on groups of vector(first) to vector(count - 1).
template <int Size = 4, class Vectors, class Visit>
[[gnu::always_inline]] inline void for_groups(int first, int count, const Vectors& vector,
                                              const Visit& visit) {
  for (; first + Size <= count; first += Size) {
    visit(Length<Size>{}, first, Length<Size>::copy([&](int j) { return vector(first + j); }));
  }
  if constexpr (Size > 1) for_groups<Size / 2>(first, count, vector, visit);
}

// sum = the sum of weight(j) * vector(j), for j from `first` up to `count`.
template <class V, class Vectors, class Weights>
[[gnu::noinline, gnu::flatten]] void sum_tail(TileOf<V>& sum, Index begin, Index end, int first,
                                              int count, Vectors vector, Weights weight) {
  if constexpr (!std::is_same_v<V, LanesFor<Vectors>>) {
    TileOf<Floats> floats;
    sum_tail(floats, begin, end, first, count, vector, weight);
    sum.convert(floats, end);
  } else {
    sum.begin = begin;
    for_packs<V>(begin, end, [&](auto at) { sum(at) = V{}; });
    for_groups(first, count, vector, [&](auto length, int start, auto group) {
      const auto weights = length.copy([&](int j) { return LaneOf<V>(weight(start + j)); });
      for_packs<V>(begin, end, [&](auto at) {
        V total = sum(at);
        for (int j = 0; j < length.head; ++j) {
          at.prefetch(group[j]);
          total += weights[j] * at(group[j]);
        }
        sum(at) = total;
      });
    });
  }
}

// products[i][j] += vector(j)·with[i], for j from `first` up to `count`.
template <std::size_t Ways, class V, class Vectors>
[[gnu::noinline, gnu::flatten]] void add_tail_products(std::array<double*, Ways> products,
                                                       TileOf<V>* with, Index end, int first,
                                                       int count, Vectors vector) {
  if constexpr (!std::is_same_v<V, LanesFor<Vectors>>) {
    TileOf<Floats> floats[Ways];
    for (std::size_t i = 0; i < Ways; ++i) floats[i].convert(with[i], end);
    add_tail_products(products, floats, end, first, count, vector);
  } else {
    for_groups(first, count, vector, [&](auto length, int start, auto group) {
      V sums[Ways][length.head] = {};
      for_packs<V>(with->begin, end, [&](auto at) {
        for (int j = 0; j < length.head; ++j) {
          at.prefetch(group[j]);
          for (std::size_t i = 0; i < Ways; ++i) {
            sums[i][j] = add_product(sums[i][j], at(group[j]), with[i](at));
          }
        }
      });
      for (std::size_t i = 0; i < Ways; ++i) {
        for (int j = 0; j < length.head; ++j) products[i][start + j] += lane_sum(sums[i][j]);
      }
    });
  }
}

}  // namespace conjgrad
