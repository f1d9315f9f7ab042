#pragma once

#include <memory>
#include <vector>

#include "base/scalar.hpp"

namespace conjgrad {

// A handle on storage that only its space can read. Copies share the storage.
using Vector = std::shared_ptr<void>;

// A handle on storage that someone else keeps alive.
inline Vector borrow(const void* data) { return Vector(Vector(), const_cast<void*>(data)); }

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
