// The user's arrays over a space's vectors, and the reverse.
#pragma once

#include <pybind11/numpy.h>
#include <pybind11/stl.h>

#include "base/pool.hpp"
#include "base/status.hpp"
#include "matrix/views.hpp"
#include "vector/host_space.hpp"

namespace conjgrad {

namespace py = pybind11;
using namespace py::literals;

using Doubles = py::array_t<double, py::array::c_style>;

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

// Not a subclass, which may have a mask.
inline bool is_ndarray(py::handle object) {
  return Py_TYPE(object.ptr()) == py::detail::npy_api::get().PyArray_Type_;
}

inline bool is_plain(const py::array& array) {
  const bool aligned =
      reinterpret_cast<std::uintptr_t>(array.data()) % array.dtype().alignment() == 0;
  return aligned && (array.flags() & py::array::c_style);
}

// Of an array that is already in the kernels' form, and which the caller keeps alive.
template <class T>
const T* data_of(const py::object& object, Index size) {
  const auto array = py::reinterpret_borrow<py::array>(object);
  require(py::isinstance<py::array_t<T>>(object) && is_plain(array) && array.size() == size,
          "an array has the wrong size, dtype or layout");
  return static_cast<const T*>(array.data());
}

inline CsrPattern csr_pattern(const py::object& starts, const py::object& indices, Index columns) {
  const Index rows = py::len(starts) - 1;
  return {rows, columns, data_of<Index>(starts, rows + 1),
          data_of<Column>(indices, py::len(indices))};
}

// Python's function that converts, or refuses, what is not already in the kernels' form.
inline py::object converter(const char* name) {
  return py::module_::import("conjgrad._base.returns").attr(name);
}

// A space, and the passage between its vectors and the user's arrays.
class Arrays {
 public:
  virtual ~Arrays() = default;

  virtual Space& space() const = 0;
  // A writable array that shares the vector's storage and keeps it alive.
  virtual py::object view(const Vector& vector) const = 0;
  // A vector over the array's memory. The caller keeps the array alive.
  virtual Vector lend(py::handle array) const = 0;
  // The same for what user code returned, in any form. `keeper` is set to what must stay alive, and
  // `what` names it in an error.
  virtual Vector lend_returned(py::object returned, const char* what, py::object& keeper) const = 0;
  virtual double value_of(const py::object& returned) const = 0;
  // Of one vector, in this process's memory.
  virtual std::size_t host_bytes() const { return 0; }
};

// Of a `DeviceSpace`.
std::unique_ptr<Arrays> device_arrays(py::handle space);

// NumPy arrays like a given one. A complex entry is two real ones.
class HostArrays final : public Arrays {
 public:
  HostArrays(const py::array& like, int threads, Workers workers = Workers::asleep,
             Communicator* comm = nullptr)
      : dtype_(like.dtype()),
        shape_(like.shape(), like.shape() + like.ndim()),
        bytes_(like.nbytes()),
        space_(visit_dtype(dtype_, [&]<class S>(S) {
          const Index size = like.size() * (kComplex<S> ? 2 : 1);
          return host_space(size, threads, workers, comm, sizeof(Real<S>) == sizeof(float));
        })) {}

  Space& space() const override { return *space_; }
  std::size_t host_bytes() const override { return bytes_; }

  py::object view(const Vector& vector) const override {
    return py::array(dtype_, shape_, vector.get(), keeper(vector));
  }

  // Whether the kernels can read this object as it is.
  bool fits(py::handle object) const {
    if (!py::isinstance<py::array>(object)) return false;
    const auto array = py::reinterpret_borrow<py::array>(object);
    return array.dtype().equal(dtype_) && is_plain(array) &&
           std::ranges::equal(shape_, std::span(array.shape(), array.ndim()));
  }

  Vector lend(py::handle object) const override {
    if (!fits(object)) throw py::value_error("expected a contiguous array of x's shape and dtype");
    return borrow(py::reinterpret_borrow<py::array>(object).data());
  }

  Vector lend_returned(py::object returned, const char* what, py::object& keeper) const override {
    keeper = is_ndarray(returned) && fits(returned)
                 ? std::move(returned)
                 : converter("as_vector")(returned, what, shape_, dtype_);
    return borrow(py::reinterpret_borrow<py::array>(keeper).data());
  }

  double value_of(const py::object& returned) const override {
    if (PyFloat_Check(returned.ptr())) return PyFloat_AS_DOUBLE(returned.ptr());
    return converter("as_value")(returned).cast<double>();
  }

 private:
  py::dtype dtype_;
  std::vector<py::ssize_t> shape_;
  std::size_t bytes_;
  std::unique_ptr<Space> space_;
};

}  // namespace conjgrad
