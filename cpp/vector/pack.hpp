// SIMD registers, and the loop that every host kernel is written in.
//
// Kernels compute in double whatever they store, so float32 sums neither drift nor overflow.
#pragma once

#ifdef __AVX2__
#include <immintrin.h>
#endif

#include "vector/space.hpp"

namespace conjgrad {

#ifdef __AVX2__
inline constexpr int kLanes = 4;
#else
inline constexpr int kLanes = 2;
#endif

using Pack = double __attribute__((vector_size(kLanes * sizeof(double))));
using PackBits = Index __attribute__((vector_size(sizeof(Pack))));
using Floats = float __attribute__((vector_size(sizeof(Pack))));
using FloatPack = float __attribute__((vector_size(kLanes * sizeof(float))));

// With no widening, for the few kernels that arithmetic limits.
template <class T>
using Native = std::conditional_t<sizeof(T) == sizeof(double), Pack, Floats>;
template <class V>
using LaneOf = std::remove_cvref_t<decltype(V{}[0])>;
template <class V>
inline constexpr int kLanesOf = sizeof(V) / sizeof(V{}[0]);

#ifdef __F16C__
// IEEE binary16.
struct Half {
  Half(double value) : bits(_cvtss_sh(float(value), _MM_FROUND_TO_NEAREST_INT)) {}
  operator double() const { return _cvtsh_ss(bits); }

  std::uint16_t bits;
};
#endif

inline Pack broadcast(double value) { return value - Pack{}; }
inline Pack max(Pack a, Pack b) { return a > b ? a : b; }
inline Pack min(Pack a, Pack b) { return a < b ? a : b; }
inline Pack abs(Pack a) { return Pack(PackBits(a) & INT64_MAX); }

// For sums that no other kernel must match, and so may be fused.
#ifdef __FMA__
inline Pack add_product(Pack sum, Pack a, Pack b) { return _mm256_fmadd_pd(a, b, sum); }
inline Floats add_product(Floats sum, Floats a, Floats b) { return _mm256_fmadd_ps(a, b, sum); }
#else
inline Pack add_product(Pack sum, Pack a, Pack b) { return sum + a * b; }
#endif

// As it will be stored.
template <class T>
Pack rounded(Pack a) {
  if constexpr (std::is_same_v<T, double>) return a;
  return __builtin_convertvector(__builtin_convertvector(a, FloatPack), Pack);
}

inline Pack sqrt(Pack a) {
  for (int lane = 0; lane < kLanes; ++lane) a[lane] = std::sqrt(a[lane]);
  return a;
}

template <class V>
double lane_sum(V pack) {
  double sum = 0;
  for (int lane = 0; lane < kLanesOf<V>; ++lane) sum += pack[lane];
  return sum;
}

inline double lane_max(Pack pack) {
  double largest = pack[0];
  for (int lane = 1; lane < kLanes; ++lane) largest = std::max(largest, pack[lane]);
  return largest;
}

// From scalar loads, which are as fast as a gather instruction at its best.
template <class T, class I>
Pack gather(const T* data, const I* indices) {
#ifdef __AVX2__
  return Pack{data[indices[0]], data[indices[1]], data[indices[2]], data[indices[3]]};
#else
  return Pack{data[indices[0]], data[indices[1]]};
#endif
}

// V's lanes as T, at any alignment. Bytes could alias the kernel's pointers, and force reloads.
template <class V, class T>
struct Unaligned {
  typedef T Type __attribute__((vector_size(kLanesOf<V> * sizeof(T)), aligned(sizeof(T))));
};

// Reads and writes a full pack of any vector, at one index.
template <class V = Pack>
struct Whole {
  Index index;

  template <class T>
  V operator()(const T* data, double = 0) const {
#ifdef __AVX2__
    // GCC would widen it in two halves.
    if constexpr (sizeof(T) < sizeof(V{}[0])) return _mm256_cvtps_pd(_mm_loadu_ps(data + index));
#endif
    return __builtin_convertvector(*reinterpret_cast<const Unaligned<V, T>::Type*>(data + index),
                                   V);
  }
  template <class T>
  void store(T* data, V pack) const {
    using Stored = Unaligned<V, T>::Type;
    *reinterpret_cast<Stored*>(data + index) = __builtin_convertvector(pack, Stored);
  }
#ifdef __F16C__
  V operator()(const Half* data) const {
    if constexpr (std::is_same_v<V, Floats>) {
      return _mm256_cvtph_ps(_mm_loadu_si128(reinterpret_cast<const __m128i*>(data + index)));
    } else {
      return _mm256_cvtps_pd(_mm_cvtph_ps(_mm_loadu_si64(data + index)));
    }
  }
  void store(Half* data, V pack) const {
    _mm_storeu_si64(data + index, _mm_cvtps_ph(_mm256_cvtpd_ps(pack), _MM_FROUND_TO_NEAREST_INT));
  }
#endif
  // Further along a stream that is being read.
  void prefetch(const auto* data) const {
    constexpr std::uintptr_t bytes_ahead = 1536;
    __builtin_prefetch(reinterpret_cast<const void*>(
        reinterpret_cast<std::uintptr_t>(data + index) + bytes_ahead));
  }
};

// The same for the last few entries. Lanes past the end read as `padding`.
template <class V>
struct Partial {
  Index index;
  int count;

  V operator()(const auto* data, double padding = 0) const {
    V pack = LaneOf<V>(padding) - V{};
    for (int lane = 0; lane < kLanesOf<V> - 1; ++lane) {
      if (lane < count) pack[lane] = data[index + lane];
    }
    return pack;
  }
  void store(auto* data, V pack) const {
    for (int lane = 0; lane < kLanesOf<V> - 1; ++lane) {
      if (lane < count) data[index + lane] = pack[lane];
    }
  }
  void prefetch(const void*) const {}
};

// Calls body(at) for each pack of [begin, end).
template <class V = Pack>
[[gnu::always_inline]] inline void for_packs(Index begin, Index end, auto body) {
  Index index = begin;
  for (; index + kLanesOf<V> <= end; index += kLanesOf<V>) body(Whole<V>{index});
  if (index < end) body(Partial<V>{index, static_cast<int>(end - index)});
}

}  // namespace conjgrad
