#include "api/fit.hpp"

#include "api/catalogue.hpp"
#include "api/minimize.hpp"
#include "base/pool.hpp"
#include "fit/multi_start.hpp"

namespace conjgrad {
namespace {

constexpr Index kConfirmingSteps = 300;

double largest(Numbers v) {
  return std::abs(std::ranges::max(v, {}, [](double a) { return std::abs(a); }));
}

class Fitter {
 public:
  Fitter(Space& space, Residuals& residuals, LossOptions loss, const Options& options,
         const Context& context, const FitReport& report)
      : space_(space),
        residuals_(residuals),
        loss_(loss),
        options_(options),
        context_(context),
        report_(report),
        schedule_(options, space.size()),
        calls_per_batch_(residuals.has_jacobian() ? 1 : 1 + 2 * space.size()) {}

  Outcome by_gauss_newton(const Vector& x0, const Callback& callback) {
    require(!options_.stop || options_.stop->rule == "gtol",
            "Gauss-Newton offers no rule but gtol");
    Budget budget(schedule_.limits, context_.interrupt);
    MultiStart search = start(x0, x0, budget);
    const auto& fit = search.fit;
    const auto progress = [&] {
      return Progress{.value = fit->cost(),
                      .gradient_norm = largest(fit->gradient()),
                      .planned = schedule_.planned.value_or(0),
                      .budget = &budget,
                      .x = [&] { return as_vector(fit->x()); },
                      .gradient = [&] { return as_vector(fit->gradient()); }};
    };
    outcome_.status = schedule_.name(
        observed_run(search, budget, callback, options_.history, outcome_.history, progress));
    outcome_.iterations = budget.iterations;
    outcome_.other_starts = search.other_starts;
    count(budget);
    take(*fit, true);
    return outcome_;
  }

  Outcome by_descent(const Vector& x0, const Callback& callback) {
    const Index held_back = calls_per_batch_ * schedule_.per_epoch;  // for `measure`
    if (options_.maxfev < 2 * held_back) {
      throw std::invalid_argument("maxfev is below the " + std::to_string(2 * held_back) +
                                  " calls that this fit must make");
    }
    Options descent = options_;
    descent.maxfev -= held_back;
    if (descent.stop && schedule_.batches) descent.stop->tolerance /= options_.rows;  // of a mean
    const auto cost = [&](Budget& budget) {
      return sum_of_squares(space_, residuals_, budget, loss_);
    };
    Minimizer minimizer(space_, cost, x0, descent, context_);
    minimizer.start();
    outcome_ = minimizer.outcome(minimizer.finish(minimizer.run(callback)));
    measure();
    const Status status = outcome_.status;
    const bool stuck = status == Status::precision_limit || status == Status::not_finite ||
                       status == Status::no_minimum;
    if (!options_.stop && (status == Status::converged || (stuck && !schedule_.batches))) {
      outcome_.status = confirm(status, x0);
    }
    return outcome_;
  }

 private:
  // A descent keeps only the gradient, so one more pass finds the residuals and Jacobian.
  void measure() {
    std::optional<RowOrder> order;
    if (const auto& batches = schedule_.batches)
      order.emplace(BatchOptions{batches->rows, batches->size, {}});
    for (Index left = schedule_.per_epoch; left-- > 0;) {
      if (order) residuals_.select(order->next());
      Budget budget({.evaluations = calls_left() - left * calls_per_batch_}, context_.interrupt);
      take(*start(outcome_.x, outcome_.x, budget).fit, left + 1 == schedule_.per_epoch);
      count(budget);
      // Well past the time limit, the result has only the rows so far.
      if (left > 0 && clock_.seconds() > 0.4 + 2 * options_.maxtime)
        return void(outcome_.status = Status::max_time);
    }
  }

