// The user's arrays over a space's vectors, and the reverse.
#pragma once

#include <pybind11/numpy.h>
#include <pybind11/stl.h>

#include <memory>
#include <vector>

#include "base/scalar.hpp"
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

// Whatever is not already in the kernels' form goes to this function of Python's, to be converted
// or refused.
inline py::object converter(const char* name) {
  return py::module_::import("conjgrad._returns").attr(name);
}

// Where a run's vectors live.
struct Placement {
  int threads = 1;
  py::object device = py::none();  // a DeviceSpace, or None for this process's memory
  Communicator* comm = nullptr;    // the caller keeps it alive
  bool sliced = false;             // whether the vectors are cut up among the team
};

// A space, and the passage between its vectors and the user's arrays.
class Arrays {
 public:
  static std::unique_ptr<Arrays> like(const py::object& array, const Placement& placement,
                                      Workers workers = Workers::asleep);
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

  py::object copy(const Vector& vector) const {
    const Vector duplicate = space().allocate();
    space().copy(duplicate, vector);
    return view(duplicate);
  }
};

// NumPy arrays like a given one. A complex entry is two real ones.
class HostArrays final : public Arrays {
 public:
  HostArrays(const py::array& like, int threads, Workers workers = Workers::asleep,
             Communicator* comm = nullptr)
      : dtype_(like.dtype()),
        shape_(like.shape(), like.shape() + like.ndim()),
        bytes_(like.nbytes()),
        space_(visit_dtype(dtype_, [&]<class S>(S) -> std::unique_ptr<Space> {
          const Index size = like.size() * (kComplex<S> ? 2 : 1);
          return std::make_unique<HostSpace<Real<S>>>(size, threads, workers, comm);
        })) {}

  // For what works on the entries themselves.
  static const HostArrays& of(const Arrays& arrays) {
    return dynamic_cast<const HostArrays&>(arrays);
  }

  Space& space() const override { return *space_; }
  std::size_t host_bytes() const override { return bytes_; }
  const py::dtype& dtype() const { return dtype_; }

  // Calls visit with the space as its own type.
  template <class Visit>
  auto visit(const Visit& visit) const {
    return visit_dtype(
        dtype_, [&]<class S>(S) { return visit(static_cast<HostSpace<Real<S>>&>(*space_)); });
  }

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
    keeper = fits(returned) ? std::move(returned)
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
