#include "api/minimize.hpp"

#include "api/catalogue.hpp"
#include "base/pool.hpp"
#include "hessian/free_variables.hpp"
#include "problem/differences.hpp"
#include "problem/distributed.hpp"
#include "problem/in_batches.hpp"
#include "stochastic/batch_descent.hpp"
#include "stochastic/rate_descent.hpp"

namespace conjgrad {
namespace {

// The caller's function, with a gradient, over all ranks and all rows.
std::unique_ptr<Objective> assemble(Space& space, const MakeObjective& make, Budget& budget,
                                    const Context& context,
                                    const std::optional<BatchOptions>& batches) {
  std::unique_ptr<Objective> objective = make(budget);
  if (objective->gradient_source() == Gradient::none) {
    objective = with_differences(space, budget, std::move(objective));
  }
  if (context.add_up) {
    return std::make_unique<SummedObjective>(space, *context.comm, std::move(objective),
                                             context.weight, context.add_up);
  }
  if (context.comm)
    return std::make_unique<SlicedObjective>(space, *context.comm, std::move(objective));
  if (!batches || objective->streams_rows()) return objective;
  return std::make_unique<InBatches>(space, budget, std::move(objective), *batches);
}

Outcome outcome_at(const Iterate& here, Status status) {
  return {status,
          here.value,
          here.gradient_norm,
          here.evaluated_x(),
          here.whole_gradient,
          here.budget.iterations,
          here.budget.values,
          here.budget.gradients};
}

}  // namespace

Minimizer::Minimizer(Space& space, const MakeObjective& make, const Vector& x0,
                     const Options& options, const Context& context)
    : options_(options),
      method_(options.method.value_or(Method{})),
      schedule_(options, space.size()),
      budget_(schedule_.limits, context.interrupt, context.comm),
      objective_(assemble(space, make, budget_, context, schedule_.batches)),
      here_(space, *objective_, budget_, x0, options.bounds ? &*options_.bounds : nullptr),
      optimizer_(make_optimizer(options)) {}

std::unique_ptr<Optimizer> Minimizer::make_optimizer(const Options& options) {
  DescentOptions descent{.max_move = options.max_step, .end_evaluated = options.end_evaluated};
  if (options.stop) descent.rule = make_stopping_rule(*options.stop);
  if (Preconditioner* const M = options.preconditioner) {
    descent.preconditioner = [M, &space = here_.space, spare = here_.space.allocate()](
                                 const Vector& v) { return M->apply(space, v, spare).result; };
  }
  if (options.hessian || options.hessian_sparsity) {
    require(method_.name == "auto" || method_.name == "lbfgs" ||
                (method_.name == "cg" && !method_.beta),
            R"(the Hessian is for the methods "auto", "cg" and "lbfgs")");
    require(!options.preconditioner, "give either the Hessian or a preconditioner");
    require(options.hessian || here_.objective.exact(),
            "hess_sparsity needs jac, since it takes differences of the gradient");
  }

  if (!method_.has_rate()) {
    if (here_.box && descent.preconditioner && method_.name != "bfgs")
      descent.preconditioner = on_free_variables(here_, descent.preconditioner);
    auto direction = make_direction(options, here_, descent.preconditioner);
    return std::make_unique<LineDescent>(here_, descent, std::move(direction), method_.line_search);
  }
  RateOptions rate{method_.rate, method_.momentum, method_.nesterov, method_.decay};
  if (method_.name == "adam") {
    require(!options.preconditioner,
            "Adam takes no preconditioner: it scales the gradient by itself");
    rate = {method_.rate, method_.beta1, false, method_.decay, {{method_.beta2, method_.epsilon}}};
  }
  rate.horizon = schedule_.horizon;
  if (!schedule_.batches) return std::make_unique<RateDescent>(here_, descent, rate);
  return std::make_unique<BatchDescent>(here_, descent, rate, *schedule_.batches);
}

Status Minimizer::run(const Callback& callback) {
  const MemoryReuse reuse;
  return observed_run(*optimizer_, budget_, callback, options_.history, history_,
                      [&] { return progress(); });
}

Status Minimizer::finish(Status status) {
  status = optimizer_->finish(status);
  pool::park();
  return schedule_.name(status);
}

double Minimizer::run_epoch(double factor) {
  return dynamic_cast<BatchDescent&>(*optimizer_).run_epoch(factor);
}

Outcome Minimizer::outcome(Status status) {
  Outcome outcome = outcome_at(here_, status);
  outcome.runaway = optimizer_->runaway;
  outcome.history = std::exchange(history_, {});
  return outcome;
}

Progress Minimizer::progress() {
  return {.value = here_.value,
          .gradient_norm = here_.gradient_norm,
          .evaluated = here_.evaluated,
          .planned = schedule_.planned.value_or(0),
          .budget = &budget_,
          .x = [this] { return here_.space.clone(here_.x); },
          .gradient = [this] { return here_.space.clone(here_.whole_gradient); }};
}

void Minimizer::serialize(Archive state, Archive exact, bool position) {
  state.number("iterations", budget_.iterations);
  state.number("evaluations", budget_.values);
  state.number("gradients", budget_.gradients);
  Archive::expect(std::min({budget_.iterations, budget_.values, budget_.gradients}) >= 0,
                  "iterations");
  optimizer_->serialize(state, exact);
  if (position) optimizer_->serialize_position(state, exact);
}

Checkpoint Minimizer::store(bool position) {
  Space& space = here_.space;
  Checkpoint saved{method_.name, space.size(), !is_double(space.epsilon())};
  serialize({space, saved.state, Archive::Mode::save}, {space, saved.exact, Archive::Mode::save},
            position);
  return saved;
}

void Minimizer::resume(Checkpoint checkpoint) {
  require(options_.maxfev > objective_->cost() * 2,
          "maxfev is below the calls that resuming may take");
  budget_.limit({});
  load(std::move(checkpoint), true);
  schedule_ = {options_, here_.space.size(), budget_.iterations, budget_.values};
  budget_.limit(schedule_.limits);
  optimizer_->resume();
}

void Minimizer::load(Checkpoint saved, bool position) {
  using Mode = Archive::Mode;
  Space& space = here_.space;
  if (saved.method != method_.name) {
    throw std::invalid_argument("the state is from another method or problem: its method is '" +
                                saved.method + "', not '" + std::string(method_.name) + "'");
  }
  Archive::expect(saved.size == space.size(), "shape");
  Archive::expect(saved.single != is_double(space.epsilon()), "dtype");
  serialize(
      {space, saved.state, Mode::restore},
      {space, saved.exact, saved.version == Checkpoint::kVersion ? Mode::restore : Mode::ignore},
      position);
}

std::pair<Outcome, double> line_minimize(Space& space, const MakeObjective& make, const Vector& x,
                                         const Vector& direction, const Context& context) {
  Budget budget({}, context.interrupt);
  const auto objective = assemble(space, make, budget, context, {});
  Iterate here(space, *objective, budget, x);
  const auto [status, step] = line_minimize(here, direction);
  Outcome outcome = outcome_at(here, status);
  outcome.x = here.x;
  outcome.iterations = step != 0;
  if (!objective->exact()) outcome.gradient = nullptr;
  return {outcome, step};
}

}  // namespace conjgrad
