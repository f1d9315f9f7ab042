#pragma once

#include "base/pool.hpp"
#include "problem/objective.hpp"

namespace conjgrad {

// An objective behind a C++ function, on a host space of doubles with `size` entries here.
class FunctionObjective final : public Objective {
 public:
  // Returns the value, and fills in the gradient if it has one.
  using Function = std::function<double(std::span<const double> x, std::span<double> gradient)>;

  FunctionObjective(Space& space, std::size_t size, Budget& budget, Function function,
                    Gradient source = Gradient::given)
      : space_(space),
        size_(size),
        budget_(budget),
        function_(std::move(function)),
        source_(source),
        x_(space.allocate()) {}

  Evaluation evaluate(const Point& point, const Vector& spare) override {
    point.write(space_, x_);
    pool::park();
    const std::span gradient(entries<double>(spare), source_ == Gradient::given ? size_ : 0);
    if (!gradient.empty()) gradient[0] = kNaN;  // a Numba function that raises writes nothing
    ++budget_.values;
    budget_.gradients += source_ == Gradient::given;
    const double value = function_({entries<double>(x_), size_}, gradient);
    return {value, std::isfinite(value) ? spare : nullptr};
  }

  Gradient gradient_source() const override { return source_; }

 private:
  Space& space_;
  std::size_t size_;
  Budget& budget_;
  Function function_;
  Gradient source_;
  Vector x_;
};

}  // namespace conjgrad
