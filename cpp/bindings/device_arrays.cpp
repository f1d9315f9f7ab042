// Vectors that are another library's arrays, perhaps on a GPU. Python's `DeviceSpace` does the core
// operations, on cells that hold the arrays. All of this needs the GIL.
#include "bindings/arrays.hpp"

namespace conjgrad {
namespace {

Vector hold(py::object cell) { return std::make_shared<py::object>(std::move(cell)); }
const py::object& cell(const Vector& vector) { return *static_cast<py::object*>(vector.get()); }

class DeviceArrays final : public Arrays, private Space {
 public:
  explicit DeviceArrays(py::handle space)
      : space_(py::reinterpret_borrow<py::object>(space)),
        size_(space.attr("size").cast<Index>()),
        epsilon_(space.attr("epsilon").cast<double>()) {}

  Space& space() const override { return const_cast<DeviceArrays&>(*this); }
  py::object view(const Vector& vector) const override { return space_.attr("view")(cell(vector)); }
  Vector lend(py::handle object) const override {
    return hold(space_.attr("adopt")(object, "an array"));
  }
  Vector lend_returned(py::object returned, const char* what, py::object&) const override {
    return hold(space_.attr("adopt")(returned, what));
  }
  double value_of(const py::object& returned) const override {
    return space_.attr("value_of")(returned).cast<double>();
  }

 private:
  Index size() const override { return size_; }
  double epsilon() const override { return epsilon_; }

  Vector allocate() override { return hold(space_.attr("allocate")()); }
  std::vector<Vector> allocate_together(int count, bool /*narrow*/) override {
    std::vector<Vector> vectors;
    for (const py::handle row : space_.attr("allocate_together")(count)) {
      vectors.push_back(hold(py::reinterpret_borrow<py::object>(row)));
    }
    return vectors;
  }
  void fill(const Vector& out, double value) override { space_.attr("fill")(cell(out), value); }
  void axis(const Vector& out, Index index) override { space_.attr("axis")(cell(out), index); }
  void randomize(const Vector& out, int seed) override {
    space_.attr("randomize")(cell(out), seed);
  }

  void sum(const Vector& out, std::span<const Term> terms) override {
    py::list weights, vectors;
    for (const auto& [weight, vector] : terms) {
      weights.append(weight);
      vectors.append(cell(*vector));
    }
    space_.attr("sum")(cell(out), weights, vectors);
  }

  void map(Elementwise operation, const Vector& out, const Vector& a, const Operand& b) override {
    const char* const names[] = {"add",     "multiply", "divide",    "hypot",
                                 "minimum", "maximum",  "unless_nan"};
    space_.attr("map")(names[int(operation)], cell(out), cell(a),
                       b.entries ? cell(b.entries) : py::float_(b.uniform));
  }

  std::vector<double> reduce(std::span<const Reduction> reductions) override {
    py::list pairs;
    for (const auto [a, b] : reductions)
      pairs.append(py::make_tuple(cell(*a), b ? cell(*b) : py::none()));
    return space_.attr("reduce")(pairs).cast<std::vector<double>>();
  }

  py::object space_;
  Index size_;
  double epsilon_;
};

}  // namespace

std::unique_ptr<Arrays> device_arrays(py::handle space) {
  return std::make_unique<DeviceArrays>(space);
}

}  // namespace conjgrad
