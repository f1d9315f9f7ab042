#include "api/solve.hpp"

#include "api/catalogue.hpp"
#include "base/pool.hpp"
#include "krylov/lock_step.hpp"

namespace conjgrad {

std::vector<ColumnOutcome> solve(Space& space, LinearOperator& A, Preconditioner& M,
                                 const Columns& columns, const SolveOptions& options,
                                 const Context& context, const Callback& callback) {
  const Index count = std::ssize(columns.b);
  const double rtol = options.rtol.value_or(SolveOptions::default_rtol(space.epsilon()));
  Index steps = options.maxiter.value_or(SolveOptions::default_maxiter(columns.rows));
  Budget clock({}, context.comm ? nullptr : context.interrupt);
  const MemoryReuse reuse;
  std::vector<ColumnOutcome> outcomes;
  outcomes.reserve(count);
  const auto report = [&](KrylovMethod& method, Status status, Index taken, History history) {
    status = method.finish(status);
    outcomes.push_back({status, method.x(), taken, method.confirmed_norm(), method.tolerance(),
                        std::move(method.spectrum), std::move(history)});
  };
  for (Index k = 0; k < count; k = outcomes.size(), clock.poll()) {
    // A communicator's clock runs from the start of the call, and a budget's own from now.
    const double seconds = options.maxtime - (context.comm ? 0 : clock.seconds());
    const bool observed = callback || options.history != Record::nothing;
    const Index width = observed ? 1 : std::min(count - k, std::max(A.width(), M.width()));
    Budget budget({.iterations = width > 1 ? Limits{}.iterations : steps, .seconds = seconds},
                  context.interrupt, context.comm);
    const auto start = [&](Index column) {
      const Vector x0 = columns.x0.empty() ? nullptr : columns.x0[column];
      return make_krylov_method(options.method, {space,
                                                 A,
                                                 M,
                                                 columns.b[column],
                                                 x0,
                                                 rtol,
                                                 options.atol,
                                                 options.allow_indefinite,
                                                 options.test_error,
                                                 {context.threads, &budget},
                                                 count - k});
    };
    if (width > 1) {
      LockStep group(steps);
      for (Index column = k; column < k + width; ++column) group.columns.push_back({start(column)});
      const Status ending = run(group, budget);
      for (auto& [method, taken, status] : group.columns)
        report(*method, status.value_or(ending), taken, {});
      continue;
    }
    const auto method = start(k);
    const auto x = [&] {
      const Vector out = space.allocate();
      method->write_x(out);
      return out;
    };
    const auto progress = [&] {
      return Progress{.gradient_norm = method->residual_norm(),
                      .planned = options.maxiter.value_or(0),
                      .column = k,
                      .budget = &budget,
                      .x = x};
    };
    History history;
    const Status status =
        observed_run(*method, budget, callback, options.history, history, progress);
    report(*method, status, budget.iterations, std::move(history));
    if (status == Status::stopped) steps = 0;
  }
  pool::park();
  return outcomes;
}

Vector precondition(Space& space, LinearOperator& A, AutomaticPreconditioner& M, const Vector& r,
                    const Context& context) {
  Budget budget({}, context.interrupt);
  const Executor executor{context.threads, &budget};
  const Vector z = space.allocate();
  if (M.untried()) {
    // A solve of its own shows how hard the matrix is.
    space.randomize(z, 0);
    const Vector b = space.clone(A.apply(space.map_of(Elementwise::add, z, 1), z).result);
    const auto trial = linear_cg({.space = space,
                                  .A = A,
                                  .M = M,
                                  .b = b,
                                  .rtol = SolveOptions::default_rtol(space.epsilon()),
                                  .executor = executor,
                                  .columns = 10});
    Budget steps({.iterations = 1000}, context.interrupt);
    trial->finish(run(*trial, steps));
  }
  Preconditioner& chosen = M.prepare(A, executor);
  const Vector result = chosen.apply(space, r, z).result;
  space.sum(z, {{{1 / chosen.scale, &result}}});
  pool::park();
  return z;
}

}  // namespace conjgrad
