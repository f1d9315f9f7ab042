#include "bindings/recycling.hpp"

#define NPY_NO_DEPRECATED_API NPY_1_22_API_VERSION
#define NPY_TARGET_VERSION NPY_1_22_API_VERSION
#include <numpy/ndarrayobject.h>

#include <algorithm>
#include <bit>
#include <cstring>
#include <mutex>
#include <vector>

namespace conjgrad {

namespace py = pybind11;

class Recycler {
 public:
  Recycler(py::object inner, std::size_t vector_bytes)
      : inner_handler_(std::move(inner)),
        inner_(
            static_cast<PyDataMem_Handler*>(py::capsule(inner_handler_).get_pointer())->allocator),
        largest_zeroed_(4 * vector_bytes) {}

  PyDataMem_Handler handler{
      "conjgrad_recycling",
      1,
      {this, [](void* self, size_t bytes) { return as_self(self).allocate(bytes); },
       [](void* self, size_t count, size_t item) { return as_self(self).zeroed(count, item); },
       [](void* self, void* data, size_t bytes) { return as_self(self).resize(data, bytes); },
       [](void* self, void* data, size_t bytes) { as_self(self).release(data, bytes); }}};

  // From here on, everything goes straight to the inner allocator.
  void close() {
    const std::lock_guard lock(mutex_);
    open_ = false;
    shed(0);
    blocks_.clear();
  }

 private:
  struct Block {
    void* data;
    size_t bytes;
    bool idle;
  };

  static constexpr size_t kSmallest = 64 << 10;
  static constexpr size_t kMostSlack = 64 << 20;
  static constexpr size_t kMostBlocks = 64;  // an objective may keep any number of arrays

  static Recycler& as_self(void* self) { return *static_cast<Recycler*>(self); }

  void* allocate(size_t bytes) {
    if (bytes < kSmallest) return inner_.malloc(inner_.ctx, bytes);
    // Lengths such as n and n - 1 share blocks. The excess is never touched.
    bytes = (bytes | (std::bit_floor(bytes) / 64 - 1)) + 1;
    const std::lock_guard lock(mutex_);
    if (!open_) return inner_.malloc(inner_.ctx, bytes);
    // The block freed last is the likeliest to be in cache.
    for (auto block = blocks_.rbegin(); block != blocks_.rend(); ++block) {
      if (block->idle && block->bytes == bytes) {
        block->idle = false;
        peak_ = std::max(peak_, held(false));
        return block->data;
      }
    }
    const size_t needed = held(false) + bytes;
    // The slack lets temporaries of two sizes take turns without evicting each other.
    shed(std::max(peak_, needed) - needed + std::min(peak_, kMostSlack));
    void* data = inner_.malloc(inner_.ctx, bytes);
    if (data && blocks_.size() < kMostBlocks) {
      blocks_.push_back({data, bytes, false});
      peak_ = std::max(peak_, needed);
    }
    return data;
  }

  void* zeroed(size_t count, size_t item) {
    // A huge array of zeros may be mostly untouched, and then the system's costs nothing.
    if (item == 0 || count > largest_zeroed_ / item || count * item < kSmallest) {
      return inner_.calloc(inner_.ctx, count, item);
    }
    void* data = allocate(count * item);
    return data ? std::memset(data, 0, count * item) : nullptr;
  }

  void* resize(void* data, size_t bytes) {
    const std::lock_guard lock(mutex_);
    std::erase_if(blocks_, [&](const Block& block) { return block.data == data; });
    return inner_.realloc(inner_.ctx, data, bytes);
  }

  // NumPy's `bytes` is only a hint, so blocks are known by their addresses.
  void release(void* data, size_t bytes) {
    const std::lock_guard lock(mutex_);
    const auto block = std::ranges::find(blocks_, data, &Block::data);
    if (block == blocks_.end()) return inner_.free(inner_.ctx, data, bytes);
    block->idle = true;
    std::rotate(block, block + 1, blocks_.end());
  }

  size_t held(bool idle) const {
    size_t total = 0;
    for (const Block& block : blocks_) total += block.idle == idle ? block.bytes : 0;
    return total;
  }

  // Frees the longest idle blocks until at most `allowance` bytes are idle.
  void shed(size_t allowance) {
    while (held(true) > allowance) {
      const auto block = std::ranges::find(blocks_, true, &Block::idle);
      inner_.free(inner_.ctx, block->data, block->bytes);
      blocks_.erase(block);
    }
  }

  py::object inner_handler_;
  PyDataMemAllocator inner_;
  size_t largest_zeroed_;
  std::mutex mutex_;
  std::vector<Block> blocks_;
  size_t peak_ = 0;  // of the bytes in use
  bool open_ = true;
};

namespace {

py::object checked(PyObject* result) {
  if (!result) throw py::error_already_set();
  return py::reinterpret_steal<py::object>(result);
}

}  // namespace

RecyclingScope::RecyclingScope(std::size_t vector_bytes) {
  if (PyArray_ImportNumPyAPI() < 0) throw py::error_already_set();
  previous_ = checked(PyDataMem_GetHandler());
  recycler_ = new Recycler(previous_, vector_bytes);
  handler_ = py::capsule(&recycler_->handler, "mem_handler", [](void* handler) {
    delete static_cast<Recycler*>(static_cast<PyDataMem_Handler*>(handler)->allocator.ctx);
  });
  checked(PyDataMem_SetHandler(handler_.ptr()));
}

RecyclingScope::~RecyclingScope() {
  recycler_->close();
  Py_XDECREF(PyDataMem_SetHandler(previous_.ptr()));
}

}  // namespace conjgrad
