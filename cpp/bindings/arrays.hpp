// NumPy arrays over host vectors, and the reverse.
#pragma once

#include <pybind11/numpy.h>
#include <pybind11/stl.h>

#include <memory>
#include <vector>

#include "vector/host_space.hpp"

namespace conjgrad {

namespace py = pybind11;

// The host space of arrays like a given one.
class ArraySpace {
 public:
  ArraySpace(const py::array& like, int threads)
      : dtype_(like.dtype()), shape_(like.shape(), like.shape() + like.ndim()) {
    if (dtype_.equal(py::dtype::of<double>())) {
      space_ = std::make_unique<HostSpace<double>>(like.size(), threads);
    } else if (dtype_.equal(py::dtype::of<float>())) {
      space_ = std::make_unique<HostSpace<float>>(like.size(), threads);
    } else {
      throw py::type_error("expected a float64 or float32 array");
    }
  }

  Space& space() const { return *space_; }
  const py::dtype& dtype() const { return dtype_; }
  const std::vector<py::ssize_t>& shape() const { return shape_; }

  // Calls visit with the space as its own type.
  template <class Visit>
  auto visit(const Visit& visit) const {
    return dtype_.itemsize() == sizeof(double) ? visit(static_cast<HostSpace<double>&>(*space_))
                                               : visit(static_cast<HostSpace<float>&>(*space_));
  }

  // A writable array that shares the vector's storage and keeps it alive.
  py::array view(const Vector& vector) const {
    const py::capsule owner(new Vector(vector),
                            [](void* held) { delete static_cast<Vector*>(held); });
    return py::array(dtype_, shape_, vector.get(), owner);
  }

  py::array copy(const Vector& vector) const {
    const Vector duplicate = space_->allocate();
    space_->copy(duplicate, vector);
    return view(duplicate);
  }

  // Whether the kernels can read this object as it is.
  bool fits(py::handle object) const {
    if (!py::isinstance<py::array>(object)) return false;
    const auto array = py::reinterpret_borrow<py::array>(object);
    const bool aligned = reinterpret_cast<std::uintptr_t>(array.data()) % dtype_.itemsize() == 0;
    return array.dtype().equal(dtype_) && (array.flags() & py::array::c_style) && aligned &&
           std::ranges::equal(shape_, std::span(array.shape(), array.ndim()));
  }

  // A vector over the array's memory. The caller keeps the array alive.
  Vector lend(py::handle object) const {
    if (!fits(object)) throw py::value_error("expected a contiguous array of x's shape and dtype");
    return borrow(py::reinterpret_borrow<py::array>(object).data());
  }

 private:
  py::dtype dtype_;
  std::vector<py::ssize_t> shape_;
  std::unique_ptr<Space> space_;
};

}  // namespace conjgrad
