// The extension, built once for each instruction set.
#include <pybind11/pybind11.h>

namespace conjgrad {
void register_sources(pybind11::module_& module);
void register_minimize(pybind11::module_& module);
void register_least_squares(pybind11::module_& module);
void register_network(pybind11::module_& module);
void register_communicator(pybind11::module_& module);
void register_solve(pybind11::module_& module);
void register_kernels(pybind11::module_& module);
}  // namespace conjgrad

PYBIND11_MODULE(CONJGRAD_MODULE, module) {
  module.def("instruction_sets", [] {
    pybind11::list sets;
    sets.append("baseline");
#ifdef __x86_64__
    if (!__builtin_cpu_supports("avx2") || !__builtin_cpu_supports("fma")) return sets;
    sets.append("avx2");
    if (__builtin_cpu_supports("avx512dq") && __builtin_cpu_supports("avx512vl")) {
      sets.append("avx512");
    }
#endif
    return sets;
  });
  conjgrad::register_sources(module);
  conjgrad::register_minimize(module);
  conjgrad::register_least_squares(module);
  conjgrad::register_network(module);
  conjgrad::register_communicator(module);
  conjgrad::register_solve(module);
  conjgrad::register_kernels(module);
}
