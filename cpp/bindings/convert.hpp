// Between the API's structs and Python's dicts. A key that is missing, or None, keeps its default.
#pragma once

#include "api/solve.hpp"
#include "bindings/callbacks.hpp"

namespace conjgrad {

inline py::handle item(const py::dict& dict, const char* key) {
  const py::handle value = PyDict_GetItemString(dict.ptr(), key);
  return value.is_none() ? py::handle() : value;
}

template <class T>
void read(const py::dict& dict, const char* key, T& field) {
  if (const py::handle value = item(dict, key)) field = value.cast<T>();
}

// Where a run takes place, from its first array and a `Placement`.
struct Site {
  Site(const py::object& like, py::dict given, Workers workers = Workers::asleep)
      : placement(std::move(given)) {
    read(placement, "threads", context.threads);
    if (context.threads == 0) context.threads = default_threads();
    read(placement, "comm", context.comm);
    read(placement, "weight", context.weight);
    const py::handle device = item(placement, "device"), add_up = item(placement, "add_up");
    arrays = device ? device_arrays(device)
                    : std::make_unique<HostArrays>(like.cast<py::array>(), context.threads, workers,
                                                   add_up ? nullptr : context.comm);
    if (!add_up) return;
    context.add_up = [add_up, &arrays = *arrays](const Vector& gradient) {
      const py::gil_scoped_acquire gil;
      add_up(arrays.view(gradient));
    };
  }

  py::dict placement;
  Context context{.threads = 0, .interrupt = check_signals};
  std::unique_ptr<Arrays> arrays;
};

inline Method read_method(const py::dict& dict) {
  Method method;
  read(dict, "name", method.name);
  read(dict, "beta", method.beta);
  read(dict, "line_search", method.line_search);
  read(dict, "restart", method.restart);
  read(dict, "memory", method.memory);
  read(dict, "narrow", method.narrow);
  read(dict, "rate", method.rate);
  read(dict, "momentum", method.momentum);
  read(dict, "nesterov", method.nesterov);
  read(dict, "decay", method.decay);
  read(dict, "beta1", method.beta1);
  read(dict, "beta2", method.beta2);
  read(dict, "epsilon", method.epsilon);
  return method;
}

// The bounds stay in the dict's arrays. The preconditioner is left to the caller.
inline Options read_options(const py::dict& dict, const Arrays& arrays) {
  Options options;
  if (const py::handle method = item(dict, "method"))
    options.method = read_method(method.cast<py::dict>());
  if (const py::handle gtol = item(dict, "gtol")) options.stop = {"gtol", gtol.cast<double>()};
  if (const py::handle bounds = item(dict, "bounds")) {
    const auto side = [&](int index) -> Operand {
      const py::object bound = bounds[py::int_(index)];
      if (py::isinstance<py::float_>(bound)) return bound.cast<double>();
      return arrays.lend(bound);
    };
    options.bounds = {side(0), side(1)};
  }
  read(dict, "max_step", options.max_step);
  read(dict, "maxiter", options.maxiter);
  read(dict, "epochs", options.epochs);
  read(dict, "maxfev", options.maxfev);
  read(dict, "maxtime", options.maxtime);
  read(dict, "rows", options.rows);
  read(dict, "batch_size", options.batch_size);
  read(dict, "shuffle", options.shuffle);
  read(dict, "seed", options.seed);
  read(dict, "history", options.history);
  read(dict, "resumable", options.resumable);
  read(dict, "end_evaluated", options.end_evaluated);
  return options;
}

inline SolveOptions read_solve_options(const py::dict& dict) {
  SolveOptions options;
  read(dict, "method", options.method);
  read(dict, "rtol", options.rtol);
  read(dict, "atol", options.atol);
  read(dict, "maxiter", options.maxiter);
  read(dict, "maxtime", options.maxtime);
  read(dict, "allow_indefinite", options.allow_indefinite);
  read(dict, "test_error", options.test_error);
  read(dict, "history", options.history);
  return options;
}

// Calls the dict's "observer" with the fields of a Progress, and if it "sees_vectors", with copies
// of x and the gradient. It takes the GIL if need be.
inline Callback read_observer(const py::dict& dict, const Arrays& arrays) {
  const py::handle observer = item(dict, "observer");
  bool sees_vectors = false;
  read(dict, "sees_vectors", sees_vectors);
  if (!observer) return {};
  return [=, &arrays](const Progress& now) {
    pool::park();
    const py::gil_scoped_acquire gil;
    const auto copy = [&](const auto& make) {
      return sees_vectors && make ? arrays.view(make()) : py::none();
    };
    return observer(now.budget->iterations, now.budget->values, now.value, now.gradient_norm,
                    now.evaluated, now.planned, now.column, copy(now.x), copy(now.gradient))
        .cast<bool>();
  };
}

// None, or the rows and the path.
inline py::object to_python(const History& history, const Arrays& arrays) {
  if (history.rows.empty()) return py::none();
  py::list path;
  for (const Vector& x : history.path) path.append(arrays.view(x));
  const std::size_t width = sizeof(History::Row) / sizeof(double);
  return py::make_tuple(Doubles({history.rows.size(), width}, &history.rows[0].value), path);
}

inline py::tuple to_python(const ColumnOutcome& column, double condition, const Arrays& arrays) {
  return py::make_tuple(static_cast<int>(column.status), arrays.view(column.x), column.iterations,
                        column.residual_norm, column.tolerance, condition,
                        to_python(column.history, arrays));
}

inline py::dict to_python(const Outcome& outcome, const Arrays& arrays) {
  return py::dict(
      "status"_a = static_cast<int>(outcome.status), "fun"_a = outcome.value,
      "gradient_norm"_a = outcome.gradient_norm, "x"_a = arrays.view(outcome.x),
      "jac"_a = outcome.gradient ? arrays.view(outcome.gradient) : py::none(),
      "nit"_a = outcome.iterations, "nfev"_a = outcome.evaluations, "njev"_a = outcome.gradients,
      "runaway"_a = outcome.runaway ? arrays.view(outcome.runaway) : py::none(),
      "other_starts"_a = outcome.other_starts, "history"_a = to_python(outcome.history, arrays));
}

}  // namespace conjgrad
