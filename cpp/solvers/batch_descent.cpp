#include "solvers/batch_descent.hpp"

#include <utility>

namespace conjgrad {
namespace {

constexpr int kCurvatureTrials = 4;

}  // namespace

BatchDescent::BatchDescent(Iterate& here, DescentOptions options, RateOptions rate_options,
                           BatchOptions batches)
    : here_(here),
      options_(std::move(options)),
      rate_options_(rate_options),
      batches_(batches),
      order_(batches),
      updates_(here.space, rate_options),
      start_(here.space.allocate()),
      spare_(rate_options.rate ? nullptr : here.space.allocate()),
      planned_steps_(here.budget.limits().iterations) {
  here.space.copy(start_, here.x);
}

bool BatchDescent::step() {
  if (whole_cost_ == 0) {
    whole_cost_ = here_.objective.cost();
    first_gradient_norm_ = here_.gradient_norm;
  }
  const auto rows = order_.next();
  here_.objective.select(rows);
  here_.objective.reserve = 2 * whole_cost_ + kCurvatureTrials * here_.objective.cost();
  if ((trouble_ = here_.budget.refusal(here_.objective.reserve + here_.objective.cost())))
    return false;
  here_.evaluate_here();
  here_.evaluated = false;
  if (steps_ == 0) first_gradient_norm_ = std::max(first_gradient_norm_, here_.gradient_norm);
  if (std::isnan(here_.gradient_norm) || exploded()) return recover();
  epoch_value_ += here_.value * rows.size() / batches_.rows;

  // Not the projection: a batch that pushes outward must count against those that do not.
  const Vector& gradient = here_.whole_gradient;
  Vector z = gradient;
  if (options_.preconditioner)
    here_.space.copy(z = here_.space.allocate(), options_.preconditioner(gradient));
  const double rate = this->rate(z);
  const Heading heading = updates_.next(z, gradient, rate);
  taken_ = std::fmin(1, options_.max_move / heading.reach);
  here_.space.place(here_.x, here_.x, taken_, updates_.update(), here_.box);
  last_step = taken_ * rate;
  wandered_ += last_step * last_step;
  last_beta = steps_++ > 0 ? rate_options_.momentum : 0;
  return true;
}

bool BatchDescent::exploded() const {
  return here_.gradient_norm > 1e8 * first_gradient_norm_ && first_gradient_norm_ > 0 &&
         here_.value - here_.start_value() > 1e4 * std::abs(here_.start_value());
}

// An automatic rate takes back the step that led here, and is lower from now on.
bool BatchDescent::recover() {
  if (rate_options_.rate || taken_ == 0) {
    trouble_ = here_.value == -kInfinity ? Status::unbounded : Status::diverged;
    return false;
  }
  here_.space.place(here_.x, here_.x, -std::exchange(taken_, 0), updates_.update(), here_.box);
  updates_.reset();
  factor_ /= 2;
  return false;
}

// Noise sets a floor in proportion to the rate, so the automatic one falls to 0 over the run.
double BatchDescent::rate(const Vector& z) {
  const double decayed = factor_ / (1 + rate_options_.decay * steps_);
  if (rate_options_.rate) return *rate_options_.rate * decayed;
  double most = kInfinity;
  if (steps_ < 64 || steps_ % 16 == 0 || here_.gradient_norm > 2 * steepest_) {
    steepest_ = std::max(0.9 * steepest_, here_.gradient_norm);
    if (rate_options_.adam) {
      adapt_to_distance();
    } else {
      most = 1 / adapt_to_curvature(z);  // an unusually stiff batch must not throw x far
    }
  }
  const double annealed = rate_options_.decay > 0 ? 1 : 1 - steps_ / planned_steps_;
  return std::min(found_rate_ * decayed * annealed, most);
}

// On a linear fit whose batches have curvatures L, stochastic descent is stable in the mean square
// for rates below 2 E[L] / E[L²]. Returns this batch's L.
double BatchDescent::adapt_to_curvature(const Vector& z) {
  const double reach = here_.space.max_norm(z);
  if (!(reach > 0)) return 0;
  const bool first = found_rate_ == 0;
  double step = first ? here_.blind_step({.reach = reach}) : found_rate_ / 2;
  double curvature = curvature_along(z, step);
  // Over a part of the step that it leads to: over all of it, the gradient may have saturated.
  for (int trial = 1; trial < kCurvatureTrials; ++trial) {
    if (curvature * step < 0.7 && (curvature * step > 0.05 || !first)) break;
    step = std::clamp(0.125 / curvature, step / 1e3, step * 1e6);
    curvature = curvature_along(z, step);
  }
  if (curvature == kInfinity) curvature = 1e3 / step;
  curvature_sum_ = (steps_ < 64 ? 0.9 : 0.98) * curvature_sum_ + curvature;
  if (curvature > 0) {
    typical_curvature_ += (curvature - typical_curvature_) * (curvature / curvature_sum_);
  }
  // Momentum multiplies the noise that a rate lets in.
  const double stable = std::min(0.5, 1 - rate_options_.momentum) / typical_curvature_;
  found_rate_ = std::min(stable, first ? 4 * step : 2 * found_rate_);
  return curvature;
}

// From the same batch's gradient a step away. Infinite if that is not finite.
double BatchDescent::curvature_along(const Vector& z, double step) {
  Space& space = here_.space;
  const Point ahead{here_.x, -step, z, here_.box};
  const Vector moved = here_.objective.evaluate(ahead, spare_).gradient;
  if (!moved) return kInfinity;
  const double unit = unit_for(space.max_norm(z));
  const Term change[] = {{unit, &moved}, {-unit, &here_.whole_gradient}};
  space.combine(spare_, change, z);
  if (options_.preconditioner) space.copy(spare_, options_.preconditioner(spare_));
  const double response = space.dot(spare_, spare_);
  if (response == 0) return 0;
  ahead.write(space, spare_);
  const Term move[] = {{unit / step, &spare_}, {-unit / step, &here_.x}};
  const double curvature = std::sqrt(response / space.combine(spare_, move, z).square) / step;
  return std::isnan(curvature) ? kInfinity : curvature;
}

// Adam moves each entry by about the rate. The distance travelled so far is the best guess at the
// distance to go (Ivgi, Hinder and Carmon, "DoG is SGD's best friend", ICML 2023).
void BatchDescent::adapt_to_distance() {
  const auto mean_square = [&](std::initializer_list<Term> terms) {
    return here_.space.combine(spare_, terms, here_.gradient).square / here_.space.size();
  };
  if (steps_ == 0 || furthest_ == 0) {
    // A first guess, from the size of x or from how far gradient descent would go.
    const Vector& gradient = here_.whole_gradient;
    adapt_to_curvature(gradient);
    furthest_ = std::sqrt(
        std::max(mean_square({{0.02, &here_.x}}), mean_square({{2 * found_rate_, &gradient}})));
  } else {
    // Noise alone would carry x the root of the summed squared rates, and that must not raise them.
    furthest_ =
        std::fmax(furthest_, std::sqrt(mean_square({{1, &here_.x}, {-1, &start_}}) - wandered_));
  }
  found_rate_ = 1.5 * furthest_ / std::sqrt(steps_ + 1.0);
}

std::optional<Status> BatchDescent::check() {
  if (trouble_) return trouble_;
  if (options_.gtol && order_.between_epochs()) {
    if (!here_.evaluated) measure_all_rows();
    if (passes_gtol()) return Status::converged;
  }
  return std::nullopt;
}

bool BatchDescent::passes_gtol() {
  if (!(here_.gradient_norm <= *options_.gtol)) return false;
  if (here_.objective.gradient_source() != Gradient::forward_differences) return true;
  if (here_.budget.refusal(6 * here_.objective.cost())) return false;
  here_.objective.refine();
  measure_all_rows();
  whole_cost_ = here_.objective.cost();
  return passes_gtol();
}

void BatchDescent::measure_all_rows() {
  here_.objective.select({});
  here_.objective.reserve = std::min(whole_cost_, here_.budget.values_left() - whole_cost_);
  here_.evaluate_here();
}

Status BatchDescent::finish(Status status) {
  if (status != Status::diverged && status != Status::unbounded) {
    if (!here_.evaluated) measure_all_rows();
    if (!here_.far_above_start()) return status;
    status = Status::diverged;
  }
  here_.space.copy(here_.x, start_);
  measure_all_rows();
  return status;
}

double BatchDescent::run_epoch(double factor) {
  factor_ = factor;
  epoch_value_ = 0;
  do {
    here_.budget.poll();
    if (!step()) return kNaN;
  } while (!order_.between_epochs());
  return epoch_value_;
}

// Between epochs, and with a given rate.
void BatchDescent::exchange(Archive& archive) {
  order_.exchange(archive);
  updates_.exchange(archive);
  archive.number("batches.steps", steps_);
}

}  // namespace conjgrad
