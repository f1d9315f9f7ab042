#include "bindings/source.hpp"

#include "bindings/callbacks.hpp"
#include "problem/compiled_objective.hpp"
#include "problem/differences.hpp"

namespace conjgrad {
namespace {

// The addresses of a compiled function and of its data.
class Pointers final : public Source {
 public:
  Pointers(std::uintptr_t function, std::uintptr_t data)
      : function_(reinterpret_cast<CompiledObjective::Function>(function)),
        data_(reinterpret_cast<void*>(data)) {}

  std::unique_ptr<Objective> objective(const Arrays& arrays, Budget& budget, int) override {
    return std::make_unique<CompiledObjective>(dynamic_cast<HostSpace<double>&>(arrays.space()),
                                               budget, function_, data_);
  }

 private:
  CompiledObjective::Function function_;
  void* data_;
};

// Python's function and gradient, as PythonObjective takes them.
class Callbacks final : public Source {
 public:
  Callbacks(py::object fun, py::object jac, Arguments args)
      : fun_(std::move(fun)), jac_(std::move(jac)), args_(std::move(args)) {}

  std::unique_ptr<Objective> objective(const Arrays& arrays, Budget& budget, int) override {
    auto function = std::make_unique<PythonObjective>(arrays, budget, fun_, jac_, args_);
    if (!jac_.is_none()) return function;
    return HostArrays::of(arrays).visit(
        [&]<class T>(HostSpace<T>& space) -> std::unique_ptr<Objective> {
          return std::make_unique<FiniteDifferences<T>>(space, budget, std::move(function));
        });
  }
  bool interpreted() const override { return true; }

 private:
  py::object fun_, jac_;
  Arguments args_;
};

}  // namespace

void register_sources(py::module_& module) {
  py::class_<Arguments>(module, "Arguments", py::module_local())
      .def(py::init<py::tuple, py::object>());
  const py::class_<Source> source(module, "Source", py::module_local());
  py::class_<Pointers, Source>(module, "Pointers", py::module_local())
      .def(py::init<std::uintptr_t, std::uintptr_t>());
  py::class_<Callbacks, Source>(module, "Callbacks", py::module_local())
      .def(py::init<py::object, py::object, Arguments>());
}

}  // namespace conjgrad
