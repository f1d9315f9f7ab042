// NumPy arrays over host vectors, and the reverse.
#pragma once

#include <pybind11/numpy.h>
#include <pybind11/stl.h>

#include <memory>
#include <vector>

#include "matrix/scalar.hpp"
#include "vector/host_space.hpp"

namespace conjgrad {

namespace py = pybind11;

template <class T>
using Indices = py::array_t<T, py::array::c_style>;

inline void require(bool condition, const char* message) {
  if (!condition) throw py::value_error(message);
}

// The base for an array over this storage, which keeps it alive.
inline py::capsule keeper(const Vector& vector) {
  return py::capsule(new Vector(vector), [](void* held) { delete static_cast<Vector*>(held); });
}

// Calls visit with a value of the dtype's C++ type.
template <class Visit>
auto visit_dtype(const py::dtype& dtype, const Visit& visit) {
  if (dtype.equal(py::dtype::of<double>())) return visit(double{});
  if (dtype.equal(py::dtype::of<float>())) return visit(float{});
  if (dtype.equal(py::dtype::of<std::complex<double>>())) return visit(std::complex<double>{});
  if (dtype.equal(py::dtype::of<std::complex<float>>())) return visit(std::complex<float>{});
  throw py::type_error("expected an array of single or double precision");
}

inline bool is_plain(const py::array& array) {
  const bool aligned =
      reinterpret_cast<std::uintptr_t>(array.data()) % array.dtype().alignment() == 0;
  return aligned && (array.flags() & py::array::c_style);
}

template <std::size_t Columns>
py::array as_table(const std::vector<std::array<double, Columns>>& rows) {
  return py::array_t<double>({rows.size(), Columns}, reinterpret_cast<const double*>(rows.data()));
}

// The host space of arrays like a given one. A complex entry is two real ones.
class ArraySpace {
 public:
  ArraySpace(const py::array& like, int threads, Workers workers = Workers::asleep)
      : dtype_(like.dtype()),
        shape_(like.shape(), like.shape() + like.ndim()),
        space_(visit_dtype(dtype_, [&]<class S>(S) -> std::unique_ptr<Space> {
          const Index size = like.size() * (kComplex<S> ? 2 : 1);
          return std::make_unique<HostSpace<Real<S>>>(size, threads, workers);
        })) {}

  Space& space() const { return *space_; }
  const py::dtype& dtype() const { return dtype_; }
  const std::vector<py::ssize_t>& shape() const { return shape_; }

  // Calls visit with the space as its own type.
  template <class Visit>
  auto visit(const Visit& visit) const {
    return visit_dtype(
        dtype_, [&]<class S>(S) { return visit(static_cast<HostSpace<Real<S>>&>(*space_)); });
  }

  // A writable array that shares the vector's storage and keeps it alive.
  py::array view(const Vector& vector) const {
    return py::array(dtype_, shape_, vector.get(), keeper(vector));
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
    return array.dtype().equal(dtype_) && is_plain(array) &&
           std::ranges::equal(shape_, std::span(array.shape(), array.ndim()));
  }

  // A vector over the array's memory. The caller keeps the array alive.
  Vector lend(py::handle object) const {
    if (!fits(object)) throw py::value_error("expected a contiguous array of x's shape and dtype");
    return borrow(py::reinterpret_borrow<py::array>(object).data());
  }

  // Over None, or a pair of numbers or arrays. The caller keeps them alive.
  std::optional<Box> box(const py::object& bounds) const {
    if (bounds.is_none()) return std::nullopt;
    const auto side = [&](int index) -> Box::Side {
      const py::object bound = bounds[py::int_(index)];
      if (py::isinstance<py::float_>(bound)) return {.uniform = bound.cast<double>()};
      return {lend(bound)};
    };
    return Box{side(0), side(1)};
  }

 private:
  py::dtype dtype_;
  std::vector<py::ssize_t> shape_;
  std::unique_ptr<Space> space_;
};

}  // namespace conjgrad
