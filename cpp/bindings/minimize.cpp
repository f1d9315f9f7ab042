#include "api/minimize.hpp"

#include "bindings/convert.hpp"
#include "bindings/network.hpp"
#include "problem/function_objective.hpp"

namespace conjgrad {
namespace {

// A source is a network's Training; the addresses of a compiled function and its data; or Python's
// (fun, jac, args, cut).
bool is_interpreted(const py::object& source) {
  return py::isinstance<py::tuple>(source) && py::len(source) == 4;
}

MakeObjective objective_of(const py::object& source, const Site& site) {
  return [&](Budget& budget) -> std::unique_ptr<Objective> {
    Space& space = site.arrays->space();
    if (is_interpreted(source))
      return std::make_unique<PythonObjective>(*site.arrays, budget, source);
    if (!py::isinstance<py::tuple>(source)) {
      return source.cast<const Training&>().objective(space, budget, site.context.threads);
    }
    const auto [code, data] = source.cast<std::pair<std::uintptr_t, std::uintptr_t>>();
    const auto call = [function =
                           reinterpret_cast<double (*)(Index, const double*, double*, void*)>(code),
                       data = reinterpret_cast<void*>(data)](std::span<const double> x,
                                                             std::span<double> gradient) {
      return function(std::ssize(x), x.data(), gradient.data(), data);
    };
    return std::make_unique<FunctionObjective>(space, site.arrays->host_bytes() / sizeof(double),
                                               budget, call);
  };
}

class PythonMinimizer {
 public:
  PythonMinimizer(const py::object& x0, py::object source, py::dict options, py::dict placement)
      : source_(std::move(source)),
        options_(std::move(options)),
        site_(x0, std::move(placement)),
        arrays_(*site_.arrays),
        shape_(x0.attr("shape")),
        exchange_(arrays_),
        core(arrays_.space(), objective_of(source_, site_), arrays_.lend(x0), read(),
             site_.context) {}

  // Calls a member of the core's.
  template <auto Member>
  auto work(auto... arguments) {
    const Scope scope(arrays_, is_interpreted(source_));
    return (core.*Member)(arguments...);
  }

  int run(const py::dict& observer) {
    return static_cast<int>(work<&Minimizer::run>(read_observer(observer, arrays_)));
  }

  py::dict finish(int status) {
    return outcome(static_cast<int>(work<&Minimizer::finish>(Status{status})));
  }
  py::dict outcome(int status) { return to_python(core.outcome(Status{status}), arrays_); }
  py::object copy_x() { return arrays_.view(core.progress().x()); }

  py::dict save() {
    const Checkpoint saved = core.save();
    const auto convert = [&](const Fields& fields) {
      py::dict dict;
      for (const auto& [name, numbers] : fields.numbers) dict[name.c_str()] = numbers;
      for (const auto& [name, vector] : fields.vectors) dict[name.c_str()] = arrays_.view(vector);
      return dict;
    };
    return py::dict("method"_a = saved.method, "dtype"_a = dtype(), "shape"_a = py::list(shape_),
                    "state"_a = convert(saved.state), "version"_a = saved.version,
                    "exact"_a = convert(saved.exact));
  }

  void restore(const py::dict& dict) {
    Archive::expect(py::list(shape_).equal(dict["shape"]), "shape");
    Archive::expect(dict["dtype"].cast<std::string>() == dtype(), "dtype");
    const auto convert = [&](const char* part) {
      Fields fields;
      for (const auto [key, value] : dict[part].cast<py::dict>()) {
        const auto name = key.cast<std::string>();
        if (py::isinstance<py::list>(value)) {
          fields.numbers[name] = value.cast<std::vector<double>>();
        } else {
          fields.vectors[name] = arrays_.lend(value);
        }
      }
      return fields;
    };
    core.restore({dict["method"].cast<std::string>(), arrays_.space().size(), dtype() == "float32",
                  convert("state"), dict["version"].cast<int>(), convert("exact")});
  }

 private:
  std::string dtype() const { return is_double(arrays_.space().epsilon()) ? "float64" : "float32"; }

  Options read() {
    Options options = read_options(options_, arrays_);
    if (const py::handle inverse = item(options_, "preconditioner")) {
      options.preconditioner =
          &preconditioner_.emplace(exchange_.wrap(inverse, "the preconditioner's result"));
    }
    return options;
  }

  py::object source_;
  py::dict options_;
  Site site_;
  const Arrays& arrays_;
  py::object shape_;
  Exchange exchange_;
  std::optional<FunctionPreconditioner> preconditioner_;

 public:
  Minimizer core;
};

}  // namespace

void register_minimize(py::module_& module) {
  using Self = PythonMinimizer;
  py::class_<Self>(module, "Minimizer")
      .def(py::init<const py::object&, py::object, py::dict, py::dict>())
      .def("start", [](Self& self) { self.work<&Minimizer::start>(); })
      .def("run", &Self::run)
      .def("run_epoch",
           [](Self& self, double factor) { return self.work<&Minimizer::run_epoch>(factor); })
      .def("finish", &Self::finish)
      .def("outcome", &Self::outcome)
      .def("copy_x", &Self::copy_x)
      .def("renew", [](Self& self, Index steps) { self.core.renew(steps); })
      .def("save", &Self::save)
      .def("restore", &Self::restore);

  module.def("line_minimize",
             [](const py::object& x, const py::object& source, const py::object& direction) {
               const Site site(x, {});
               const Arrays& arrays = *site.arrays;
               const RecyclingScope recycling(arrays.host_bytes());
               const auto [outcome, step] =
                   line_minimize(arrays.space(), objective_of(source, site), arrays.lend(x),
                                 arrays.lend(direction), site.context);
               return py::make_tuple(to_python(outcome, arrays), step);
             });
  module.def("check_gradient", [](const py::object& x, const py::object& source) {
    const Site site(x, {});
    const auto [ok, error, tolerance] =
        check_gradient(site.arrays->space(), objective_of(source, site), site.arrays->lend(x));
    return py::make_tuple(ok, error, tolerance);
  });
}

}  // namespace conjgrad
