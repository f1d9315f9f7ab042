#pragma once

#include <cstddef>

#include "vector/space.hpp"

namespace conjgrad {

// Uninitialised storage, aligned to a cache line. Throws std::bad_alloc.
Vector allocate_bytes(std::size_t bytes);

// An uninitialised array in such storage. Pages that are never touched cost nothing.
template <class T>
class Buffer {
 public:
  Buffer() = default;
  explicit Buffer(Index size) : storage_(allocate_bytes(size * sizeof(T))) {}

  T* data() const { return static_cast<T*>(storage_.get()); }
  T& operator[](Index i) const { return data()[i]; }
  const Vector& vector() const { return storage_; }

 private:
  Vector storage_;
};

}  // namespace conjgrad
