// The widest SIMD register of a type, and the elementary functions on it.
//
// Unlike a Pack, these compute in the stored precision: a network is bound by arithmetic.
#pragma once

#include <cstdint>
#include <limits>
#include <numbers>
#include <type_traits>
#include <utility>

namespace conjgrad::CONJGRAD_ISA::lanes {

#if defined(__AVX512F__)
inline constexpr int kBytes = 64, kRegisters = 32;
#elif defined(__AVX2__)
inline constexpr int kBytes = 32, kRegisters = 16;
#elif defined(__aarch64__)
inline constexpr int kBytes = 16, kRegisters = 32;
#else
inline constexpr int kBytes = 16, kRegisters = 16;
#endif

template <class T, int Count>
struct Register {
  typedef T Type __attribute__((vector_size(Count * sizeof(T))));
};

template <class T, int Count = kBytes / sizeof(T)>
using Of = typename Register<T, Count>::Type;

template <class V>
using Element = std::remove_cvref_t<decltype(V{}[0])>;

template <class V>
inline constexpr int kCount = sizeof(V) / sizeof(Element<V>);

template <class V>
using Bits = Of<std::conditional_t<sizeof(Element<V>) == 8, std::uint64_t, std::uint32_t>>;

template <class V>
V all(Element<V> value) {
  return value - V{};
}

// These two let a NaN in `x` through.
template <class V>
V at_least(V x, V bound) {
  return x < bound ? bound : x;
}
template <class V>
V at_most(V x, V bound) {
  return x > bound ? bound : x;
}

template <class V>
double sum(V v) {
  double total = 0;
  for (int lane = 0; lane < kCount<V>; ++lane) total += v[lane];
  return total;
}

// For a run of `Run` lanes and the next: exchanges a's second with b's first.
template <int Run, class V>
[[gnu::always_inline]] inline void exchange(V& a, V& b) {
  constexpr int count = kCount<V>;
  [&]<int... Lane>(std::integer_sequence<int, Lane...>) {
    const V firsts = __builtin_shufflevector(a, b, (Lane & Run ? count + Lane - Run : Lane)...);
    b = __builtin_shufflevector(a, b, (Lane & Run ? count + Lane : Lane + Run)...);
    a = firsts;
  }(std::make_integer_sequence<int, count>{});
}

// Of a square of as many registers as each has lanes.
template <class V, int Run = 1>
[[gnu::always_inline]] inline void transpose(V* square) {
#pragma GCC unroll 16
  for (int i = 0; i < kCount<V>; ++i) {
    if (!(i & Run)) exchange<Run>(square[i], square[i + Run]);
  }
  if constexpr (2 * Run < kCount<V>) transpose<V, 2 * Run>(square);
}

template <class V>
struct Format {
  using T = Element<V>;
  static constexpr bool wide = sizeof(T) == 8;
  static constexpr int fraction_bits = std::numeric_limits<T>::digits - 1;
  // Adding this leaves the nearest integer in the low bits.
  static constexpr T rounder = T(3) * (std::uint64_t{1} << (fraction_bits - 1));
  // The first has so few bits that its product with any exponent is exact.
  static constexpr T ln2_high = 0x1.62e4p-1, ln2_low = 1.42860682030941723212e-6;
};

// x = exponent * log 2 + a small remainder, and power = 2 to that exponent.
template <class V>
struct Reduced {
  V exponent, power;

  [[gnu::always_inline]] explicit Reduced(V x) {
    using F = Format<V>;
    const V shifted = x * std::numbers::log2e_v<Element<V>> + F::rounder;
    exponent = shifted - F::rounder;
    power = V((Bits<V>(shifted) << F::fraction_bits) + Bits<V>(all<V>(1)));
  }
};

template <class V>
[[gnu::always_inline]] inline V clamp(V x, Element<V> limit) {
  return at_least(at_most(x, all<V>(limit)), all<V>(-limit));
}

// The terms of eʳ from this one on, over r to its power.
template <int Term, int Last, class V>
[[gnu::always_inline]] inline V taylor_tail(V r, double coefficient) {
  if constexpr (Term == Last) {
    return all<V>(coefficient);
  } else {
    return Element<V>(coefficient) + r * taylor_tail<Term + 1, Last>(r, coefficient / (Term + 1));
  }
}

// It saturates just within the range of normal numbers.
template <class V>
[[gnu::always_inline]] inline V exp(V x) {
  using F = Format<V>;
  x = clamp(x, F::wide ? 708 : 87);
  const auto [exponent, power] = Reduced(x);
  const V r = x - exponent * F::ln2_high - exponent * F::ln2_low;
  return power * taylor_tail<0, F::wide ? 13 : 7>(r, 1);
}

// Padé's eʳ ≈ (even + odd) / (even - odd) shares its division with tanh's own.
template <class V>
[[gnu::always_inline]] inline V tanh(V x) {
  using T = Element<V>;
  x = clamp(x + x, 40);
  const auto [exponent, power] = Reduced(x);
  const V r = x - exponent * std::numbers::ln2_v<T>, s = r * r;
  V even, odd;
  if constexpr (Format<V>::wide) {
    even = 665280 + s * (75600 + s * (840 + s));
    odd = r * (332640 + s * (10080 + s * 42));
  } else {
    even = 120 + s * 12;
    odd = r * (60 + s);
  }
  const V less = power - 1, more = power + 1;
  return (less * even + more * odd) / (more * even + less * odd);
}

template <class V>
[[gnu::always_inline]] inline V logistic(V x) {
  return 1 / (1 + exp(-x));
}

// For positive normal x. With x = 2ᵏ m and m near 1, log m = 2 artanh((m - 1) / (m + 1)).
template <class V>
V log(V x) {
  using F = Format<V>;
  using T = Element<V>;
  const auto one = Bits<V>(all<V>(1));
  const auto biased = Bits<V>(x * std::numbers::sqrt2_v<T>) >> F::fraction_bits;
  const V m = V(Bits<V>(x) - (biased << F::fraction_bits) + one);
  const V exponent =
      V(biased - (one >> F::fraction_bits) + Bits<V>(all<V>(F::rounder))) - F::rounder;
  const V s = (m - 1) / (m + 1);
  V series{};
#pragma GCC unroll 16
  for (int odd = F::wide ? 21 : 9; odd > 0; odd -= 2) series = series * (s * s) + T(2.0 / odd);
  return exponent * std::numbers::ln2_v<T> + s * series;
}

// For x >= 0.
template <class V>
V log1p(V x) {
  const V rounded = 1 + x;
  return log(rounded) + (x - (rounded - 1)) / rounded;
}

}  // namespace conjgrad::CONJGRAD_ISA::lanes
