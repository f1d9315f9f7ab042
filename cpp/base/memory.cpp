#include "base/memory.hpp"

#include <sys/mman.h>

#include <atomic>
#include <new>

namespace conjgrad {
namespace {

constexpr std::size_t kCacheLine = 64;
constexpr std::size_t kHugePage = std::size_t{2} << 20;

void* align(void* base, std::size_t alignment) {
  return static_cast<char*>(base) + -reinterpret_cast<std::uintptr_t>(base) % alignment;
}

// Not aligned new, whose leftovers fragment glibc's heap a little more with every call.
Vector allocate_small(std::size_t bytes) {
  void* base = ::operator new(bytes + kCacheLine);
  return {align(base, kCacheLine), [base](void*) { ::operator delete(base); }};
}

Vector allocate_large(std::size_t bytes) {
  // Vectors that all began on a page boundary would compete for the same cache sets.
  static std::atomic<std::size_t> allocations = 0;
  const std::size_t stagger = allocations++ % 32 * 17 * kCacheLine;
  const std::size_t mapped = bytes + stagger + kHugePage;
  void* base = mmap(nullptr, mapped, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (base == MAP_FAILED) throw std::bad_alloc();
#ifdef MADV_HUGEPAGE
  madvise(base, mapped, MADV_HUGEPAGE);
#endif
  return {static_cast<char*>(align(base, kHugePage)) + stagger,
          [base, mapped](void*) { munmap(base, mapped); }};
}

}  // namespace

Vector allocate_bytes(std::size_t bytes) {
#ifdef __SANITIZE_ADDRESS__
  constexpr std::align_val_t alignment{kCacheLine};  // with no slack for an overrun to hide in
  return {::operator new(bytes, alignment),
          [=](void* data) { ::operator delete(data, alignment); }};
#endif
  return bytes < kHugePage ? allocate_small(bytes) : allocate_large(bytes);
}

}  // namespace conjgrad
