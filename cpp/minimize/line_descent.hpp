// Descent by line searches: steepest descent, conjugate gradients and L-BFGS.
#pragma once

#include "linesearch/one_evaluation.hpp"
#include "linesearch/searches.hpp"
#include "minimize/descent.hpp"
#include "minimize/direction.hpp"

namespace conjgrad {

enum class LineSearch { automatic, wolfe, exact };

class LineDescent final : public Descent {
 public:
  LineDescent(Iterate& here, DescentOptions options, std::unique_ptr<Direction> direction,
              LineSearch line_search)
      : Descent(here, std::move(options), direction->conjugate()),
        direction_(std::move(direction)),
        line_search_(line_search) {}

  bool descend() override {
    const Proposal proposal = pending_ ? *std::exchange(pending_, {}) : direction_->propose();
    if (!(proposal.stats.slope < 0)) return fail(uphill(proposal.stats));
    const Vector direction = direction_->workspace().direction;
    const double likeliest = first_step(proposal),
                 cap = options_.max_move / proposal.stats.norm_inf;
    Iterate::Projected line =
        here_.project(direction, proposal.stats, std::min(step_scale_ * likeliest, cap));
    line.step = std::clamp(likeliest, line.step, line.max_feasible_step);
    if (!(line.stats.slope < 0)) return fail(Status::precision_limit);

    Found found{Ending::unaffordable};
    const auto stay = [&] {
      here_.stay(direction);
      if (found.ending == Ending::unaffordable) pending_ = proposal;
    };
    try {
      found = search_along(line);
    } catch (...) {
      stay();
      throw;
    }
    if (found.ending != Ending::found) return stay(), fail(here_.diagnose(found.ending));

    const double step = found.ratio * found.sample.step;
    const StepProducts moved = here_.advance(direction_->plan(), found.sample, found.ratio);
    shortcut_.record(found.ratio);
    direction_->update(line.stats, step, moved);
    if (here_.box) adapt_step_scale(line, found.sample);
    last_step = step * proposal.unit;
    last_weight = proposal.beta;
    return succeed(line.stats, step, moved);
  }

  void serialize(Archive& state, Archive& exact) override {
    Descent::serialize(state, exact);
    direction_->serialize(state, exact);
    exact.number("shortcut.inherited", shortcut_.inherited);
    exact.number("step_scale", step_scale_);
  }

  void serialize_position(Archive& /*state*/, Archive& exact) override {
    bool pending = pending_.has_value();
    exact.number("proposal", pending);
    if (!pending) return;
    auto& [stats, step, beta, unit] = pending_ ? *pending_ : pending_.emplace();
    exact.number("proposal.slope", stats.slope);
    exact.number("proposal.square", stats.square);
    exact.number("proposal.norm_inf", stats.norm_inf);
    exact.number("proposal.step", step);
    exact.number("proposal.beta", beta);
    exact.number("proposal.unit", unit);
    exact.vector("proposal.d", direction_->workspace().direction);
  }

 private:
  bool restart() override { return pending_.reset(), direction_->restart(); }
  void refresh() override { pending_.reset(), direction_->refresh(); }
  Workspace workspace() override { return pending_.reset(), direction_->lend(); }
  VectorFunction inverse_hessian() override { return direction_->inverse_hessian(); }

  double first_step(const Proposal& proposal) const {
    const bool informed =
        proposal.step > 0 && proposal.step * proposal.stats.norm_inf < here_.horizon();
    const bool cautious = line_search_ == LineSearch::exact;
    return informed ? proposal.step : here_.default_step(proposal.stats, cautious);
  }

  Found search_along(const Iterate::Projected& line) {
    const auto [direction, spare] = direction_->workspace();
    Ray ray(here_, direction, spare);
    Search search = here_.search(line, options_.max_move);
    search.cautious = line_search_ == LineSearch::exact;

    if (line_search_ != LineSearch::exact) {
      const double c2 = line.cut ? 0.9 : direction_->c2();
      return wolfe_search(ray, search, here_.noise, c2,
                          may_interpolate(line) ? &shortcut_ : nullptr);
    }
    if (here_.objective.exact()) {
      return exact_search(ray, search, here_.noise);
    }
    const Found found = value_search(ray, search, here_.noise);
    if (found.ending != Ending::found) return found;
    // Where values no longer resolve the minimum, differenced slopes still may.
    if (found.sample.step == 0) return exact_search(ray, search, here_.noise);
    if (!ray.affordable()) return {Ending::unaffordable};
    const Sample sample = ray.sample(found.sample.step);
    return {sample.finite() ? Ending::found : Ending::blocked, sample};
  }

  bool may_interpolate(const Iterate::Projected& line) const {
    // Only a projected direction's end is on its bounds, which is worth more than a line minimum.
    if (line_search_ != LineSearch::automatic || line.cut) return false;
    const Budget& budget = here_.budget;
    if (options_.end_evaluated && budget.iterations + 1 == budget.limits().iterations) return false;
    // Where values are lost in rounding, so are their differences, which interpolation magnifies.
    return here_.objective.exact() ||
           -line.step * line.stats.slope >= 100 * here_.noise.at(here_.value);
  }

  // Projected at too long a step, the direction has its line minimum short of every bound. At too
  // short a step, it ends with over 90% of its slope left.
  void adapt_step_scale(const Iterate::Projected& line, const Sample& taken) {
    if (taken.step < line.max_feasible_step && line.cut) {
      step_scale_ =
          std::min(step_scale_, 1.0) * std::clamp(taken.step / line.max_feasible_step, 1e-3, 0.25);
    } else if (taken.step >= line.max_feasible_step && taken.slope < 0.9 * line.stats.slope) {
      step_scale_ = std::min(4 * step_scale_ * std::max(taken.step / line.step, 1.0), 1e8);
    } else {
      step_scale_ = std::min(8 * step_scale_, 1.0);
    }
  }

  std::unique_ptr<Direction> direction_;
  LineSearch line_search_;
  OneEvaluationRule shortcut_;
  std::optional<Proposal> pending_;  // whose search was cut short
  double step_scale_ = 1;  // in a box, the projection's step over the direction's own guess
};

// Starts `here`, moves it to the nearest minimum along ±direction, and returns that step. Unless
// the objective gives its gradient, only values are used and here.gradient is left undefined.
std::pair<Status, double> line_minimize(Iterate& here, const Vector& direction);

}  // namespace conjgrad
