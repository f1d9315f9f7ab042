// conjgrad for C++ programs, on plain arrays of doubles. Input that cannot be right throws
// std::invalid_argument. The headers below offer the same on any Space.
#pragma once

#include "api/fit.hpp"
#include "api/minimize.hpp"
#include "api/solve.hpp"

namespace conjgrad {

struct Result {
  Status status;
  std::vector<double> x;
  double value;  // the objective, a fit's cost, or the norm of b - Ax
  Index iterations;
  Index evaluations = 0;
  std::vector<double> covariance = {};  // of a fit of up to kMostCovariance parameters

  bool success() const { return status == Status::converged; }
};

// f(x, gradient) returns the value, and fills in the gradient.
Result minimize(std::function<double(Numbers x, std::span<double> gradient)> f, Numbers x0,
                const Options& options = {});
// With the gradient by finite differences.
Result minimize(std::function<double(Numbers x)> f, Numbers x0, const Options& options = {});

// A is symmetric positive definite, and each row's indices rise.
Result solve(const Csr<double>& A, Numbers b, const SolveOptions& options = {},
             std::string_view preconditioner = "auto");

// f(x, residuals) fills in `count` residuals. The Jacobian is by finite differences.
Result least_squares(std::function<void(Numbers x, std::span<double> residuals)> f, Index count,
                     Numbers x0, const Options& options = {}, LossOptions loss = {});

}  // namespace conjgrad
