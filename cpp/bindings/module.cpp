#include <pybind11/native_enum.h>

#include "api/catalogue.hpp"
#include "api/fit.hpp"
#include "bindings/network.hpp"

namespace conjgrad {

void register_minimize(py::module_&), register_least_squares(py::module_&),
    register_solve(py::module_&), register_lstsq(py::module_&), register_network(py::module_&),
    register_communicator(py::module_&);

template <class Enum>
void add_enum(py::module_& module, const char* name,
              std::initializer_list<std::pair<const char*, Enum>> members) {
  py::native_enum<Enum> kind(module, name, "enum.Enum");
  for (const auto& [label, value] : members) kind.value(label, value);
  kind.finalize();
}

}  // namespace conjgrad

PYBIND11_MODULE(_core, module) {
  using namespace conjgrad;
  add_enum<Beta>(module, "Beta",
                 {{"fletcher-reeves", Beta::fletcher_reeves},
                  {"polak-ribiere", Beta::polak_ribiere},
                  {"polak-ribiere+", Beta::polak_ribiere_plus},
                  {"hestenes-stiefel", Beta::hestenes_stiefel},
                  {"hager-zhang", Beta::hager_zhang}});
  add_enum<LineSearch>(module, "LineSearch",
                       {{"auto", LineSearch::automatic},
                        {"wolfe", LineSearch::wolfe},
                        {"exact", LineSearch::exact}});
  add_enum<Record>(module, "Record", {{"scalars", Record::scalars}, {"path", Record::path}});
  add_enum<RobustLoss>(module, "RobustLoss",
                       {{"linear", RobustLoss::linear},
                        {"huber", RobustLoss::huber},
                        {"soft_l1", RobustLoss::soft_l1},
                        {"cauchy", RobustLoss::cauchy}});
  add_enum<Activation>(module, "Activation",
                       {{"identity", Activation::identity},
                        {"logistic", Activation::logistic},
                        {"tanh", Activation::tanh},
                        {"relu", Activation::relu}});
  add_enum<Loss>(module, "Loss",
                 {{"squared", Loss::squared},
                  {"cross-entropy", Loss::softmax},
                  {"binary-cross-entropy", Loss::binary},
                  {"poisson", Loss::poisson}});

  const Method method;
  module.attr("DEFAULTS") = py::dict("memory"_a = method.memory, "beta1"_a = method.beta1,
                                     "beta2"_a = method.beta2, "epsilon"_a = method.epsilon);
  module.attr("DIRECTIONS") = direction_names();
  module.attr("PRECONDITIONERS") = preconditioner_names();
  module.attr("MAX_MEMORY") = kMaxMemory;
  module.attr("MOST_DENSE") = kMostDense;
  module.attr("MOST_COVARIANCE") = kMostCovariance;
  module.def("default_threads", &default_threads);
  module.def("limit_default_threads", &limit_default_threads);
  register_network(module);
  register_communicator(module);
  register_minimize(module);
  register_least_squares(module);
  register_solve(module);
  register_lstsq(module);
}
