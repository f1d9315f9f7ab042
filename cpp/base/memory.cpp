#include "base/memory.hpp"

#ifdef __linux__
#include <sys/mman.h>
#endif

#include <atomic>
#include <fstream>
#include <new>
#include <span>

namespace conjgrad {
namespace {

constexpr std::size_t kCacheLine = 64;

void* align(void* base, std::size_t alignment) {
  return static_cast<char*>(base) + -reinterpret_cast<std::uintptr_t>(base) % alignment;
}

// Not aligned new, whose leftovers fragment glibc's heap a little more with every call.
Vector allocate_small(std::size_t bytes) {
  void* base = ::operator new(bytes + kCacheLine);
  return {align(base, kCacheLine), [base](void*) { ::operator delete(base); }};
}

thread_local int reusers = 0;

#ifdef __linux__

constexpr std::size_t kHugePage = std::size_t{2} << 20;

using Pages = std::span<char>;  // whole huge ones

thread_local std::vector<Pages> spare_pages;

void release_spare(std::size_t bytes) {
  while (bytes > 0 && !spare_pages.empty()) {
    Pages& last = spare_pages.back();
    const std::size_t cut = std::min(bytes, last.size());
    munmap(last.last(cut).data(), cut);
    bytes -= cut, last = last.first(last.size() - cut);
    if (last.empty()) spare_pages.pop_back();
  }
}

Pages take_pages(std::size_t bytes) {
  std::ranges::sort(spare_pages, {}, &Pages::size);
  if (const auto fit = std::ranges::lower_bound(spare_pages, bytes, {}, &Pages::size);
      fit != spare_pages.end())
    return std::exchange(*fit, fit->subspan(bytes)).first(bytes);
  void* base =
      mmap(nullptr, bytes + kHugePage, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (base == MAP_FAILED) throw std::bad_alloc();
  const Pages pages(static_cast<char*>(align(base, kHugePage)), bytes);
  const std::size_t before = pages.data() - static_cast<char*>(base);
  if (before > 0) munmap(base, before);
  munmap(pages.data() + bytes, kHugePage - before);
  madvise(pages.data(), bytes, MADV_HUGEPAGE);
  // No spare block is as large, but their pages can be moved here.
  for (Pages rest = pages; !spare_pages.empty() && !rest.empty();) {
    Pages& last = spare_pages.back();
    const std::size_t cut = std::min(rest.size(), last.size());
    if (cut > 0 && mremap(last.last(cut).data(), cut, cut, MREMAP_MAYMOVE | MREMAP_FIXED,
                          rest.data()) == MAP_FAILED)
      break;
    rest = rest.subspan(cut), bytes -= cut, last = last.first(last.size() - cut);
    if (last.empty()) spare_pages.pop_back();
  }
  release_spare(bytes);
  return pages;
}

Vector allocate_pages(std::size_t bytes) {
  if (bytes < kHugePage) return allocate_small(bytes);
  // Vectors that all began on a page boundary would compete for the same cache sets.
  static std::atomic<std::size_t> allocations = 0;
  const std::size_t stagger = allocations++ % 32 * 17 * kCacheLine;
  const Pages pages = take_pages((bytes + stagger + kHugePage - 1) / kHugePage * kHugePage);
  return {pages.data() + stagger, [pages](void*) {
            reusers > 0 ? spare_pages.push_back(pages) : void(munmap(pages.data(), pages.size()));
          }};
}

#else

void release_spare(std::size_t) {}
Vector allocate_pages(std::size_t bytes) { return allocate_small(bytes); }

#endif

}  // namespace

MemoryReuse::MemoryReuse() { ++reusers; }
MemoryReuse::~MemoryReuse() {
  if (--reusers == 0) release_spare(SIZE_MAX);
}

Vector allocate_zeros(std::size_t bytes) {
  void* const data = std::calloc(bytes + 1, 1);
  if (!data) throw std::bad_alloc();
  return {data, std::free};
}

bool fits_in_memory(double bytes) {
  if (bytes < 1e8) return true;  // not worth the asking
  const auto number_after = [](const char* path, const std::string& label) {
    std::ifstream file(path);
    for (std::string word; !label.empty() && file >> word && word != label;) {
    }
    double number;
    return file >> number ? number : kNaN;
  };
  const double machine = 1024 * number_after("/proc/meminfo", "MemAvailable:");
  const double container = number_after("/sys/fs/cgroup/memory.max", "") -
                           number_after("/sys/fs/cgroup/memory.stat", "anon");
  return !(2 * bytes > std::fmin(machine, container));
}

Vector allocate_bytes(std::size_t bytes) {
#ifdef __SANITIZE_ADDRESS__
  constexpr std::align_val_t alignment{kCacheLine};  // with no slack for an overrun to hide in
  return {::operator new(bytes, alignment),
          [=](void* data) { ::operator delete(data, alignment); }};
#endif
  return allocate_pages(bytes);
}

}  // namespace conjgrad
