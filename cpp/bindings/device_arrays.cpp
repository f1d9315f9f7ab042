// Vectors that are another library's arrays, perhaps on a GPU. Python's `DeviceSpace` does each
// operation, on cells that hold the arrays. All of this needs the GIL.
#include "bindings/arrays.hpp"

namespace conjgrad {
namespace {

using Scalars = std::vector<double>;

Vector hold(py::object cell) { return std::make_shared<py::object>(std::move(cell)); }

py::object cell(const Vector& vector) {
  return vector ? *static_cast<py::object*>(vector.get()) : py::none();
}

py::list cells(std::span<const Vector> vectors) {
  py::list list;
  for (const Vector& vector : vectors) list.append(cell(vector));
  return list;
}

class DeviceArrays final : public Arrays, private Space {
 public:
  explicit DeviceArrays(py::object space)
      : space_(std::move(space)),
        size_(space_.attr("size").cast<Index>()),
        epsilon_(space_.attr("epsilon").cast<double>()) {}

  Space& space() const override { return const_cast<DeviceArrays&>(*this); }
  py::object view(const Vector& vector) const override { return call("view", vector); }
  Vector lend(py::handle object) const override { return hold(call("adopt", object, "an array")); }
  Vector lend_returned(py::object returned, const char* what, py::object&) const override {
    return hold(call("adopt", returned, what));
  }
  double value_of(const py::object& returned) const override {
    return call("value_of", returned).cast<double>();
  }

 private:
  static py::object argument(const Vector& vector) { return cell(vector); }
  static py::object argument(std::span<const Vector> vectors) { return cells(vectors); }
  static const auto& argument(const auto& other) { return other; }

  py::object call(const char* operation, const auto&... arguments) const {
    return space_.attr(operation)(argument(arguments)...);
  }
  Scalars measure(const char* operation, const auto&... arguments) const {
    return call(operation, arguments...).template cast<Scalars>();
  }
  static DirectionStats stats(const Scalars& totals) {
    return {totals.at(0), totals.at(1), totals.at(2)};
  }
  [[noreturn]] static void refuse_bounds() { throw py::value_error("bounds need NumPy arrays"); }

  Index size() const override { return size_; }
  double epsilon() const override { return epsilon_; }

  Vector allocate() override { return hold(call("allocate")); }
  std::vector<Vector> allocate_together(int count) override {
    std::vector<Vector> vectors;
    for (const py::handle row : call("allocate_together", count)) {
      vectors.push_back(hold(py::reinterpret_borrow<py::object>(row)));
    }
    return vectors;
  }
  void fill(const Vector& out, double value) override { call("fill", out, value); }
  void axis(const Vector& out, Index index) override { call("axis", out, index); }
  void copy(const Vector& out, const Vector& in) override { call("copy", out, in); }
  double dot(const Vector& a, const Vector& b) override { return measure("dot", a, b).at(0); }
  double norm_inf(const Vector& v) override { return measure("max_norm", v).at(0); }

  void place(const Vector& out, const Vector& x, double step, const Vector& direction,
             const Box* box) override {
    if (box) refuse_bounds();
    call("place", out, x, step, direction);
  }
  void project(const Vector&, const Vector&, const Vector&, const Box&) override {
    refuse_bounds();
  }
  ProjectedStats project_direction(const Projection&) override { refuse_bounds(); }

  DirectionStats combine(const Vector& out, std::span<const Term> terms,
                         const Vector& gradient) override {
    py::list weights, vectors;
    for (const auto& [weight, vector] : terms) {
      weights.append(weight);
      vectors.append(cell(*vector));
    }
    return stats(measure("combine", out, weights, vectors, gradient));
  }

  StepProducts advance(const Move& move) override {
    const Scalars totals =
        measure("advance", move.x, move.gradient, move.change, move.direction, move.trial_gradient,
                move.trial_step, move.ratio, move.unit, move.scaling, move.scaled, move.kept,
                move.kept_step, move.past.directions);
    return unpack(totals, move.past);
  }

  double rescale(const Rescale& job) override {
    const Scalars weights(job.weights.begin(), job.weights.begin() + job.changes.size());
    const Scalars totals =
        measure("rescale", job.out, job.scaling, job.scaled, job.gradient, job.direction,
                job.changes, weights, job.unit, job.per_dd, job.per_yy);
    std::copy(totals.begin() + 1, totals.end(), job.dot_changes.begin());
    return totals[0];
  }

  DirectionStats adam_update(const AdamUpdate& job) override {
    return stats(measure("normalize", job.update, job.mean, job.magnitude, job.gradient,
                         job.momentum, job.beta2, job.rate, job.epsilon));
  }

  void update_direction(const DirectionUpdate& job) override {
    call("turn", job.x, job.step, job.direction, job.beta, job.unit, job.z, job.diagonal);
  }
  Squares update_residual(const Vector& residual, double step, const Vector& product,
                          const Vector& diagonal) override {
    const Scalars totals = measure("descend", residual, step, product, diagonal);
    return {totals.front(), totals.back()};
  }

  void perturb(const Vector& out, const Vector& x, double at_zero) override {
    call("jitter", out, x, at_zero);
  }
  double coordinate_steps(const Vector& direction, double step, const Vector& gradient,
                          const Vector& moved_gradient, double limit) override {
    return measure("coordinate_steps", direction, step, gradient, moved_gradient, limit).at(0);
  }

  py::object space_;
  Index size_;
  double epsilon_;
};

}  // namespace

std::unique_ptr<Arrays> Arrays::like(const py::object& array, const Placement& placement,
                                     Workers workers) {
  if (!placement.device.is_none()) return std::make_unique<DeviceArrays>(placement.device);
  return std::make_unique<HostArrays>(array.cast<py::array>(), placement.threads, workers,
                                      placement.sliced ? placement.comm : nullptr);
}

}  // namespace conjgrad
