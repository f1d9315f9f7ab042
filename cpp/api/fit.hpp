// Least squares, on a host space.
#pragma once

#include "api/progress.hpp"
#include "fit/fit.hpp"

namespace conjgrad {

inline constexpr Index kMostCovariance = 5'000;  // parameters; a covariance is dense

// Receives the residuals and Jacobian at the answer, a batch of rows at a time. `first` begins an
// answer, which replaces any earlier one.
using FitReport = std::function<void(const Fit& batch, bool first)>;

// The outcome's value is the cost. A preconditioner is not offered.
Outcome least_squares(Space& space, Residuals& residuals, const Vector& x0, LossOptions loss,
                      const Options& options, const Context& context, const FitReport& report,
                      const Callback& callback = {});

// Of a fit with a dense Jacobian. A fixed parameter has no error, and takes no degree of freedom.
std::vector<double> covariance(const Fit& fit, const Residuals& residuals, bool absolute_sigma,
                               int threads);

}  // namespace conjgrad
