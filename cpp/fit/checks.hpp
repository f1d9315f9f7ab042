// Checks on a fit that the linear model cannot make, since it may itself be the fault.
#pragma once

#include "residuals/model.hpp"

namespace conjgrad {

inline constexpr Index kCheckEvaluations = 27;  // at most, for all of these

// The norm of the weighted residuals' noise, from a second difference too short to bend.
double measure_noise(Model& model, const Linearized& here, const VectorXd& norms);

// Whether the residuals are far smaller than what a slight move of x does to them. A Jacobian that
// is much too large makes any residual look like rounding.
bool within_rounding(Model& model, const Linearized& here);

// Whether the residuals change otherwise than the Jacobian says.
bool jacobian_disagrees(Model& model, const Linearized& here, const VectorXd& norms);

// Whether the cost keeps falling along a move that is longer than the parameters. A minimum where
// the Jacobian is singular bends up at once; a valley that runs off to infinity does not.
bool slopes_away(Model& model, const Linearized& here, const VectorXd& move, double noise);

struct IdleSearch {
  Trial best;
  bool plateau;  // whether nudging them left the cost as it was
};

// Parameters with no effect may be on a plateau or a saddle. Moves just those: toward the start,
// toward zero, and both ways. Those whose effect differences have never seen may be far too small
// for their units, and go much further.
IdleSearch perturb_idle(Model& model, const Linearized& here, const Eigen::ArrayX<bool>& idle,
                        const Eigen::ArrayX<bool>& unseen, const VectorXd& start);

}  // namespace conjgrad
