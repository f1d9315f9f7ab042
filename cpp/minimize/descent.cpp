#include "minimize/descent.hpp"

#include <utility>

#include "verify/valley.hpp"

namespace conjgrad {
namespace {

// Troubles that a real gradient or another direction may cure.
bool curable(Status failure) {
  return failure == Status::precision_limit || failure == Status::gradient_mismatch ||
         failure == Status::not_finite;
}

}  // namespace

std::optional<Status> Descent::check() {
  const std::optional<Status> failure = std::exchange(pending_failure_, std::nullopt);
  if (failure && !curable(*failure)) return failure;
  if (!failure && !stopping_.promising() && !(forward_difference() && stopping_.close()))
    return std::nullopt;

  // Neither success nor a diagnosis may rest on an interpolated or a rough gradient.
  const bool inexact = !here_.evaluated || forward_difference();
  if (inexact) {
    if (forward_difference()) recovery_ = Recovery::none;
    if (const auto limit = make_exact()) return limit;
  }
  if (stopping_.gtol && stopping_.promising()) return here_.verdict_within(*stopping_.gtol);
  if (!failure) return stopping_.promising() ? examine(failure) : std::nullopt;

  if (recovery_ == Recovery::none) {
    recovery_ = Recovery::restart;
    if (restart() || inexact) return std::nullopt;
  }
  return examine(failure);
}

std::optional<Status> Descent::make_exact() {
  // Central differences cost twice as much, and there must be room to retreat.
  if (const auto limit = here_.refusal(forward_difference() ? 3 : 1)) return limit;
  here_.objective.refine();
  here_.evaluate();
  return std::nullopt;
}

std::optional<Status> Descent::examine(std::optional<Status> failure) {
  // Differences do disagree with the values, once they are all error.
  if (failure == Status::gradient_mismatch &&
      here_.objective.gradient_source() != Gradient::given) {
    failure = Status::precision_limit;
  }
  if (const auto limit = here_.refusal(kProbeEvaluations + (here_.box ? 1 : 0))) return limit;
  const bool trustworthy = stopping_.trustworthy();
  const Negligible negligible = stopping_.tolerance(failure.has_value());
  const Workspace work = workspace();
  const Probe found = probe(here_, work, negligible, options_.max_move);
  stopping_.defer();

  if (found.finding == Probe::Finding::mismatch) return Status::gradient_mismatch;
  if (!may_succeed(found.finding, failure)) return escape(found, failure);
  if (!trustworthy) return Status::precision_limit;
  if (!failure && stopping_.confirmed()) return Status::converged;
  if (failure && (failure == Status::gradient_mismatch || !stopping_.plausible())) {
    return escape(found, failure);
  }

  // Rounding has ended this run before its steps could show every curvature.
  if (const auto limit = here_.refusal(valley_evaluations(here_.space.size()))) return limit;
  const bool lower = lower_along_valley(here_, work, negligible.absolute, options_.max_move);
  return lower ? escape({Probe::Finding::saddle}, failure) : Status::converged;
}

// Whether the probe has passed the default test.
bool Descent::may_succeed(Probe::Finding finding, std::optional<Status> failure) const {
  if (stopping_.gtol) return false;
  // What is merely flat may be a plateau, unless the steps agree or can go no further.
  return finding == Probe::Finding::minimum ||
         (finding == Probe::Finding::flat && (failure || stopping_.confirmed()));
}

// Goes the way that the probe has shown. A run in trouble gets one such try.
std::optional<Status> Descent::escape(const Probe& found, std::optional<Status> failure) {
  if (failure && std::exchange(recovery_, Recovery::escape) == Recovery::escape) return failure;
  if (found.finding == Probe::Finding::saddle) {
    here_.retreat();
    restart();
    return std::nullopt;
  }
  return found.stats.slope < 0 && follow(found.stats) ? std::nullopt : failure;
}

bool Descent::succeed(const DirectionStats& stats, double step, const StepProducts& moved,
                      double gain_left) {
  const Sample before{0, here_.previous_value(), stats.slope}, after{step, here_.value, moved.dg};
  const double allowed = 0.01 * std::abs(step * stats.slope) + here_.noise.at(here_.value);
  const bool parabola = !here_.evaluated || std::abs(trapezoid_error(before, after)) <= allowed;
  stopping_.record({moved.dy / step / stats.square, step * stats.norm_inf, parabola, gain_left});
  if (stopping_.progressed()) recovery_ = Recovery::none;
  if (stopping_.stalled()) pending_failure_ = Status::precision_limit;
  if (here_.x_norm > here_.horizon() && !pending_failure_) {
    pending_failure_ = here_.far_above_start() ? Status::diverged : Status::unbounded;
  }
  return true;
}

bool Descent::fail(Status failure) {
  pending_failure_ = failure;
  return false;
}

Status Descent::uphill(const DirectionStats& stats) const {
  return options_.preconditioner && !(stats.slope == 0 && stats.norm_inf > 0)
             ? Status::indefinite_preconditioner
             : Status::precision_limit;
}

Status Descent::finish(Status status) {
  here_.settle();
  if (stopping_.gtol && stopping_.promising() && !forward_difference() &&
      status != Status::stopped) {
    return here_.verdict_within(*stopping_.gtol);
  }
  const bool long_run = status == Status::max_iterations && here_.budget.iterations >= 100;
  if (long_run && here_.far_above_start()) status = Status::diverged;
  if (status != Status::converged && here_.worse_than_best() &&
      here_.budget.values_left() >= here_.objective.cost()) {
    here_.retreat();
  }
  return status;
}

void Descent::serialize(Archive& archive) {
  here_.serialize(archive);
  stopping_.serialize(archive);
  archive.number("remedy", recovery_);
  Status failure = pending_failure_.value_or(Status::converged);
  archive.number("trouble", failure);
  pending_failure_ = failure == Status::converged ? std::nullopt : std::optional(failure);
}

}  // namespace conjgrad
