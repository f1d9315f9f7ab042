// Python callables as objectives and preconditioners, with no copy of what they return.
#pragma once

#include "bindings/arrays.hpp"
#include "bindings/recycling.hpp"
#include "matrix/operator.hpp"
#include "problem/objective.hpp"

namespace conjgrad {

// Throws if Ctrl-C was pressed. It takes the GIL if need be.
inline void check_signals() {
  const py::gil_scoped_acquire gil;
  if (PyErr_CheckSignals() != 0) throw py::error_already_set();
}

// function(x, *args), once the workers are asleep.
inline py::object call_with(const py::object& function, const py::object& x,
                            const py::tuple& args) {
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

// What user code is given after x.
class Arguments {
 public:
  // `cut(rows)` makes them for a batch; it is None if there are no batches.
  Arguments(py::tuple whole, py::object cut)
      : whole_(whole), present_(whole), cut_(std::move(cut)) {}

  const py::tuple& present() const { return present_; }
  void select(std::span<const Index> rows) {
    present_ =
        rows.empty() ? py::object(whole_) : cut_(py::array_t<Index>(rows.size(), rows.data()));
  }

 private:
  py::tuple whole_, present_;
  py::object cut_;
};

// While the core works, it lets go of the GIL, unless every step calls Python; in that case the
// temporaries of those calls are recycled.
class Scope {
 public:
  Scope(const Arrays& arrays, bool interpreted) {
    if (interpreted) {
      recycling_.emplace(arrays.host_bytes());
    } else {
      unlocked_.emplace();
    }
  }

 private:
  std::optional<RecyclingScope> recycling_;
  std::optional<py::gil_scoped_release> unlocked_;
};

// Calls user code on a scratch array, and lends the solver the array that comes back.
class Exchange {
 public:
  explicit Exchange(const Arrays& arrays) : arrays_(arrays) {}

  // function(point, *args)
  py::object call(const py::object& function, const Point& point,
                  const py::tuple& args = py::tuple()) {
    lent_ = {};
    if (scratch_.use_count() != 1) scratch_ = arrays_.space().allocate();  // the user kept the last
    point.write(arrays_.space(), scratch_);
    return call_with(function, arrays_.view(scratch_), args);
  }

  // Valid until the next call. `what` names the array in an error.
  Vector lend(py::object returned, const char* what) {
    return arrays_.lend_returned(std::move(returned), what, lent_);
  }

  double value_of(const py::object& returned) const { return arrays_.value_of(returned); }

  // The result may be called, and copied, without the GIL. The caller keeps `function` alive.
  VectorFunction wrap(py::handle function, const char* what) {
    return [this, what, function](const Vector& v) {
      const py::gil_scoped_acquire gil;
      return lend(call(py::reinterpret_borrow<py::object>(function), {v}), what);
    };
  }

 private:
  const Arrays& arrays_;
  Vector scratch_;
  py::object lent_;
};

class PythonObjective final : public Objective {
 public:
  // (fun, jac, args, cut). `jac` is True if `fun` returns the gradient too, a callable, or None.
  PythonObjective(const Arrays& arrays, Budget& budget, const py::tuple& source)
      : exchange_(arrays),
        budget_(budget),
        fun_(source[0]),
        jac_(source[1]),
        args_(source[2], source[3]) {}

  Evaluation evaluate(const Point& point, const Vector& spare) override {
    if (!joint()) {
      const double at_point = value(point, spare);
      if (!std::isfinite(at_point)) return {at_point, nullptr};
      ++budget_.gradients;
      return {at_point,
              exchange_.lend(exchange_.call(jac_, point, args_.present()), "the gradient")};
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

  double value(const Point& point, const Vector& spare) override {
    if (joint()) return evaluate(point, spare).value;
    ++budget_.values;
    return exchange_.value_of(exchange_.call(fun_, point, args_.present()));
  }

  void select(std::span<const Index> rows) override { args_.select(rows); }
  Gradient gradient_source() const override {
    return jac_.is_none() ? Gradient::none : Gradient::given;
  }

 private:
  bool joint() const { return jac_.ptr() == Py_True; }

  Exchange exchange_;
  Budget& budget_;
  py::object fun_, jac_;
  Arguments args_;
};

}  // namespace conjgrad
