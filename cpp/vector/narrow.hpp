// Vectors that keep half of the digits in half of the bytes, as multiples of a power of two.
#pragma once

#include "vector/pack.hpp"

namespace conjgrad {

// Bfloat16 would need no instructions of its own, but its 8 bits cost steps where 11 do not.
#ifdef __F16C__
template <class T>
using Halved = std::conditional_t<std::is_same_v<T, double>, float, Half>;
#else
template <class T>
using Halved = float;
#endif

// The deleter of such a vector, by which it is known.
struct NarrowStorage {
  Vector bytes;
  double scale = 1;

  void operator()(void*) const {}
};

inline Vector allocate_narrow(std::size_t bytes) {
  const Vector storage = allocate_bytes(bytes);
  return {storage.get(), NarrowStorage{storage}};
}

inline NarrowStorage* narrow(const Vector& v) { return std::get_deleter<NarrowStorage>(v); }

}  // namespace conjgrad
