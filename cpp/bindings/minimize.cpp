// One minimisation, as an object that the Python layer sets up, runs and reads.
#include <array>

#include "bindings/callbacks.hpp"
#include "bindings/source.hpp"
#include "bindings/state.hpp"
#include "minimize/conjugate_direction.hpp"
#include "minimize/lbfgs_direction.hpp"
#include "minimize/line_descent.hpp"
#include "minimize/line_minimize.hpp"
#include "problem/in_batches.hpp"
#include "stochastic/batch_descent.hpp"
#include "stochastic/rate_descent.hpp"

namespace conjgrad {
namespace {

class Minimizer {
 public:
  // `bounds` is None, or a lower and an upper bound, each a number or an array like x0.
  Minimizer(const py::object& x0, Source& source, py::object bounds,
            std::optional<BatchOptions> batches, Limits limits, const Placement& placement)
      : arrays_(Arrays::like(x0, placement)),
        budget(limits, check_signals, placement.comm),
        interpreted_(source.interpreted()),
        batches_(batches),
        bounds_(std::move(bounds)),
        box_(read_box()),
        exchange_(arrays),
        objective_(objective_of(source, placement.threads)),
        here(arrays.space(), *objective_, budget, arrays.lend(x0), box_ ? &*box_ : nullptr) {}

  void configure(std::optional<double> gtol, double max_move, const py::object& preconditioner,
                 bool end_evaluated) {
    options_ = {gtol, max_move, {}, end_evaluated};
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
    use(std::make_unique<LbfgsDirection>(here, options_.preconditioner, memory,
                                         Restarts{period, automatic}),
        line_search);
  }

  void use_rate(std::optional<double> rate, double momentum, bool nesterov, double decay,
                std::optional<std::pair<double, double>> adam) {
    RateOptions rate_options{rate, momentum, nesterov, decay};
    if (adam) rate_options.adam = {adam->first, adam->second};
    if (batches_) {
      descent_ = std::make_unique<BatchDescent>(here, options_, rate_options, *batches_);
    } else {
      descent_ = std::make_unique<RateDescent>(here, options_, rate_options);
    }
  }

  void start() {
    const Scope scope(arrays, interpreted_);
    here.start();
  }

  py::dict export_state() {
    StateWriter writer(arrays);
    descent().serialize(writer);
    return writer.state;
  }

  void import_state(py::dict state) {
    StateReader reader(arrays, std::move(state));
    descent().serialize(reader);
  }

  int run(const py::object& observer, bool history) {
    const Scope scope(arrays, interpreted_);
    return static_cast<int>(observed_run(descent(), budget, observer, history ? &history_ : nullptr,
                                         [&] { return row(); }));
  }

  double run_epoch(double factor) {
    const Scope scope(arrays, interpreted_);
    return dynamic_cast<BatchDescent&>(descent()).run_epoch(factor);
  }

  int finish(int status) {
    const Scope scope(arrays, interpreted_);
    const Status final_status = descent().finish(Status{status});
    pool::park();
    return static_cast<int>(final_status);
  }

  std::pair<int, double> minimize_along(const py::array& direction) {
    const Vector lent = arrays.lend(direction);
    const Scope scope(arrays, interpreted_);
    const auto [status, step] = line_minimize(here, lent);
    return {static_cast<int>(status), step};
  }

  py::array history() const { return as_table(history_); }

 private:
  std::unique_ptr<Arrays> arrays_;

 public:
  Arrays& arrays = *arrays_;
  Budget budget;

 private:
  using Row = std::array<double, 6>;

  Row row() {
    return {here.value,          here.gradient_norm,    descent().last_step,
            descent().last_beta, double(budget.values), budget.seconds()};
  }

  std::optional<Box> read_box() const {
    if (bounds_.is_none()) return std::nullopt;
    const auto side = [&](int index) -> Box::Side {
      const py::object bound = bounds_[py::int_(index)];
      if (py::isinstance<py::float_>(bound)) return {.uniform = bound.cast<double>()};
      return {arrays.lend(bound)};
    };
    return Box{side(0), side(1)};
  }

  std::unique_ptr<Objective> objective_of(Source& source, int threads) {
    auto objective = source.objective(arrays, budget, threads);
    if (!batches_ || !interpreted_) return objective;
    return std::make_unique<InBatches>(arrays.space(), budget, std::move(objective), *batches_);
  }

  void use(std::unique_ptr<Direction> direction, int line_search) {
    descent_ = std::make_unique<LineDescent>(here, options_, std::move(direction),
                                             LineSearch{line_search});
  }

  Optimizer& descent() {
    if (!descent_) throw py::value_error("no method has been chosen");
    return *descent_;
  }

  bool interpreted_;
  std::optional<BatchOptions> batches_;
  py::object bounds_;
  std::optional<Box> box_;
  Exchange exchange_;
  std::unique_ptr<Objective> objective_;

 public:
  Iterate here;

 private:
  DescentOptions options_;
  std::unique_ptr<Optimizer> descent_;
  std::vector<Row> history_;
};

}  // namespace

void register_minimize(py::module_& module) {
  module.attr("MAX_MEMORY") = kMaxMemory;
  py::class_<Placement>(module, "Placement", py::module_local())
      .def(py::init<int, py::object, Communicator*, bool>(), py::arg(),
           py::arg("device") = py::none(), py::arg("team") = py::none(), py::arg("sliced") = false,
           py::keep_alive<1, 4>());
  py::class_<Limits>(module, "Limits", py::module_local()).def(py::init<Index, Index, double>());
  py::class_<BatchOptions>(module, "Batches", py::module_local())
      .def(py::init<Index, Index, std::optional<std::uint64_t>>());
  using Self = const Minimizer&;
  py::class_<Minimizer>(module, "Minimizer", py::module_local())
      .def(py::init<const py::object&, Source&, py::object, std::optional<BatchOptions>, Limits,
                    const Placement&>(),
           py::keep_alive<1, 3>(), py::keep_alive<1, 7>())
      .def("configure", &Minimizer::configure)
      .def("renew",
           [](Minimizer& self, Limits limits) { self.budget = Budget(limits, check_signals); })
      .def("use_beta", &Minimizer::use_beta)
      .def("use_memory", &Minimizer::use_memory)
      .def("use_rate", &Minimizer::use_rate)
      .def("start", &Minimizer::start)
      .def("export_state", &Minimizer::export_state)
      .def("import_state", &Minimizer::import_state)
      .def("run", &Minimizer::run)
      .def("run_epoch", &Minimizer::run_epoch)
      .def("finish", &Minimizer::finish)
      .def("minimize_along", &Minimizer::minimize_along)
      .def("history", &Minimizer::history)
      .def("copy_x", [](Self self) { return self.arrays.copy(self.here.x); })
      .def("copy_gradient", [](Self self) { return self.arrays.copy(self.here.whole_gradient); })
      .def("view_x", [](Self self) { return self.arrays.view(self.here.evaluated_x()); })
      .def("view_gradient", [](Self self) { return self.arrays.view(self.here.whole_gradient); })
      .def_property_readonly("value", [](Self self) { return self.here.value; })
      .def_property_readonly("gradient_norm", [](Self self) { return self.here.gradient_norm; })
      .def_property_readonly("evaluated", [](Self self) { return self.here.evaluated; })
      .def_property_readonly("nit", [](Self self) { return self.budget.iterations; })
      .def_property_readonly("nfev", [](Self self) { return self.budget.values; })
      .def_property_readonly("njev", [](Self self) { return self.budget.gradients; });
}

}  // namespace conjgrad