  // A descent can miss a direction of very low curvature, or doubt a minimum. Gauss-Newton does
  // neither. If it finds otherwise than the descent, its point becomes the answer.
  Status confirm(Status ending, const Vector& x0) {
    using enum Status;
    if (calls_left() < calls_per_batch_) return max_evaluations;
    residuals_.select({});
    Budget budget({kConfirmingSteps, calls_left(), options_.maxtime - clock_.seconds()},
                  context_.interrupt);
    MultiStart search = start(outcome_.x, x0, budget);
    const auto& fit = search.fit;
    Status verdict = run(search, budget);
    outcome_.other_starts = search.other_starts;
    count(budget);
    const bool missed = fit->cost() < (1 - 1e-4) * outcome_.value;
    if (verdict == converged && fit->level) {
      verdict = ending;  // it cannot tell a plateau from parameters that never mattered
    } else if (verdict == max_iterations || verdict == precision_limit || verdict == not_finite) {
      verdict = missed ? precision_limit : ending;
    }
    // Where the cost is too coarse to tell, the steps still can.
    const Vector move = as_vector(fit->x());
    space_.place(move, move, -1, outcome_.x);
    const bool moved =
        verdict == converged && !fit->level && space_.norm_inf(move) > 1e-3 * largest(fit->x());
    if (missed || moved || verdict != ending) take(*fit, true);
    return verdict;
  }

  MultiStart start(const Vector& x, const Vector& origin, Budget& budget) {
    const auto gtol = options_.stop ? std::optional(options_.stop->tolerance) : std::nullopt;
    return {residuals_,
            budget,
            HostEntries(space_, x).read(),
            HostEntries(space_, origin).read(),
            schedule_.limits.iterations - outcome_.iterations,
            {loss_, gtol, context_.threads, [] { return make_preconditioner("auto"); },
             options_.accept_noise}};
  }

  // Adds a batch of rows to the outcome.
  void take(const Fit& fit, bool first) {
    const Vector gradient = as_vector(fit.gradient());
    if (!first) space_.place(gradient, outcome_.gradient, 1, gradient);
    outcome_.x = as_vector(fit.x());
    outcome_.value = fit.cost() + (first ? 0 : outcome_.value);
    outcome_.gradient = gradient;
    if (!fit.runaway.empty()) outcome_.runaway = as_vector(fit.runaway);
    outcome_.gradient_norm = largest(HostEntries(space_, gradient).read());
    pool::park();
    report_(fit, first);
  }

  void count(const Budget& budget) {
    outcome_.evaluations += budget.values;
    outcome_.gradients += budget.gradients;
  }
  Index calls_left() const { return options_.maxfev - outcome_.evaluations; }

  Vector as_vector(Numbers values) {
    const Vector out = space_.allocate();
    HostEntries(space_, out).write(values);
    return out;
  }

  Space& space_;
  Residuals& residuals_;
  const LossOptions loss_;
  const Options& options_;
  const Context& context_;
  const FitReport& report_;
  const Schedule schedule_;
  const Index calls_per_batch_;
  const Budget clock_;
  Outcome outcome_{};
};

}  // namespace

Outcome least_squares(Space& space, Residuals& residuals, const Vector& x0, LossOptions loss,
                      const Options& options, const Context& context, const FitReport& report,
                      const Callback& callback) {
  require(!options.preconditioner, "a fit takes no preconditioner");
  const auto read = [&](const Operand& side) {
    return side.entries ? HostEntries(space, side.entries).read()
                        : std::vector(space.size(), side.uniform);
  };
  if (options.bounds)
    residuals.lower = read(options.bounds->lower), residuals.upper = read(options.bounds->upper);
  residuals.single_x = !is_double(space.epsilon());
  Fitter fitter(space, residuals, loss, options, context, report);
  return options.method ? fitter.by_descent(x0, callback) : fitter.by_gauss_newton(x0, callback);
}

std::vector<double> covariance(const Fit& fit, const Residuals& residuals, bool absolute_sigma,
                               int threads) {
  JacobianView scaled = fit.jacobian();
  const Index rows = scaled.rows, size = scaled.columns;
  const auto fixed = [&](Index j) { return residuals.least(j) == residuals.most(j); };
  const std::vector<double> factors = fit.row_factors();
  std::vector<double> entries(rows * size);
  for (Index j = 0; j < size; ++j) {
    for (Index i = 0; i < rows && !fixed(j); ++i)
      entries[j * rows + i] = factors[i] * scaled.dense[j * rows + i];
  }
  scaled.dense = entries.data();
  auto spread = covariance(scaled, fit.jacobian_accuracy(), fit.residuals(),
                           absolute_sigma ? std::nullopt : std::optional(fit.cost()), threads);
  for (Index j = 0; j < size; ++j) {
    for (Index k = 0; k < size && fixed(j); ++k) spread[j * size + k] = spread[k * size + j] = 0;
  }
  return spread;
}

}  // namespace conjgrad
