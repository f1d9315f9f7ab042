// Minimises, solves and fits, with no Python. docs/cpp.md says how to build it.
#include <cstdio>

#include "api/conjgrad.hpp"

using conjgrad::Numbers;
using Output = std::span<double>;

int main() {
  const auto rosenbrock = [](Numbers x, Output gradient) {
    const double bend = x[1] - x[0] * x[0];
    gradient[0] = 2 * (x[0] - 1) - 400 * x[0] * bend;
    gradient[1] = 200 * bend;
    return (1 - x[0]) * (1 - x[0]) + 100 * bend * bend;
  };
  const auto minimum = conjgrad::minimize(rosenbrock, std::vector{-1.2, 1.0});
  std::printf("minimum (%g, %g)\n", minimum.x[0], minimum.x[1]);

  // [[2, -1], [-1, 2]], in compressed rows.
  const conjgrad::Index starts[] = {0, 2, 4};
  const conjgrad::Column columns[] = {0, 1, 0, 1};
  const double values[] = {2, -1, -1, 2};
  const auto solution = conjgrad::solve({{2, 2, starts, columns}, values}, std::vector{0.0, 3.0});
  std::printf("solution (%g, %g)\n", solution.x[0], solution.x[1]);

  const double seen[] = {8.1, 3.9, 2.05, 0.98};
  const auto decay = [&](Numbers b, Output residuals) {
    for (int t = 0; t < 4; ++t) residuals[t] = b[0] * std::exp(-b[1] * t) - seen[t];
  };
  const auto fit = conjgrad::least_squares(decay, 4, std::vector{1.0, 1.0});
  std::printf("rate %g ± %.1g\n", fit.x[1], std::sqrt(fit.covariance[3]));

  return minimum.success() && solution.success() && fit.success() ? 0 : 1;
}
