#pragma once

#include "problem/objective.hpp"
#include "vector/host_space.hpp"

namespace conjgrad {

// An objective behind a C function pointer.
class CompiledObjective final : public Objective {
 public:
  using Function = double (*)(Index size, const double* x, double* gradient, void* data);

  CompiledObjective(HostSpace<double>& space, Budget& budget, Function function, void* data)
      : space_(space), budget_(budget), function_(function), data_(data), x_(space.allocate()) {}

  Evaluation evaluate(const Point& point, const Vector& spare) override {
    point.write(space_, x_);
    pool::park();
    // A Numba function that raises returns 0 and writes nothing.
    if (space_.local_size() > 0) {
      entries<double>(spare)[0] = std::numeric_limits<double>::quiet_NaN();
    }
    ++budget_.values;
    ++budget_.gradients;
    const double value =
        function_(space_.local_size(), entries<double>(x_), entries<double>(spare), data_);
    return {value, std::isfinite(value) ? spare : nullptr};
  }

  double value(const Point& point, const Vector& spare) override {
    return evaluate(point, spare).value;
  }

 private:
  HostSpace<double>& space_;
  Budget& budget_;
  Function function_;
  void* data_;
  Vector x_;
};

}  // namespace conjgrad
