// One minimisation, as an object that the Python layer sets up, runs and reads.
#include <array>

#include "bindings/callbacks.hpp"
#include "bindings/state.hpp"
#include "solvers/compiled_objective.hpp"
#include "solvers/conjugate_direction.hpp"
#include "solvers/differences.hpp"
#include "solvers/line_descent.hpp"
#include "solvers/line_minimize.hpp"
#include "solvers/rate_descent.hpp"
#include "solvers/secant_direction.hpp"

namespace conjgrad {
namespace {

class Minimizer {
 public:
  // `fun` is a callable, or the addresses of a compiled function and of its data.
  Minimizer(const py::array& x0, py::object fun, py::object jac, py::tuple args, Index maxiter,
            Index maxfev, double maxtime, int threads)
      : arrays(x0, threads),
        budget({maxiter, maxfev, maxtime}, check_signals),
        compiled_(py::isinstance<py::tuple>(fun)),
        exchange_(arrays),
        objective_(compiled_ ? compiled(fun) : interpreted(fun, jac, args)),
        here(arrays.space(), *objective_, budget, arrays.lend(x0)) {}

  void configure(std::optional<double> gtol, double max_move, const py::object& preconditioner) {
    options_ = {gtol, max_move};
    if (preconditioner.is_none()) return;
    options_.preconditioner = exchange_.wrap(preconditioner, "the preconditioner's result");
  }

  void use_beta(int beta, int line_search, Index period, bool automatic) {
    use(std::make_unique<ConjugateDirection>(here, options_.preconditioner, Beta{beta},
                                             Restarts{period, automatic}),
        line_search);
  }

  void use_memory(int memory, int line_search, Index period, bool automatic) {
    if (memory < 1 || memory > kMaxMemory) throw py::value_error("memory is out of range");
    use(std::make_unique<SecantDirection>(here, options_.preconditioner, memory,
                                          Restarts{period, automatic}),
        line_search);
  }

  void use_rate(std::optional<double> rate, double momentum, bool nesterov, double decay) {
    descent_ =
        std::make_unique<RateDescent>(here, options_, RateOptions{rate, momentum, nesterov, decay});
  }

  void start() {
    const Scope scope(arrays, !compiled_);
    here.start();
  }

  py::dict export_state() {
    StateWriter writer(arrays);
    descent().exchange(writer);
    return writer.state;
  }

  void import_state(py::dict state) {
    StateReader reader(arrays, std::move(state));
    descent().exchange(reader);
  }

  int run(const py::object& observer, bool history) {
    const Scope scope(arrays, !compiled_);
    if (history) history_.push_back(row());
    return static_cast<int>(conjgrad::run(descent(), budget, [&] {
      if (history) history_.push_back(row());
      return notify(observer);
    }));
  }

  int finish(int status) {
    const Scope scope(arrays, !compiled_);
    const Status final_status = descent().finish(Status{status});
    pool::park();
    return static_cast<int>(final_status);
  }

  std::pair<int, double> minimize_along(const py::array& direction) {
    const Vector lent = arrays.lend(direction);
    const Scope scope(arrays, !compiled_);
    const auto [status, step] = line_minimize(here, lent);
    return {static_cast<int>(status), step};
  }

  py::array history() const { return as_table(history_); }

  ArraySpace arrays;
  Budget budget;

 private:
  using Row = std::array<double, 6>;

  Row row() {
    return {here.value,          here.gradient_norm,    descent().last_step,
            descent().last_beta, double(budget.values), budget.seconds()};
  }

  std::unique_ptr<Objective> compiled(const py::object& addresses) {
    const auto [function, data] = addresses.cast<std::pair<std::uintptr_t, std::uintptr_t>>();
    return std::make_unique<CompiledObjective>(
        dynamic_cast<HostSpace<double>&>(arrays.space()), budget,
        reinterpret_cast<CompiledObjective::Function>(function), reinterpret_cast<void*>(data));
  }

  std::unique_ptr<Objective> interpreted(py::object fun, py::object jac, py::tuple args) {
    auto function = std::make_unique<PythonObjective>(exchange_, budget, fun, jac, args);
    if (!jac.is_none()) return function;
    return arrays.visit([&]<class T>(HostSpace<T>& space) -> std::unique_ptr<Objective> {
      return std::make_unique<FiniteDifferences<T>>(space, budget, std::move(function));
    });
  }

  void use(std::unique_ptr<Direction> direction, int line_search) {
    descent_ = std::make_unique<LineDescent>(here, options_, std::move(direction),
                                             LineSearch{line_search});
  }

  Descent& descent() {
    if (!descent_) throw py::value_error("no method has been chosen");
    return *descent_;
  }

  bool compiled_;
  Exchange exchange_;
  std::unique_ptr<Objective> objective_;

 public:
  Iterate here;

 private:
  DescentOptions options_;
  std::unique_ptr<Descent> descent_;
  std::vector<Row> history_;
};

}  // namespace

void register_minimize(py::module_& module) {
  module.attr("MAX_MEMORY") = kMaxMemory;
  using Self = const Minimizer&;
  py::class_<Minimizer>(module, "Minimizer", py::module_local())
      .def(py::init<const py::array&, py::object, py::object, py::tuple, Index, Index, double,
                    int>())
      .def("configure", &Minimizer::configure)
      .def("use_beta", &Minimizer::use_beta)
      .def("use_memory", &Minimizer::use_memory)
      .def("use_rate", &Minimizer::use_rate)
      .def("start", &Minimizer::start)
      .def("export_state", &Minimizer::export_state)
      .def("import_state", &Minimizer::import_state)
      .def("run", &Minimizer::run)
      .def("finish", &Minimizer::finish)
      .def("minimize_along", &Minimizer::minimize_along)
      .def("history", &Minimizer::history)
      .def("copy_x", [](Self self) { return self.arrays.copy(self.here.x); })
      .def("copy_gradient", [](Self self) { return self.arrays.copy(self.here.gradient); })
      .def("view_x", [](Self self) { return self.arrays.view(self.here.x); })
      .def("view_gradient", [](Self self) { return self.arrays.view(self.here.gradient); })
      .def_property_readonly("value", [](Self self) { return self.here.value; })
      .def_property_readonly("gradient_norm", [](Self self) { return self.here.gradient_norm; })
      .def_property_readonly("evaluated", [](Self self) { return self.here.evaluated; })
      .def_property_readonly("nit", [](Self self) { return self.budget.iterations; })
      .def_property_readonly("nfev", [](Self self) { return self.budget.values; })
      .def_property_readonly("njev", [](Self self) { return self.budget.gradients; });
}

}  // namespace conjgrad
