#include "solvers/descent.hpp"

#include <utility>

#include "solvers/valley.hpp"

namespace conjgrad {
namespace {

// Troubles that a real gradient or another direction may cure.
bool curable(Status trouble) {
  return trouble == Status::precision_limit || trouble == Status::gradient_mismatch ||
         trouble == Status::not_finite;
}

}  // namespace

std::optional<Status> Descent::check() {
  const std::optional<Status> trouble = std::exchange(trouble_, std::nullopt);
  if (trouble && !curable(*trouble)) return trouble;
  if (!trouble && !stopping_.promising() && !(rough() && stopping_.close())) return std::nullopt;

  // Neither success nor a diagnosis may rest on an interpolated or a rough gradient.
  const bool inexact = !here_.evaluated || rough();
  if (inexact) {
    if (rough()) remedy_ = Remedy::none;
    if (const auto limit = make_exact()) return limit;
  }
  if (stopping_.gtol && stopping_.promising()) return here_.verdict_within(*stopping_.gtol);
  if (!trouble) return stopping_.promising() ? examine(trouble) : std::nullopt;

  if (remedy_ == Remedy::none) {
    remedy_ = Remedy::restart;
    if (restart() || inexact) return std::nullopt;
  }
  return examine(trouble);
}

std::optional<Status> Descent::make_exact() {
  // Central differences cost twice as much, and there must be room to retreat.
  if (const auto limit = here_.refusal(rough() ? 3 : 1)) return limit;
  here_.objective.refine();
  here_.evaluate();
  return std::nullopt;
}

std::optional<Status> Descent::examine(std::optional<Status> trouble) {
  // Differences do disagree with the values, once they are all error.
  if (trouble == Status::gradient_mismatch &&
      here_.objective.gradient_source() != Gradient::given) {
    trouble = Status::precision_limit;
  }
  if (const auto limit = here_.refusal(kProbeEvaluations + (here_.box ? 1 : 0))) return limit;
  const bool trustworthy = stopping_.trustworthy();
  const Negligible negligible = stopping_.tolerance(trouble.has_value());
  const Workspace work = workspace();
  const Probe found = probe(here_, work, negligible, options_.max_move);
  stopping_.defer();

  if (found.finding == Probe::Finding::mismatch) return Status::gradient_mismatch;
  if (!may_succeed(found.finding, trouble)) return take_detour(found, trouble);
  if (!trustworthy) return Status::precision_limit;
  if (!trouble && stopping_.confirmed()) return Status::converged;
  if (trouble && (trouble == Status::gradient_mismatch || !stopping_.plausible())) {
    return take_detour(found, trouble);
  }

  // Rounding has ended this run before its steps could show every curvature.
  if (const auto limit = here_.refusal(valley_evaluations(here_.space.size()))) return limit;
  const bool lower = lower_along_valley(here_, work, negligible.absolute, options_.max_move);
  return lower ? take_detour({Probe::Finding::saddle}, trouble) : Status::converged;
}

// Whether the probe has passed the default test.
bool Descent::may_succeed(Probe::Finding finding, std::optional<Status> trouble) const {
  if (stopping_.gtol) return false;
  // What is merely flat may be a plateau, unless the steps agree or can go no further.
  return finding == Probe::Finding::minimum ||
         (finding == Probe::Finding::flat && (trouble || stopping_.confirmed()));
}

// Goes the way that the probe has shown. A run in trouble gets one such try.
std::optional<Status> Descent::take_detour(const Probe& found, std::optional<Status> trouble) {
  if (trouble && std::exchange(remedy_, Remedy::detour) == Remedy::detour) return trouble;
  if (found.finding == Probe::Finding::saddle) {
    here_.retreat();
    restart();
    return std::nullopt;
  }
  return found.heading.slope < 0 && follow(found.heading) ? std::nullopt : trouble;
}

bool Descent::succeed(const Heading& heading, double step, const Moved& moved, double gain_left) {
  const Sample before{0, here_.previous_value(), heading.slope}, after{step, here_.value, moved.dg};
  const double allowed = 0.01 * std::abs(step * heading.slope) + here_.noise.at(here_.value);
  const bool parabola = !here_.evaluated || std::abs(trapezoid_error(before, after)) <= allowed;
  stopping_.record({moved.dy / step / heading.square, step * heading.reach, parabola, gain_left});
  if (stopping_.progressed()) remedy_ = Remedy::none;
  if (stopping_.stalled()) trouble_ = Status::precision_limit;
  if (here_.x_norm > here_.horizon() && !trouble_) {
    trouble_ = here_.far_above_start() ? Status::diverged : Status::unbounded;
  }
  return true;
}

bool Descent::fail(Status trouble) {
  trouble_ = trouble;
  return false;
}

Status Descent::uphill(const Heading& heading) const {
  return options_.preconditioner && !(heading.slope == 0 && heading.reach > 0)
             ? Status::indefinite_preconditioner
             : Status::precision_limit;
}

Status Descent::finish(Status status) {
  here_.settle();
  if (stopping_.gtol && stopping_.promising() && !rough() && status != Status::stopped) {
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

void Descent::exchange(Archive& archive) {
  here_.exchange(archive);
  stopping_.exchange(archive);
  archive.number("remedy", remedy_);
  Status trouble = trouble_.value_or(Status::converged);
  archive.number("trouble", trouble);
  trouble_ = trouble == Status::converged ? std::nullopt : std::optional(trouble);
}

}  // namespace conjgrad
