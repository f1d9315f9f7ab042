#include "precond/automatic.hpp"

#include "matrix/real_form.hpp"

namespace conjgrad {

double step_cost(const Matrix& A, Index columns) {
  const auto bytes = [](const auto& view) { return 11.0 * sizeof(*view.values) * view.rows; };
  const double vectors = std::visit(bytes, A.view), product = A.product_cost();
  const double shared = std::max(1.0, std::min(columns, A.width()) / 3.0);
  return 1000 + product / 100 / shared + vectors / (vectors + product < kCacheBytes ? 250 : 100);
}

AutomaticPreconditioner::AutomaticPreconditioner(const std::vector<Make>& candidates, bool choose)
    : may_choose_(choose) {
  for (const Make& make : candidates) candidates_.push_back({make, make()});
  chosen_ = &candidates_.front();
  name = chosen_->M->name;
}

void AutomaticPreconditioner::update(bool same_pattern) {
  ++age_;
  if (impatience_ > 0) --impatience_, ready_ = false;
  stale_ = ready_;
  for (Candidate& candidate : candidates_) {
    if (same_pattern) continue;
    candidate.analyzed = candidate.rejected = false;
    if (&candidate != chosen_) candidate.discard();
  }
}

// Returns false, and rejects it, if it does not suit the matrix or the memory.
bool AutomaticPreconditioner::set_up(Candidate& candidate, const Matrix& A,
                                     const Executor& executor) {
  // One that did not outlast two updates is not worth keeping for the next few.
  if (stale_ && age_ <= 2) impatience_ = 12;
  if (&candidate == chosen_) ready_ = false, ++changes;
  bool sound = false;
  try {
    if (!candidate.analyzed) candidate.M->analyze(A, executor, kInfinity);
    candidate.analyzed = true;
    candidate.M->factor(A, executor);
    sound = true;
  } catch (const Breakdown&) {
  } catch (const std::bad_alloc&) {
    if (!may_choose_) throw;
  }
  if (!sound) {
    candidate.rejected = true;
    candidate.discard();
    return false;
  }
  if (&candidate != chosen_) chosen_->discard(), ++changes;
  chosen_ = &candidate;
  name = candidate.M->name;
  ready_ = true, stale_ = false;
  last_steps_ = fresh_steps_ = wasted_steps_ = age_ = 0;
  return true;
}

Preconditioner& AutomaticPreconditioner::prepare(const LinearOperator& given,
                                                 const Executor& executor) {
  require(given.entries(), "this preconditioner needs the entries of A");
  const Matrix& A = *given.entries();
  if (!ready_ || worth_refreshing(A, 0)) {
    const auto usable = [&](Candidate& next) {
      return !next.rejected && set_up(next, A, executor);
    };
    if (!usable(*chosen_) && !std::ranges::any_of(candidates_, usable)) throw std::bad_alloc();
  }
  chosen_->M->threads = executor.threads;
  return *chosen_->M;
}

// Once the steps that it has wasted have cost as much as a new one would.
bool AutomaticPreconditioner::worth_refreshing(const Matrix& A, double extra_steps) const {
  if (!stale_) return false;
  const Cost cost = chosen_->M->cost(A, {jacobi_steps_, 1});
  return (wasted_steps_ + extra_steps) * (step_cost(A, 1) + cost.apply) >= cost.factor;
}

bool AutomaticPreconditioner::adapt(const LinearOperator& given, Forecast forecast,
                                    const Executor& executor) {
  const Matrix& A = *given.entries();
  if (forecast.left == 0) {
    ++solves_;
    last_steps_ = forecast.steps;
    if (!stale_) fresh_steps_ = last_steps_;
    wasted_steps_ += std::max(last_steps_ - fresh_steps_, 0.0);
    return false;
  }
  const Index before = changes;
  if (forecast.left == kInfinity) {
    if (chosen_->M->diagonal()) return false;
    chosen_->rejected = !stale_;
    ready_ = false;
    prepare(A, executor);
  } else if (stale_) {
    ready_ &= !worth_refreshing(A, forecast.steps - fresh_steps_ + forecast.left / 2);
    prepare(A, executor);
  } else if (may_choose_) {
    choose(A, forecast, executor);
  }
  return changes != before;
}

bool AutomaticPreconditioner::choose(const Matrix& A, Forecast forecast, const Executor& executor) {
  const double steps = std::max(forecast.steps + forecast.left, last_steps_);
  // Any other preconditioner has taken several times fewer steps than Jacobi would.
  jacobi_steps_ = chosen_->M->diagonal() ? steps : std::max(jacobi_steps_, 10 * steps);
  const Workload work{jacobi_steps_, forecast.columns};
  // Earlier solves are the best guess at those to come.
  const double later = forecast.columns - 1 + solves_, step = step_cost(A, forecast.columns);
  const double staying = (forecast.left + later * steps) * (step + chosen_->M->cost(A, work).apply);

  for (;;) {
    Candidate* best = nullptr;
    double least = staying, second = staying;
    for (Candidate& candidate : candidates_) {
      if (&candidate == chosen_ || candidate.rejected) continue;
      const Cost cost = candidate.M->cost(A, work);
      const double total = (candidate.analyzed ? 0 : cost.analyze) +
                           std::max(cost.factor, candidate.least_cost) +
                           (1 + later) * cost.steps * (step + cost.apply);
      if (!(total < second) || !fits_in_memory(cost.bytes)) continue;
      second = std::max(least, total);
      if (total < least) least = total, best = &candidate;
    }
    if (!best) return false;
    if (best->analyzed) {
      Candidate* const old = chosen_;
      if (!set_up(*best, A, executor)) continue;
      old->rejected = old != &candidates_.front();
      return true;
    }
    try {
      best->analyzed = best->M->analyze(A, executor, kBeyondRivals * second);
      best->least_cost = best->analyzed ? 0 : kBeyondRivals * second;
    } catch (const std::bad_alloc&) {
      best->rejected = true;
    }
  }
}

}  // namespace conjgrad
