// Numbers, and the four kinds of matrix entry. A complex vector is a real one of twice the length,
// and the real part of its inner product is all that CG needs.
#pragma once

#include <algorithm>
#include <cmath>
#include <complex>
#include <cstdint>
#include <limits>
#include <type_traits>
#include <utility>

namespace conjgrad {

using Index = std::int64_t;
using Column = std::int32_t;  // an index within a sparse matrix

inline constexpr double kInfinity = std::numeric_limits<double>::infinity();
inline constexpr double kNaN = std::numeric_limits<double>::quiet_NaN();

// Of the precision with this machine epsilon.
inline bool is_double(double epsilon) { return epsilon < 1e-10; }
inline double least_normal(double epsilon) { return is_double(epsilon) ? 0x1p-1022 : 0x1p-126; }

// A power of two near 1 / norm. Multiplying by it is exact, and keeps squares in range.
inline double unit_for(double norm) {
  return norm > 0 && std::isfinite(norm) ? std::ldexp(1.0, std::min(-std::ilogb(norm), 1022)) : 1;
}

// A hash of both.
inline std::uint64_t mix(std::uint64_t a, std::uint64_t b) {
  const auto product =
      static_cast<unsigned __int128>(a ^ 0x9E3779B97F4A7C15) * (b ^ 0xD6E8FEB86659FD93);
  return static_cast<std::uint64_t>(product) ^ static_cast<std::uint64_t>(product >> 64);
}

template <class S>
using Real = decltype(std::real(S{}));

template <class S>
inline constexpr bool kComplex = !std::is_same_v<S, Real<S>>;

// The same kind of number in double precision, and in single.
template <class S>
using Wide = std::conditional_t<kComplex<S>, std::complex<double>, double>;
template <class S>
using Narrow = std::conditional_t<kComplex<S>, std::complex<float>, float>;

inline double conjugate(double a) { return a; }
inline std::complex<double> conjugate(std::complex<double> a) { return std::conj(a); }

// Written out, since the library's complex product spends most of its time on infinities.
inline double times(double a, double b) { return a * b; }
inline std::complex<double> times(std::complex<double> a, std::complex<double> b) {
  return {a.real() * b.real() - a.imag() * b.imag(), a.real() * b.imag() + a.imag() * b.real()};
}

inline double real_dot(double a, double b) { return a * b; }
inline double real_dot(std::complex<double> a, std::complex<double> b) {
  return a.real() * b.real() + a.imag() * b.imag();
}

// Within a factor of √2 of the modulus, and with no risk of overflow.
inline double magnitude(double a) { return std::abs(a); }
inline double magnitude(std::complex<double> a) {
  return std::max(std::abs(a.real()), std::abs(a.imag()));
}

// Calls body(count), with a compile-time constant if it is one of the usual ones.
template <int... Usual>
void with_constant(int count, const auto& body) {
  if (!((count == Usual && (body(std::integral_constant<int, Usual>()), true)) || ...)) body(count);
}

#define CONJGRAD_FOR_REAL(apply) apply(float) apply(double)
#define CONJGRAD_FOR_SCALARS(apply) \
  CONJGRAD_FOR_REAL(apply) apply(std::complex<float>) apply(std::complex<double>)

}  // namespace conjgrad
