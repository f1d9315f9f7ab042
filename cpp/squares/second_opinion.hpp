// Checks on a fit that the linear model cannot make, since it may itself be the fault.
#pragma once

#include "squares/model.hpp"

namespace conjgrad {

inline constexpr Index kOpinionEvaluations = 22;  // at most, for all three

// The norm of the weighted residuals' noise, from a second difference too short to bend.
double measure_noise(Model& model, const Linearized& here, const VectorXd& norms);

// Whether the residuals change otherwise than the Jacobian says.
bool jacobian_disagrees(Model& model, const Linearized& here, const VectorXd& norms);

struct Revival {
  Trial best;
  bool plateau;  // whether nudging them left the cost as it was
};

// Parameters with no effect may be on a plateau or a saddle. Moves just those: toward the start,
// toward zero, and both ways.
Revival revive(Model& model, const Linearized& here, const Eigen::ArrayX<bool>& idle,
               const VectorXd& start);

}  // namespace conjgrad
