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

// The same, full of zeros.
Vector allocate_zeros(std::size_t bytes);

// While one exists, large blocks that its thread frees serve that thread's later allocations, since
// fresh pages cost more than most passes over them. That never raises the peak.
class MemoryReuse {
 public:
  MemoryReuse();
  MemoryReuse(const MemoryReuse&) = delete;
  ~MemoryReuse();
};

// An uninitialised array in such storage. Pages that are never touched cost nothing.
template <class T>
class Buffer {
 public:
  Buffer() = default;
  explicit Buffer(Index size) : storage_(allocate_bytes(size * sizeof(T))) {}

  explicit Buffer(Vector storage) : storage_(std::move(storage)) {}

  T* data() const { return static_cast<T*>(storage_.get()); }
  T& operator[](Index i) const { return data()[i]; }
  const Vector& vector() const { return storage_; }

 private:
  Vector storage_;
};

template <class T>
Buffer<T> zeros(Index size) {
  return Buffer<T>(allocate_zeros(size * sizeof(T)));
}

// Whether this much more would leave half of what the process could still have.
bool fits_in_memory(double bytes);

}  // namespace conjgrad
