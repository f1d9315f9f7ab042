// SIMD registers, and the loop that every host kernel is written in.
//
// Kernels compute in double whatever they store, so float32 sums neither drift nor overflow.
#pragma once

#include <algorithm>
#include <cstring>
#include <type_traits>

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
using FloatPack = float __attribute__((vector_size(kLanes * sizeof(float))));

inline Pack broadcast(double value) { return value - Pack{}; }
inline Pack max(Pack a, Pack b) { return a > b ? a : b; }
inline Pack min(Pack a, Pack b) { return a < b ? a : b; }
inline Pack abs(Pack a) { return Pack(PackBits(a) & INT64_MAX); }

// For sums that no other kernel must match, and so may be fused.
inline Pack add_product(Pack sum, Pack a, Pack b) {
#ifdef __FMA__
  return _mm256_fmadd_pd(a, b, sum);
#else
  return sum + a * b;
#endif
}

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

inline double lane_sum(Pack pack) {
  double sum = 0;
  for (int lane = 0; lane < kLanes; ++lane) sum += pack[lane];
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

// Reads and writes a full pack of any vector, at one index and any alignment.
struct Whole {
  Index index;

  Pack operator()(const double* data, double = 0) const {
    Pack pack;
    std::memcpy(&pack, data + index, sizeof pack);
    return pack;
  }
  Pack operator()(const float* data, double = 0) const {
#ifdef __AVX2__
    return _mm256_cvtps_pd(_mm_loadu_ps(data + index));  // GCC would widen it in two halves
#else
    FloatPack pack;
    std::memcpy(&pack, data + index, sizeof pack);
    return __builtin_convertvector(pack, Pack);
#endif
  }
  template <class T>
  void store(T* data, Pack pack) const {
    // Stored as T, not as bytes, which could alias the kernel's pointers and force reloads.
    typedef T Unaligned __attribute__((vector_size(kLanes * sizeof(T)), aligned(sizeof(T))));
    *reinterpret_cast<Unaligned*>(data + index) = __builtin_convertvector(pack, Unaligned);
  }
  // Further along a stream that is being read.
  void prefetch(const auto* data) const {
    constexpr std::uintptr_t bytes_ahead = 1536;
    __builtin_prefetch(reinterpret_cast<const void*>(
        reinterpret_cast<std::uintptr_t>(data + index) + bytes_ahead));
  }
};

// The same for the last few entries. Lanes past the end read as `padding`.
struct Partial {
  Index index;
  int count;

  template <class T>
  Pack operator()(const T* data, double padding = 0) const {
    Pack pack = broadcast(padding);
    for (int lane = 0; lane < kLanes - 1; ++lane) {
      if (lane < count) pack[lane] = data[index + lane];
    }
    return pack;
  }
  template <class T>
  void store(T* data, Pack pack) const {
    for (int lane = 0; lane < kLanes - 1; ++lane) {
      if (lane < count) data[index + lane] = static_cast<T>(pack[lane]);
    }
  }
  void prefetch(const void*) const {}
};

// Calls body(at) for each pack of [begin, end).
template <class Body>
[[gnu::always_inline]] inline void for_packs(Index begin, Index end, Body body) {
  Index index = begin;
  for (; index + kLanes <= end; index += kLanes) body(Whole{index});
  if (index < end) body(Partial{index, static_cast<int>(end - index)});
}

// The same loop with no widening, for the few kernels that arithmetic limits.
template <class T>
struct Native {
  typedef T Type __attribute__((vector_size(sizeof(Pack))));
  static constexpr int kCount = sizeof(Pack) / sizeof(T);

  struct Whole {
    typedef T Unaligned __attribute__((vector_size(sizeof(Pack)), aligned(sizeof(T))));
    Index index;

    Type operator()(const T* data) const {
      return *reinterpret_cast<const Unaligned*>(data + index);
    }
    void store(T* data, Type pack) const { *reinterpret_cast<Unaligned*>(data + index) = pack; }
  };

  struct Partial {
    Index index;
    int count;

    Type operator()(const T* data) const {
      Type pack{};
      for (int lane = 0; lane < count; ++lane) pack[lane] = data[index + lane];
      return pack;
    }
    void store(T* data, Type pack) const {
      for (int lane = 0; lane < count; ++lane) data[index + lane] = pack[lane];
    }
  };

  static double sum(Type pack) {
    double total = 0;
    for (int lane = 0; lane < kCount; ++lane) total += pack[lane];
    return total;
  }

  [[gnu::always_inline]] static void for_packs(Index end, const auto& body) {
    Index index = 0;
    for (; index + kCount <= end; index += kCount) body(Whole{index});
    if (index < end) body(Partial{index, static_cast<int>(end - index)});
  }
};

}  // namespace conjgrad
