// A least-squares problem, as the user gives it. It is always solved in double precision.
#pragma once

#include <cstdint>
#include <functional>
#include <optional>

#include "vector/space.hpp"

namespace conjgrad {

using Numbers = std::span<const double>;

// A matrix with a row for each residual: dense by columns, in compressed rows, or an operator.
struct JacobianView {
  using Product = std::function<void(Numbers in, std::span<double> out)>;

  Vector owner = {};  // keeps the rest alive
  const double* values = nullptr;
  const Index* starts = nullptr;
  const std::int32_t* columns = nullptr;
  Product times = {};
  Product transposed_times = {};
};

class Residuals {
 public:
  virtual ~Residuals() = default;

  // Lent until user code next runs.
  virtual Numbers evaluate(Numbers x) = 0;
  virtual bool has_jacobian() const = 0;
  virtual JacobianView jacobian(Numbers x) = 0;
  // As in Objective.
  virtual void select(std::span<const Index> rows) = 0;

  bool single_x = false;       // whether the user sees x rounded to float32
  bool single_values = false;  // whether the residuals have come in it

  double epsilon() const { return single_x || single_values ? 0x1p-23 : 0x1p-52; }
  double round(double x) const { return single_x ? static_cast<float>(x) : x; }
};

enum class RobustLoss { linear, huber, soft_l1, cauchy };

struct LossOptions {
  RobustLoss kind = RobustLoss::linear;
  double scale = 1;  // the residual at which a robust loss starts to give way
};

}  // namespace conjgrad
