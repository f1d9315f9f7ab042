#include "api/solve.hpp"

#include "api/catalogue.hpp"
#include "base/pool.hpp"
#include "matrix/matrix.hpp"

namespace conjgrad {

std::vector<ColumnOutcome> solve(Space& space, LinearOperator& A, Preconditioner& M,
                                 const Columns& columns, const SolveOptions& options,
                                 const Context& context, const Callback& callback) {
  const Index count = std::ssize(columns.b);
  const double rtol = options.rtol.value_or(SolveOptions::default_rtol(space.epsilon()));
  Index steps = options.maxiter.value_or(SolveOptions::default_maxiter(columns.rows));
  Budget clock({}, context.comm ? nullptr : context.interrupt);
  std::vector<ColumnOutcome> outcomes;
  outcomes.reserve(count);
  for (Index k = 0; k < count; ++k) {
    // A communicator's clock runs from the start of the call, and a budget's own from now.
    const double seconds = options.maxtime - (context.comm ? 0 : clock.seconds());
    Budget budget({.iterations = steps, .seconds = seconds}, context.interrupt, context.comm);
    if (A.entries()) A.entries()->interrupt = [&budget] { budget.poll(), budget.check_time(); };
    const Vector x0 = columns.x0.empty() ? nullptr : columns.x0[k];
    const auto method =
        make_krylov_method(options.method, {space, A, M, columns.b[k], x0, rtol, options.atol,
                                            options.allow_indefinite, options.test_error});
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
        method->finish(observed_run(*method, budget, callback, options.history, history, progress));
    outcomes.push_back({status, method->x(), budget.iterations, method->confirmed_norm(),
                        method->tolerance(), std::move(method->spectrum), std::move(history)});
    if (A.entries()) A.entries()->interrupt = [] {};
    if (status == Status::stopped) steps = 0;
    clock.poll();
  }
  pool::park();
  return outcomes;
}

}  // namespace conjgrad
