#include "matrix/layouts/plans.hpp"

namespace conjgrad {

template <class T>
Plan<T> best_plan(const Csr<T>& matrix, const PlanOptions& options, int threads) {
  Plan<T> best{options.cost_to_beat};
  const auto consider = [&](std::string_view candidate, const auto& plan_for) {
    if (!options.name.empty() && options.name != candidate) return;
    if (Plan<T> plan = plan_for(); plan.cost < best.cost) best = std::move(plan);
  };
  const double bytes = (sizeof(T) + 2.0) * matrix.entries();
  if (options.symmetric) {
    consider("blocks2", [&] { return plan_blocks<T, 2>(matrix); });
    consider("blocks3", [&] { return plan_blocks<T, 3>(matrix); });
    consider("diagonals", [&] { return plan_diagonals(matrix, best.cost, threads); });
  }
  // Slices take a pass to plan, which is skipped if their bytes alone lose. Mirroring them gains
  // nothing in cache.
  if (options.symmetric && options.diagonal && (bytes > kCacheBytes || !options.name.empty()) &&
      best.cost > 6.5 * matrix.entries()) {
    consider("mirrored slices",
             [&] { return plan_mirrored_slices(matrix, options.diagonal, threads); });
  }
  if (best.cost > bytes) consider("slices", [&] { return plan_slices(matrix, threads); });
  return best;
}

#define INSTANTIATE(T) template Plan<T> best_plan(const Csr<T>&, const PlanOptions&, int);
CONJGRAD_FOR_REAL(INSTANTIATE)
#undef INSTANTIATE

}  // namespace conjgrad
