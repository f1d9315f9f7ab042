// The widest SIMD registers of the instruction set being built, and access to their first lanes.
#pragma once

#ifdef __AVX2__
#include <immintrin.h>
#endif

#include "base/scalar.hpp"

namespace conjgrad::CONJGRAD_ISA {

#if defined(__AVX512F__)
inline constexpr int kRegisterBytes = 64, kRegisters = 32;
#elif defined(__AVX2__)
inline constexpr int kRegisterBytes = 32, kRegisters = 16;
#else
inline constexpr int kRegisterBytes = 16, kRegisters = 16;
#endif

template <class T>
struct Register {
  typedef T Type __attribute__((vector_size(kRegisterBytes), aligned(sizeof(T))));
  static constexpr int kLanes = kRegisterBytes / sizeof(T);
  static constexpr bool kDouble = sizeof(T) == sizeof(double);

  static Type load(const T* data) { return *reinterpret_cast<const Type*>(data); }
  static void store(T* data, Type value) { *reinterpret_cast<Type*>(data) = value; }

  // Of the first `count` lanes. The others read as 0.
  struct Mask {
#if defined(__AVX512F__)
    explicit Mask(int count) : bits((1 << count) - 1) {}
    Type load(const T* data) const {
      return kDouble ? Type(_mm512_maskz_loadu_pd(bits, data))
                     : Type(_mm512_maskz_loadu_ps(bits, data));
    }
    void store(T* data, Type value) const {
      kDouble ? _mm512_mask_storeu_pd(data, bits, __m512d(value))
              : _mm512_mask_storeu_ps(data, bits, __m512(value));
    }
    __mmask16 bits;
#elif defined(__AVX2__)
    explicit Mask(int count)
        : bits(_mm256_cmpgt_epi32(_mm256_set1_epi32(kDouble ? 2 * count : count),
                                  _mm256_setr_epi32(0, 1, 2, 3, 4, 5, 6, 7))) {}
    Type load(const T* data) const {
      return Type(_mm256_maskload_ps(reinterpret_cast<const float*>(data), bits));
    }
    void store(T* data, Type value) const {
      _mm256_maskstore_ps(reinterpret_cast<float*>(data), bits, __m256(value));
    }
    __m256i bits;
#else
    explicit Mask(int count) : count(count) {}
    Type load(const T* data) const {
      if (count == kLanes) return Register::load(data);
      Type value{};
      for (int lane = 0; lane < count; ++lane) value[lane] = data[lane];
      return value;
    }
    void store(T* data, Type value) const {
      for (int lane = 0; lane < count; ++lane) data[lane] = value[lane];
    }
    int count;
#endif
  };
};

}  // namespace conjgrad::CONJGRAD_ISA
