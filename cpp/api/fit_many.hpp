// Independent fits of one model, which is evaluated for a block of them at a time.
#pragma once

#include "api/fit.hpp"

namespace conjgrad {

struct ManyResiduals {
  // Given some fits and a row of x for each, these return a row for each: its residuals, or its
  // Jacobian by columns. That is lent until the next call. If the starts are `tentative`, they are
  // ours, and a model that fails there returns NaN.
  using Function = std::function<Numbers(std::span<const Index> fits, Numbers x, bool tentative)>;
  Function residuals, jacobian = {};
  bool single_x = false, single_values = false;  // as in Residuals
};

// Each array has a row of `parameters` for each fit. The bounds may be empty.
struct ManyProblems {
  Index parameters;
  Numbers x0, lower = {}, upper = {};
  LossOptions loss = {};
  bool absolute_sigma = false;
};

struct ManyOutcomes {
  std::vector<double> x, standard_errors, cost;
  std::vector<Index> status, iterations, evaluations;
};

// Each fit takes the steps of `least_squares`. One that cannot start ends as Status::not_finite.
// The limits are for each fit, but that on time is for all.
ManyOutcomes fit_many(ManyResiduals& model, const ManyProblems& problems, const Options& options,
                      const Context& context);

}  // namespace conjgrad
