// The vector-space operations on NumPy arrays, so that tests can check each against NumPy.
#include "bindings/arrays.hpp"

namespace conjgrad {
namespace {

using Kernels = const HostArrays&;
using ArrayList = std::vector<py::array>;
using Scalars = std::vector<double>;

Vector lend_optional(Kernels self, const py::object& array) {
  return array.is_none() ? nullptr : self.lend(array);
}

std::vector<Vector> lend_all(Kernels self, const ArrayList& arrays, std::size_t expected) {
  if (arrays.size() != expected || expected > kMaxMemory) throw py::value_error("bad list length");
  std::vector<Vector> vectors;
  for (const py::array& array : arrays) vectors.push_back(self.lend(array));
  return vectors;
}

auto combine(Kernels self, py::array out, const Scalars& weights, const ArrayList& arrays,
             py::array g) {
  const auto vectors = lend_all(self, arrays, weights.size());
  std::vector<Term> terms;
  for (std::size_t j = 0; j < vectors.size(); ++j) terms.push_back({weights[j], &vectors[j]});
  const DirectionStats stats = self.space().combine(self.lend(out), terms, self.lend(g));
  return std::tuple(stats.slope, stats.square, stats.norm_inf);
}

auto advance(Kernels self, py::array x, py::array g, py::array y, py::array d, py::array trial,
             double step, double ratio, double unit, py::object scaling, bool scaled,
             py::object kept, double kept_step, const ArrayList& past) {
  const auto directions = lend_all(self, past, past.size());
  Scalars past_g(past.size()), past_y(past.size());
  const StepProducts m = self.space().advance(
      {self.lend(x), self.lend(g), self.lend(y), self.lend(d), self.lend(trial), step, ratio, unit,
       lend_optional(self, scaling), scaled, lend_optional(self, kept), kept_step,
       Past{directions, past_g, past_y}});
  return std::tuple(
      Scalars{m.x_norm, m.gradient_norm, m.dg, m.dy, m.gy, m.gg, m.yy, m.scaled_yy, m.scaled_dd},
      past_g, past_y);
}

auto rescale(Kernels self, py::array out, py::array scaling, bool scaled, py::array g, py::array d,
             const ArrayList& arrays, const Scalars& weights, double unit, double per_dd,
             double per_yy) {
  const auto changes = lend_all(self, arrays, std::max<std::size_t>(weights.size(), 1));
  Scalars products(changes.size());
  const double yy =
      self.space().rescale({self.lend(out), self.lend(scaling), scaled, self.lend(g), self.lend(d),
                            changes, weights, unit, per_dd, per_yy, products});
  return std::tuple(yy, products);
}

}  // namespace

void register_kernels(py::module_& module) {
  py::class_<HostArrays>(module, "Kernels", py::module_local())
      .def(py::init<const py::array&, int>())
      .def("combine", &combine)
      .def("advance", &advance)
      .def("rescale", &rescale)
      .def("normalize",
           [](Kernels self, py::array update, py::array mean, py::array magnitude, py::array g,
              double momentum, double beta2, double rate, double epsilon) {
             const DirectionStats stats =
                 self.space().adam_update({self.lend(update), self.lend(mean), self.lend(magnitude),
                                           self.lend(g), momentum, beta2, rate, epsilon});
             return std::tuple(stats.slope, stats.square, stats.norm_inf);
           })
      .def("turn",
           [](Kernels self, py::array x, double step, py::array d, double beta, double unit,
              py::array z, py::object diagonal) {
             self.space().update_direction({self.lend(x), step, self.lend(d), beta, unit,
                                            self.lend(z), lend_optional(self, diagonal)});
           })
      .def("descend",
           [](Kernels self, py::array r, double step, py::array q, py::object diagonal) {
             const auto [plain, weighted] = self.space().update_residual(
                 self.lend(r), step, self.lend(q), lend_optional(self, diagonal));
             return std::pair(plain, weighted);
           })
      .def("fill", [](Kernels self, py::array out,
                      double value) { self.space().fill(self.lend(out), value); })
      .def("copy", [](Kernels self, py::array out,
                      py::array in) { self.space().copy(self.lend(out), self.lend(in)); })
      .def("dot", [](Kernels self, py::array a,
                     py::array b) { return self.space().dot(self.lend(a), self.lend(b)); })
      .def("max_norm",
           [](Kernels self, py::array v) { return self.space().norm_inf(self.lend(v)); })
      .def("place",
           [](Kernels self, py::array out, py::array x, double step, py::array d) {
             self.space().place(self.lend(out), self.lend(x), step, self.lend(d));
           })
      .def("jitter",
           [](Kernels self, py::array out, py::array x, double at_zero) {
             self.space().perturb(self.lend(out), self.lend(x), at_zero);
           })
      .def("coordinate_steps",
           [](Kernels self, py::array d, double step, py::array g, py::array moved, double limit) {
             return self.space().coordinate_steps(self.lend(d), step, self.lend(g),
                                                  self.lend(moved), limit);
           });
}

}  // namespace conjgrad
