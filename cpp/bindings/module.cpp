// The extension, built once for each instruction set.
#include <pybind11/pybind11.h>

namespace conjgrad {
void register_minimize(pybind11::module_& module);
void register_solve(pybind11::module_& module);
void register_kernels(pybind11::module_& module);
}  // namespace conjgrad

PYBIND11_MODULE(CONJGRAD_MODULE, module) {
  module.def("cpu_has_avx2", [] {
#ifdef __x86_64__
    return __builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma");
#else
    return false;
#endif
  });
  conjgrad::register_minimize(module);
  conjgrad::register_solve(module);
  conjgrad::register_kernels(module);
}
