// Python callables as objectives and preconditioners, with no copy of what they return.
#pragma once

#include "bindings/arrays.hpp"
#include "solvers/objective.hpp"

namespace conjgrad {

// Calls user code on a scratch array, and lends the solver the array that comes back.
class Exchange {
 public:
  explicit Exchange(const ArraySpace& arrays) : arrays_(arrays) {}

  // function(point, *args)
  py::object call(const py::object& function, const Point& point,
                  const py::tuple& args = py::tuple());
  // Valid until the next call. `what` names the array in an error.
  Vector lend(py::object returned, const char* what);

 private:
  const ArraySpace& arrays_;
  Vector scratch_;
  py::object lent_;
  std::vector<PyObject*> arguments_;
};

class PythonObjective final : public Objective {
 public:
  // `jac` is True if `fun` returns the gradient too, a callable, or None if only values are asked.
  PythonObjective(Exchange& exchange, Budget& budget, py::object fun, py::object jac,
                  py::tuple args)
      : exchange_(exchange),
        budget_(budget),
        fun_(std::move(fun)),
        jac_(std::move(jac)),
        args_(std::move(args)) {}

  Evaluation evaluate(const Point& point, const Vector& spare) override;
  double value(const Point& point, const Vector& spare) override;

 private:
  bool joint() const { return jac_.ptr() == Py_True; }

  Exchange& exchange_;
  Budget& budget_;
  py::object fun_, jac_;
  py::tuple args_;
};

}  // namespace conjgrad
