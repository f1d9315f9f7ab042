// Keeps the memory of an objective's temporaries from one call to the next.
//
// malloc hands large freed blocks back to the system, so a NumPy objective can spend half of each
// call faulting the same pages in again. During a run, NumPy's allocator for the calling context
// (NEP 49) is wrapped in one that keeps such blocks. It adds at most 64 MB to the peak.
#pragma once

#include <pybind11/pybind11.h>

namespace conjgrad {

class Recycler;

// Recycles while it lives. Needs the GIL.
class RecyclingScope {
 public:
  explicit RecyclingScope(std::size_t vector_bytes);
  ~RecyclingScope();
  RecyclingScope(const RecyclingScope&) = delete;
  RecyclingScope& operator=(const RecyclingScope&) = delete;

 private:
  pybind11::object previous_;
  pybind11::object handler_;  // owns the recycler, as does each array made meanwhile
  Recycler* recycler_;
};

}  // namespace conjgrad
