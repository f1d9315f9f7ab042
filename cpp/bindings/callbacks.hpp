// Python callables as objectives and preconditioners, with no copy of what they return.
#pragma once

#include "bindings/arrays.hpp"
#include "bindings/recycling.hpp"
#include "driver/run.hpp"
#include "problem/objective.hpp"

namespace conjgrad {

// These two take the GIL if need be. The first throws if Ctrl-C was pressed.
void check_signals();
// Calls an observer, unless it is None, and returns whether the run should go on.
bool notify(const py::object& observer);

// Runs a stepper under a Python observer. With a `history`, adds row() at the start and each step.
template <class Row>
Status observed_run(Stepper& stepper, Budget& budget, const py::object& observer,
                    std::vector<Row>* history, const auto& row) {
  if (history) history->push_back(row());
  return run(stepper, budget, [&] {
    if (history) history->push_back(row());
    return notify(observer);
  });
}

// function(x, *args), once the workers are out of its way.
py::object call_with(const py::object& function, const py::object& x, const py::tuple& args);

// What user code is given after x.
class Arguments {
 public:
  // `cut(rows)` makes them for a batch; it is None if there are no batches.
  Arguments(py::tuple whole, py::object cut) : present_(std::move(whole)), cut_(std::move(cut)) {}

  const py::tuple& present() const { return present_; }
  void select(std::span<const Index> rows) {
    present_ = cut_(py::array_t<Index>(rows.size(), rows.data()));
  }

 private:
  py::tuple present_;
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
                  const py::tuple& args = py::tuple());
  // Valid until the next call. `what` names the array in an error.
  Vector lend(py::object returned, const char* what);
  double value_of(const py::object& returned) const { return arrays_.value_of(returned); }
  // A function of one vector that may be called, and copied, without the GIL.
  std::function<Vector(const Vector&)> wrap(py::object function, const char* what);

 private:
  const Arrays& arrays_;
  Vector scratch_;
  py::object lent_;
  std::vector<py::object> wrapped_;
};

class PythonObjective final : public Objective {
 public:
  // `jac` is True if `fun` returns the gradient too, a callable, or None if only values are asked.
  PythonObjective(const Arrays& arrays, Budget& budget, py::object fun, py::object jac,
                  Arguments args)
      : exchange_(arrays),
        budget_(budget),
        fun_(std::move(fun)),
        jac_(std::move(jac)),
        args_(std::move(args)) {}

  Evaluation evaluate(const Point& point, const Vector& spare) override;
  double value(const Point& point, const Vector& spare) override;
  void select(std::span<const Index> rows) override { args_.select(rows); }

 private:
  bool joint() const { return jac_.ptr() == Py_True; }

  Exchange exchange_;
  Budget& budget_;
  py::object fun_, jac_;
  Arguments args_;
};

}  // namespace conjgrad
