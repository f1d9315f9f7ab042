#include "bindings/callbacks.hpp"

namespace conjgrad {

py::object call_with(const py::object& function, const py::object& x, const py::tuple& args) {
  pool::park();
  std::vector<PyObject*> arguments;
  arguments.reserve(1 + args.size());
  arguments.push_back(x.ptr());
  for (const py::handle argument : args) arguments.push_back(argument.ptr());
  PyObject* result =
      PyObject_Vectorcall(function.ptr(), arguments.data(), arguments.size(), nullptr);
  if (!result) throw py::error_already_set();
  return py::reinterpret_steal<py::object>(result);
}

void check_signals() {
  const py::gil_scoped_acquire gil;
  if (PyErr_CheckSignals() != 0) throw py::error_already_set();
}

bool notify(const py::object& observer) {
  if (observer.is_none()) return true;
  pool::park();
  const py::gil_scoped_acquire gil;
  return observer().cast<bool>();
}

py::object Exchange::call(const py::object& function, const Point& point, const py::tuple& args) {
  lent_ = {};
  if (scratch_.use_count() != 1) scratch_ = arrays_.space().allocate();  // the user kept the last
  point.write(arrays_.space(), scratch_);
  return call_with(function, arrays_.view(scratch_), args);
}

Vector Exchange::lend(py::object returned, const char* what) {
  return arrays_.lend_returned(std::move(returned), what, lent_);
}

std::function<Vector(const Vector&)> Exchange::wrap(py::object function, const char* what) {
  wrapped_.push_back(std::move(function));
  return [this, what, index = wrapped_.size() - 1](const Vector& v) {
    const py::gil_scoped_acquire gil;
    return lend(call(wrapped_[index], {v}), what);
  };
}

Evaluation PythonObjective::evaluate(const Point& point, const Vector& spare) {
  if (!joint()) {
    const double at_point = value(point, spare);
    if (!std::isfinite(at_point)) return {at_point, nullptr};
    ++budget_.gradients;
    return {at_point, exchange_.lend(exchange_.call(jac_, point, args_.present()), "the gradient")};
  }
  ++budget_.values;
  ++budget_.gradients;
  py::object returned = exchange_.call(fun_, point, args_.present());
  if (!PyTuple_Check(returned.ptr()) || PyTuple_GET_SIZE(returned.ptr()) != 2) {
    returned = converter("as_pair")(returned);
  }
  const auto pair = py::reinterpret_borrow<py::tuple>(returned);
  const double at_point = exchange_.value_of(pair[0]);
  return {at_point, std::isfinite(at_point) ? exchange_.lend(pair[1], "the gradient") : nullptr};
}

double PythonObjective::value(const Point& point, const Vector& spare) {
  if (joint()) return evaluate(point, spare).value;
  ++budget_.values;
  return exchange_.value_of(exchange_.call(fun_, point, args_.present()));
}

}  // namespace conjgrad
