#include "api/lstsq.hpp"

#include "base/pool.hpp"
#include "vector/host_space.hpp"

namespace conjgrad {
namespace {

// Whether a random x can be recovered from Ax. Otherwise scaling would change which answer is
// least.
bool has_independent_columns(LinearFit problem, Budget budget) {
  using enum Elementwise;
  Space& columns = problem.columns;
  const Vector x = columns.allocate(), found = columns.allocate(), b = problem.rows.allocate();
  columns.randomize(x, 0);
  columns.map(multiply, x, x, problem.scaling);
  problem.rows.copy(b, problem.A.apply(x, b).result);
  problem.b = b, problem.x0 = nullptr, problem.atol = 0;
  problem.rtol = is_double(columns.epsilon()) ? 1e-10 : 1e-6;
  Lsmr trial(problem);
  trial.finish(run(trial, budget));
  trial.write_x(found);
  columns.place(found, found, -1, x);
  columns.map(multiply, found, found, problem.norms);
  return columns.dot(found, found) < 1e-5;
}

// Sets it to 1 / norms where that helps and keeps the answer. Otherwise it is one number, which
// keeps squares in range, or none. Returns whether the columns are scaled.
bool choose_scaling(LinearFit& problem, const Budget& budget) {
  if (!problem.norms) return false;
  Space& columns = problem.columns;
  problem.norms = columns.map_of(Elementwise::hypot, problem.norms, problem.damp);
  problem.scaling = columns.allocate();
  const HostEntries norms(columns, problem.norms), scaling(columns, problem.scaling);
  double least = kInfinity, most = 0;
  for (Index j = 0; j < columns.size(); ++j) {
    scaling.set(j, norms[j] > 0 ? 1 / norms[j] : 0);
    if (norms[j] > 0) least = std::min(least, norms[j]), most = std::max(most, norms[j]);
  }
  // A wide matrix has a cluster of singular values at `damp`, which scaling would spread.
  const bool helps = most > 10 * least && (problem.rows.size() >= columns.size() || problem.box);
  if (helps && (problem.damp > 0 || problem.box || has_independent_columns(problem, budget)))
    return true;
  columns.fill(problem.scaling, unit_for(most));
  if (most > 1e-9 && most < 1e9) problem.scaling = nullptr;
  return false;
}

}  // namespace

LinearFitOutcome lstsq(LinearFit problem, const SolveOptions& options, const Context& context,
                       const Callback& callback) {
  Space& columns = problem.columns;
  problem.rtol = options.rtol.value_or(SolveOptions::default_rtol(columns.epsilon()));
  problem.atol = options.atol;
  Budget budget(
      {.iterations = options.maxiter.value_or(SolveOptions::default_maxiter(columns.size())),
       .seconds = options.maxtime},
      context.interrupt);
  const bool scaled = choose_scaling(problem, budget);
  Lsmr method(problem);
  const auto x = [&] {
    const Vector out = columns.allocate();
    method.write_x(out);
    return out;
  };
  const auto progress = [&] {
    return Progress{.gradient_norm = method.residual_norm(),
                    .planned = options.maxiter.value_or(0),
                    .budget = &budget,
                    .x = x};
  };
  History history;
  const Status status =
      method.finish(observed_run(method, budget, callback, options.history, history, progress));
  pool::park();
  return {{status,
           x(),
           budget.iterations,
           method.residual_norm(),
           method.tolerance(),
           {},
           std::move(history)},
          method.condition(),
          scaled};
}

}  // namespace conjgrad
