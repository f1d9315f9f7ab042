// The automatic rate of a descent on batches.
#pragma once

#include "matrix/operator.hpp"
#include "problem/iterate.hpp"
#include "stochastic/updates.hpp"

namespace conjgrad {

class BatchRate {
 public:
  static constexpr int kMostEvaluations = 4;  // in one step

  BatchRate(Iterate& here, Vector start, const RateOptions& options, VectorFunction preconditioner)
      : here_(here),
        start_(std::move(start)),
        spare_(here.space.allocate()),
        options_(options),
        preconditioner_(std::move(preconditioner)) {}

  // Called once a step, when `here` holds the batch's gradient and z its preconditioned form.
  double next(const Vector& z, double factor) {
    double most = kInfinity;
    if (steps_ < 64 || steps_ % 16 == 0 || here_.gradient_norm > 2 * steepest_) {
      steepest_ = std::max(0.9 * steepest_, here_.gradient_norm);
      if (options_.adam) {
        adapt_to_distance();
      } else {
        most = 1 / adapt_to_curvature(z);  // an unusually stiff batch must not move x far
      }
    }
    // The noise in x is proportional to the rate, so that falls to 0 over the run.
    const double planned = std::max(options_.horizon, here_.budget.limits().iterations);
    const double rate =
        std::min(rate_ * factor * (options_.decay > 0 ? 1 : 1 - steps_ / planned), most);
    rate_squares_ += rate * rate;
    ++steps_;
    return rate;
  }

  void serialize(Archive& archive) {
    archive.number("rate", rate_);
    archive.number("rate.steps", steps_);
    archive.number("rate.steepest", steepest_);
    archive.number("rate.curvature_sum", curvature_sum_);
    archive.number("rate.typical_curvature", typical_curvature_);
    archive.number("rate.furthest", furthest_);
    archive.number("rate.squares", rate_squares_);
  }

 private:
  // On a linear fit whose batches have curvatures L, stochastic descent is stable in the mean
  // square for rates below 2 E[L] / E[L²]. Returns this batch's L.
  double adapt_to_curvature(const Vector& z) {
    const double d_norm = here_.space.norm_inf(z);
    if (!(d_norm > 0)) return 0;
    const bool first = rate_ == 0;
    double step = first ? here_.default_step({.norm_inf = d_norm}) : rate_ / 2;
    double curvature = curvature_along(z, step);
    // Over a part of the step that it leads to: over all of it, the gradient may have saturated.
    for (int trial = 1; trial < kMostEvaluations; ++trial) {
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
    const double stable = std::min(0.5, 1 - options_.momentum) / typical_curvature_;
    rate_ = std::min(stable, first ? 4 * step : 2 * rate_);
    return curvature;
  }

  // From the same batch's gradient a step away. Infinite if that is not finite.
  double curvature_along(const Vector& z, double step) {
    Space& space = here_.space;
    const Point ahead{here_.x, -step, z, here_.box};
    const Vector moved = here_.objective.evaluate(ahead, spare_).gradient;
    if (!moved) return kInfinity;
    const double unit = unit_for(space.norm_inf(z));
    const Term change[] = {{unit, &moved}, {-unit, &here_.whole_gradient}};
    space.combine(spare_, change, z);
    if (preconditioner_) space.copy(spare_, preconditioner_(spare_));
    const double response = space.dot(spare_, spare_);
    if (response == 0) return 0;
    ahead.write(space, spare_);
    const Term move[] = {{unit / step, &spare_}, {-unit / step, &here_.x}};
    const double curvature = std::sqrt(response / space.combine(spare_, move, z).square) / step;
    return std::isnan(curvature) ? kInfinity : curvature;
  }

  // Adam moves each entry by about the rate. The distance travelled so far is the best guess at the
  // distance to go (Ivgi, Hinder and Carmon, "DoG is SGD's best friend", ICML 2023).
  void adapt_to_distance() {
    const auto mean_square = [&](std::initializer_list<Term> terms) {
      return here_.space.combine(spare_, terms, here_.gradient).square / here_.space.size();
    };
    if (steps_ == 0 || furthest_ == 0) {
      // A first guess, from the size of x or from how far gradient descent would go.
      const Vector& gradient = here_.whole_gradient;
      adapt_to_curvature(gradient);
      furthest_ = std::sqrt(
          std::max(mean_square({{0.02, &here_.x}}), mean_square({{2 * rate_, &gradient}})));
    } else {
      // Noise alone would carry x by √(Σ rate²), which must not raise the rate.
      furthest_ = std::fmax(furthest_,
                            std::sqrt(mean_square({{1, &here_.x}, {-1, &start_}}) - rate_squares_));
    }
    rate_ = 1.5 * furthest_ / std::sqrt(steps_ + 1.0);
  }

  Iterate& here_;
  Vector start_, spare_;
  RateOptions options_;
  VectorFunction preconditioner_;
  Index steps_ = 0;
  double rate_ = 0;      // before it is annealed
  double steepest_ = 0;  // of the recent gradients
  double curvature_sum_ = 0;
  double typical_curvature_ = 0;
  double furthest_ = 0;
  double rate_squares_ = 0;  // the sum of the squared rates
};

}  // namespace conjgrad
