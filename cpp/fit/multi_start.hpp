// Gauss-Newton, from other starts too if a small fit ends degenerate or cannot be told from that.
#pragma once

#include <numeric>
#include <random>

#include "fit/fit.hpp"

namespace conjgrad {

class MultiStart final : public Stepper {
 public:
  // Other starts are spread around `origin`, and together take at most `steps`.
  MultiStart(Residuals& residuals, Budget& budget, Numbers x0, Numbers origin, Index steps,
             const FitOptions& options)
      : fit(gauss_newton(residuals, budget, x0, options)),
        residuals_(residuals),
        budget_(budget),
        origin_(origin.begin(), origin.end()),
        steps_(steps),
        options_(options) {}

  std::unique_ptr<Fit> fit;  // the best
  Index other_starts = 0;

  std::optional<Status> check() override {
    if (!searching_ && ending_) return ending_;
    ending_ = judge(*fit, fit->check());
    const bool small = origin_.size() <= kMostParameters &&
                       origin_.size() * fit->residuals().size() <= kMostEntries;
    searching_ = small && !searched_ && doubtful();
    if (searching_ && options_.accept_noise && ending_ != Status::converged &&
        is_white(fit->residuals()))
      return ending_.value_or(Status::degenerate);
    return searching_ ? std::nullopt : ending_;
  }

  // The whole search is one step.
  bool step() override {
    const bool moved = std::exchange(searching_, false) ? search() : fit->step();
    last_step = fit->last_step, last_weight = fit->last_weight;
    return moved;
  }

 private:
  static constexpr std::size_t kMostParameters = 20, kMostEntries = 1'000'000;  // of the Jacobian
  static constexpr int kStarts = 20;    // and as many again, further out, if none of those is sound
  static constexpr Index kSteps = 200;  // after which an ill-conditioned run may be running away

  // A level direction is a symmetry, unless the Jacobian has a higher rank elsewhere.
  std::optional<Status> judge(Fit& ended, std::optional<Status> status) const {
    const bool lost = status == Status::converged && ended.level && !ended.at_bound &&
                      ended.rank(false) < most_rank_;
    return lost ? Status::degenerate : status;
  }

  // Whether there are enough of them to tell, and their lag-1 autocorrelation is within three
  // standard errors of none.
  static bool is_white(Numbers r) {
    const double products = std::inner_product(r.begin() + 1, r.end(), r.begin(), 0.0);
    const double squares = std::inner_product(r.begin(), r.end(), r.begin(), 0.0);
    return r.size() >= 32 && products * std::sqrt(r.size()) < 3 * squares;
  }

  bool doubtful() {
    using enum Status;
    if (ending_ == converged) return fit->level;
    if (ending_ == degenerate || ending_ == not_finite) return true;
    const bool slow = !ending_ && budget_.iterations >= kSteps;
    return (slow || (ending_ == precision_limit && !options_.gtol)) && fit->ill_conditioned();
  }

  // Random signs, and sizes that are log-uniform over ±decades. An entry out of bounds is drawn
  // between them, or else reflected.
  std::vector<double> draw(double decades) {
    std::vector<double> x = origin_;
    for (Index j = 0; j < std::ssize(x); ++j) {
      const double uniform = 0x1p-32 * random_(), sign = random_() % 3 ? 1 : -1;
      x[j] = sign * (x[j] != 0 ? x[j] : 1) * std::pow(10, decades * (2 * uniform - 1));
      const double lower = residuals_.least(j), upper = residuals_.most(j);
      if (x[j] >= lower && x[j] <= upper) continue;
      x[j] = std::isfinite(upper - lower) ? std::lerp(lower, upper, 0x1p-32 * random_())
                                          : 2 * std::clamp(x[j], lower, upper) - x[j];
    }
    return x;
  }

  // Returns whether it has found a better fit.
  bool search() {
    using enum Status;
    searched_ = true;

    bool symmetric = ending_ == converged && fit->level && !fit->at_bound;
    bool replaced = false;
    const double exact = 1e-20 * fit->cost();
    int agreeing = 0;  // sound fits at the best cost
    steps_ -= budget_.iterations;
    for (int k = 0; k < (agreeing > 0 || symmetric ? kStarts : 2 * kStarts) && agreeing < 2; ++k) {
      std::optional<Status> limit = budget_.refusal(4 * origin_.size() + 4);
      if (!limit && steps_ <= 0) limit = max_iterations;
      if (limit && symmetric) ending_ = limit;
      if (limit) break;
      residuals_.attempt([&] {
        auto other = gauss_newton(residuals_, budget_, draw(k < kStarts ? 2.5 : 4), options_);
        most_rank_ = std::max(most_rank_, other->rank(true));
        if (symmetric && most_rank_ <= fit->rank(false)) return;
        if (std::exchange(symmetric, false)) ending_ = degenerate;
        ++other_starts;
        Index left = kSteps;
        const auto go_on = [&] {
          --budget_.iterations;  // these steps count against steps_ instead
          return --left > 0 && --steps_ > 0;
        };
        const auto status = judge(*other, run(*other, budget_, go_on));
        const bool sound = status == converged;
        const bool lower = other->cost() < (1 - 1e-6) * fit->cost();
        if (lower) agreeing = 0;
        if (sound && other->cost() <= (1 + 1e-6) * fit->cost())
          agreeing += other->cost() <= exact ? 2 : 1;
        if (!lower && !(sound && agreeing == 1)) return;
        fit = std::move(other);
        ending_ = status == stopped ? std::nullopt : status;
        replaced = true;
      });
    }
    return replaced;
  }

  Residuals& residuals_;
  Budget& budget_;
  const std::vector<double> origin_;
  Index steps_, most_rank_ = 0;
  const FitOptions options_;
  std::mt19937 random_;
  std::optional<Status> ending_;
  bool searching_ = false, searched_ = false;
};

}  // namespace conjgrad
