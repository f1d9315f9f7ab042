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

  template <auto Member>
  py::dict save() {
    const Checkpoint saved = (core.*Member)();
    const auto convert = [&](const Fields& fields) {
      py::dict dict;
      for (const auto& [name, numbers] : fields.numbers) {
        const auto bytes = [&] {
          return py::bytes(reinterpret_cast<const char*>(numbers.data()),
                           numbers.size() * sizeof(double));
        };
        dict[name.c_str()] = numbers.size() > kLongestList ? bytes() : py::cast(numbers);
      }
      for (const auto& [name, vector] : fields.vectors) dict[name.c_str()] = arrays_.view(vector);
      return dict;
    };
    return py::dict("method"_a = saved.method, "dtype"_a = dtype(), "shape"_a = py::list(shape_),
                    "state"_a = convert(saved.state), "version"_a = saved.version,
                    "exact"_a = convert(saved.exact));
  }

  template <auto Member>
  void restore(const py::dict& dict) {
    Archive::expect(py::list(shape_).equal(dict["shape"]), "shape");
    Archive::expect(dict["dtype"].cast<std::string>() == dtype(), "dtype");
    const auto convert = [&](const char* part) {
      Fields fields;
      for (const auto [key, value] : dict[part].cast<py::dict>()) {
        const auto name = key.template cast<std::string>();
        if (py::isinstance<py::list>(value)) {
          fields.numbers[name] = value.template cast<std::vector<double>>();
        } else if (py::isinstance<py::bytes>(value)) {
          const auto bytes = value.template cast<std::string_view>();
          auto& numbers = fields.numbers[name] = std::vector<double>(bytes.size() / sizeof(double));
          std::copy_n(bytes.data(), numbers.size() * sizeof(double),
                      reinterpret_cast<char*>(numbers.data()));
        } else {
          fields.vectors[name] = arrays_.lend(value);
        }
      }
      return fields;
    };
    work<Member>(Checkpoint{dict["method"].cast<std::string>(), arrays_.space().size(),
                            dtype() == "float32", convert("state"), dict["version"].cast<int>(),
                            convert("exact")});
  }

 private:
  static constexpr std::size_t kLongestList = 65'536;  // beyond it, numbers are stored as bytes

  std::string dtype() const { return is_double(arrays_.space().epsilon()) ? "float64" : "float32"; }

  Options read() {
    Options options = read_options(options_, arrays_);
    if (const py::handle inverse = item(options_, "preconditioner")) {
      options.preconditioner =
          &preconditioner_.emplace(exchange_.wrap(inverse, "the preconditioner's result"));
    }
    const Index size = arrays_.space().size();
    if (const py::handle rows = item(options_, "hess_sparsity")) {
      const auto pattern = rows.cast<py::tuple>();
      options.hessian_sparsity = csr_pattern(pattern[0], pattern[1], size);
    }
    if (const py::handle hess = item(options_, "hess")) {
      options.hessian = [this, hess, size](const Vector& x) { return hessian_at(hess, x, size); };
    }
    return options;
  }

  // `hess` returns a callable, a dense array, or the values, starts and indices of sparse rows.
  Hessian hessian_at(py::handle hess, const Vector& x, Index size) {
    const py::gil_scoped_acquire gil;
    hessian_ = call_with(py::reinterpret_borrow<py::object>(hess),
                         arrays_.view(arrays_.space().clone(x)), py::tuple());
    if (PyCallable_Check(hessian_.ptr())) return exchange_.wrap(hessian_, "the Hessian's product");
    if (!py::isinstance<py::tuple>(hessian_))
      return DenseView<double>{size, data_of<double>(hessian_, size * size)};
    const auto parts = hessian_.cast<py::tuple>();
    const CsrPattern pattern = csr_pattern(parts[1], parts[2], size);
    return Csr<double>{pattern, data_of<double>(parts[0], pattern.entries())};
  }

  py::object source_;
  py::dict options_;
  Site site_;
  const Arrays& arrays_;
  py::object shape_, hessian_;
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
      .def("save", &Self::save<&Minimizer::save>)
      .def("restore", &Self::restore<&Minimizer::restore>)
      .def("checkpoint", &Self::save<&Minimizer::checkpoint>)
      .def("resume", &Self::restore<&Minimizer::resume>);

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
  module.def("hessian", [](const py::object& x, const py::object& source) {
    const Site site(x, {});
    const auto H = hessian(site.arrays->space(), objective_of(source, site), site.arrays->lend(x),
                           site.context);
    return Doubles(H.size(), H.data());
  });

  module.def("check_gradient", [](const py::object& x, const py::object& source) {
    const Site site(x, {});
    const auto [ok, error, tolerance] =
        check_gradient(site.arrays->space(), objective_of(source, site), site.arrays->lend(x));
    return py::make_tuple(ok, error, tolerance);
  });
}

}  // namespace conjgrad
