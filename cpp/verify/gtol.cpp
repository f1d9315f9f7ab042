#include "verify/convergence.hpp"

namespace conjgrad {

// ‖g‖∞ ≤ tolerance, for the projected gradient. Differences may be too coarse to tell.
std::optional<Status> gtol(const Iterate& here, double tolerance) {
  if (!(here.gradient_norm <= tolerance)) return std::nullopt;
  return here.objective.hidden_slope() <= tolerance ? Status::converged : Status::precision_limit;
}

}  // namespace conjgrad
