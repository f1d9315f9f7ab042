// Vectors of float or double in this process's memory.
#pragma once

#include "base/communicator.hpp"
#include "vector/space.hpp"

namespace conjgrad {

// Between the passes of a linear solve the workers spin, and far smaller shares pay.
enum class Workers { asleep, awake };

// With a communicator, `size` is that of this rank's slice, and reductions are over all slices.
std::unique_ptr<Space> host_space(Index size, int threads, Workers workers = Workers::asleep,
                                  Communicator* comm = nullptr, bool single = false);

template <class T>
T* entries(const Vector& vector) {
  return static_cast<T*>(vector.get());
}

// Calls body(T{}), for the T that a host space's vectors hold.
auto with_precision(const Space& space, const auto& body) {
  return is_double(space.epsilon()) ? body(double{}) : body(float{});
}

// The entries of a host space's vector, as doubles, for code that is not worth a kernel.
class HostEntries {
 public:
  HostEntries(const Space& space, const Vector& vector)
      : HostEntries(vector.get(), space.size(), !is_double(space.epsilon())) {}
  HostEntries(void* data, Index size, bool single) : data_(data), size_(size), single_(single) {}

  // Entry i of a side of a box, for vectors like this one.
  double bound(const Operand& side, Index i) const {
    return side.entries ? HostEntries(side.entries.get(), size_, single_)[i] : side.uniform;
  }

  double operator[](Index i) const { return single_ ? floats()[i] : doubles()[i]; }
  void set(Index i, double value) const { single_ ? floats()[i] = value : doubles()[i] = value; }

  std::vector<double> read() const {
    return single_ ? std::vector<double>(floats(), floats() + size_)
                   : std::vector<double>(doubles(), doubles() + size_);
  }
  void write(std::span<const double> values) const {
    for (Index i = 0; i < size_; ++i) set(i, values[i]);
  }

 private:
  float* floats() const { return static_cast<float*>(data_); }
  double* doubles() const { return static_cast<double*>(data_); }

  void* data_;
  Index size_;
  bool single_;
};

}  // namespace conjgrad
