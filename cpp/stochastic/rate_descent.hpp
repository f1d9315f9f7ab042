// Descent with a learning rate, on the whole objective: gradient descent, and Adam.
#pragma once

#include "linesearch/searches.hpp"
#include "minimize/descent.hpp"
#include "stochastic/updates.hpp"

namespace conjgrad {

class RateDescent final : public Descent {
 public:
  RateDescent(Iterate& here, DescentOptions options, RateOptions rate_options)
      : Descent(here, std::move(options), false),
        rate_options_(rate_options),
        updates_(here.space, rate_options),
        change_(here.space.allocate()),
        rate_(rate_options.rate.value_or(kNaN)) {}

  bool descend() override {
    if (steps_ == 0) first_gradient_norm_ = here_.gradient_norm;
    if (std::isnan(rate_) && !first_rate()) return false;
    if (!(rate_ > 0 && rate_ < kInfinity)) return fail(Status::precision_limit);
    if (const auto limit = here_.refusal()) return fail(*limit);

    const double rate = rate_ / rate_options_.slowdown(steps_);
    const Vector z = precondition(here_.gradient);
    if (options_.preconditioner) {
      const DirectionStats plain{-here_.space.dot(z, here_.gradient), 0, here_.space.norm_inf(z)};
      if (!(plain.slope < 0)) return fail(uphill(plain));
    }
    const DirectionStats stats = here_.cut(
        updates_.update(), updates_.next(z, here_.gradient, here_.gradient_norm, rate), 1);
    const double step = std::min(1.0, options_.max_move / stats.norm_inf);
    const Sample trial = here_.sample(updates_.update(), step, change_);
    if (trial.value == -kInfinity || overshot(trial)) {
      here_.stay(updates_.update());
      if (trial.value == -kInfinity) return fail(Status::unbounded);
      if (rate_options_.rate) return fail(Status::diverged);
      // A search finds the next rate, unless this one has just come from a search.
      if (updates_.steps() > 1) return restart(), false;
      updates_.reset();
      rate_ /= 4;
      return false;
    }
    const StepProducts moved =
        here_.advance({.change = change_, .direction = updates_.update()}, trial);
    if (!rate_options_.rate) adapt_rate(step * stats.norm_inf, stats.slope + trial.slope);
    last_step = step * rate;
    last_weight = steps_++ > 0 ? rate_options_.momentum : 0;
    return succeed(stats, step, moved);
  }

  void serialize(Archive& state, Archive& exact) override {
    Descent::serialize(state, exact);
    updates_.serialize(state);
    state.number("rate", rate_);
    exact.number("rate.growth", growth_);
    state.number("rate.steps", steps_);
    exact.number("rate.first_gradient_norm", first_gradient_norm_);
  }

 private:
  bool restart() override {
    updates_.reset();
    if (rate_options_.rate) return false;
    return !std::isnan(std::exchange(rate_, kNaN));
  }

  Workspace workspace() override { return {here_.space.allocate(), change_}; }

  Vector precondition(const Vector& v) const {
    return options_.preconditioner ? options_.preconditioner(v) : v;
  }

  // The automatic rate starts as the step that a line search takes.
  bool first_rate() {
    const Vector z = precondition(here_.gradient);
    const double unit = unit_for(here_.space.norm_inf(z));
    const DirectionStats stats =
        here_.space.combine(updates_.update(), {{{-unit, &z}}}, here_.gradient);
    if (!(stats.slope < 0)) return fail(uphill(stats));

    const Iterate::Projected line =
        here_.project(updates_.update(), stats, here_.default_step(stats));
    Ray ray(here_, updates_.update(), change_);
    const Found found = wolfe_search(ray, here_.search(line, options_.max_move), here_.noise, 0.5);
    here_.stay(updates_.update());
    updates_.reset();
    if (found.ending != Ending::found) return fail(here_.diagnose(found.ending));
    // A direction that was cut at the bounds is shorter than the gradient that the rate multiplies.
    const double step = found.sample.step * (line.stats.slope / stats.slope);
    rate_ = unit * step / (rate_options_.nesterov ? 1 + rate_options_.momentum : 1);
    if (rate_options_.adam) rate_ = step * std::sqrt(stats.square / here_.space.size()) / 4;
    rate_ *= rate_options_.slowdown(steps_);
    growth_ = 1;
    return true;
  }

  bool overshot(const Sample& trial) {
    if (!trial.finite()) return true;
    if (trial.value <= here_.start_value() + here_.noise.at(here_.value)) return false;
    // Above the start. A given rate may pass that way, but not with a gradient that has diverged.
    return !rate_options_.rate || here_.gradient_norm > kDivergence * first_gradient_norm_;
  }

  void adapt_rate(double move, double slopes) {
    // Adam's steps do not scale with the gradient, so its rate goes by whether the value fell, or
    // if that is lost in noise, by the sum of the slopes at both ends.
    if (rate_options_.adam) {
      const double rise = here_.value - here_.previous_value();
      const bool rose = (std::abs(rise) > here_.noise.at(here_.value) ? rise : slopes) > 0;
      rate_ *= rose ? 0.7 : 1.05;
      return;
    }
    // Grow slowly, and stay under half the inverse of the curvature just seen (Malitsky and
    // Mishchenko, "Adaptive gradient descent without descent", 2020).
    const double stable = move / here_.space.norm_inf(precondition(change_)) / 2;
    const double rate = std::fmin(std::sqrt(1 + growth_) * rate_, stable > 0 ? stable : kNaN);
    growth_ = rate / std::exchange(rate_, rate);
  }

  RateOptions rate_options_;
  Updates updates_;
  Vector change_;
  double rate_;
  double growth_ = 1;  // of the automatic rate, in the last step
  double first_gradient_norm_ = kNaN;
  Index steps_ = 0;
};

}  // namespace conjgrad
