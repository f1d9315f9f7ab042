#pragma once

#include "problem/iterate.hpp"

namespace conjgrad {

struct LineMinimum {
  Status status;
  double step;
};

// Starts `here`, and moves it to the nearest minimum along `direction`, forwards or backwards.
// Unless the objective gives its gradient, only values are used and here.gradient is left
// undefined.
LineMinimum line_minimize(Iterate& here, const Vector& direction);

}  // namespace conjgrad
