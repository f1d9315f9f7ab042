#include "minimize/lbfgs_direction.hpp"

#include <utility>

namespace conjgrad {
namespace {

// Of this many steps with conjugacy, one still reads the memory and teaches the scaling.
constexpr int kThoroughEvery = 4;

}  // namespace

LbfgsDirection::LbfgsDirection(Iterate& here, Preconditioner preconditioner, int memory,
                               Restarts restarts)
    : here_(here),
      preconditioner_(std::move(preconditioner)),
      memory_(memory),
      restarts_(restarts),
      directions_(here.space.allocate_together(memory)),
      changes_(here.space.allocate_together(memory)),
      steps_(memory),
      products_(memory * memory),
      dot_gradient_(memory),
      weights_(memory),
      dot_changes_(memory) {
  terms_.reserve(memory + 1);
  if (preconditioner_) {
    residual_ = here.space.allocate();
  } else {
    scaling_.emplace(here.space);
  }
}

Proposal LbfgsDirection::propose() {
  if (pairs_ > 0) {
    const bool lost = restarts_.automatic && conjugacy_ == Conjugacy::lost;
    const bool due = restarts_.period > 0 && taken_ >= restarts_.period;
    const bool holds = conjugacy_ == Conjugacy::holds && skipped_ > 0;
    const Proposal proposal = lost || due ? restarted() : holds ? two_term() : corrected();
    if (proposal.stats.slope < 0 && std::isfinite(proposal.stats.square)) return proposal;
  }
  return steepest();
}

// With nothing that was learned but the length of a step.
Proposal LbfgsDirection::steepest() {
  restart();
  const Vector z = preconditioner_ ? preconditioner_(here_.gradient) : here_.gradient;
  const double old_unit = unit_;
  unit_ = unit_for(preconditioner_ ? here_.space.norm_inf(z) : here_.gradient_norm);
  scale_ *= old_unit / unit_;
  const Term term{-unit_, &z};
  return {here_.space.combine(directions_[0], {&term, 1}, here_.gradient), scale_, 0, unit_};
}

// With the starting matrix alone.
Proposal LbfgsDirection::restarted() {
  std::ranges::fill(weights_, 0);
  if (scaling_ && conjugacy_ == Conjugacy::lost) scaling_->forget_unless_proven();
  const Vector start = apply_starting_matrix();
  restart();
  stretch_ = 1;
  terms_.assign(1, {-scale_, &start});
  return form(0);
}

// What `corrected` comes to when the gradient is orthogonal to every direction so far.
Proposal LbfgsDirection::two_term() {
  const int newest = pairs_ - 1;
  const double beta = scale_ * gy_ / product(newest, newest);
  terms_.assign({{-scale_ * unit_, &here_.gradient}, {beta, &directions_[newest]}});
  return form(beta);
}

Proposal LbfgsDirection::corrected() {
  for (int j = 0; skipped_ > 0 && j < pairs_ - 1; ++j) {
    product(j, pairs_ - 1) = dot_gradient_[j] = here_.space.dot(directions_[j], here_.gradient);
  }
  // Newest to oldest: weights that make g - sum of weights * changes orthogonal to each direction.
  for (int i = pairs_ - 1; i >= 0; --i) {
    double rest = dot_gradient_[i];
    for (int j = i + 1; j < pairs_; ++j) rest -= product(i, j) * weights_[j];
    weights_[i] = rest / product(i, i);
  }
  const Vector start = apply_starting_matrix();

  // Oldest to newest: add back multiples of the directions, to meet each secant condition.
  terms_.assign(1, {-scale_, &start});
  for (int j = 0; j < pairs_; ++j) {
    double along = -scale_ * dot_changes_[j];
    for (int i = 0; i < j; ++i) along += terms_[i + 1].weight * product(i, j);
    terms_.push_back({-weights_[j] * steps_[j] - along / product(j, j), &directions_[j]});
  }
  return form(terms_.back().weight);
}

// Sums the terms into the next slot.
Proposal LbfgsDirection::form(double beta) {
  const DirectionStats stats =
      here_.space.combine(directions_[pairs_ % memory_], terms_, here_.gradient);
  make_room();
  return {stats, stretch_, beta};
}

// This and the next apply the starting matrix, but for `scale`, to g - sum of weights * changes.
// They update `scale` to fit the newest step, and fill dot_changes.
Vector LbfgsDirection::apply_scaling() {
  // The next change's slot is free, or holds the oldest, which is read here for the last time.
  const Vector& out = changes_[pairs_ % memory_];
  unit_ = unit_for(here_.gradient_norm);
  scale_ = newest_sy() / scaling_->apply({.out = out,
                                          .gradient = here_.gradient,
                                          .direction = directions_[pairs_ - 1],
                                          .changes = std::span(changes_).first(pairs_),
                                          .weights = weights_,
                                          .unit = unit_,
                                          .dot_changes = dot_changes_});
  return out;
}

Vector LbfgsDirection::apply_preconditioner() {
  Space& space = here_.space;
  // After a line minimum the scale cannot turn the direction, so it is not worth a call to M⁻¹.
  if (here_.evaluated || taken_ == 1) {
    const Vector& y = changes_[pairs_ - 1];
    unit_ = unit_for(here_.gradient_norm);
    const Term term{unit_, &y};
    space.combine(residual_, {&term, 1}, y);
    scale_ = newest_sy() / space.dot(preconditioner_(residual_), y);
  }
  terms_.assign(1, {unit_, &here_.gradient});
  for (int j = 0; j < pairs_; ++j) terms_.push_back({-unit_ * weights_[j], &changes_[j]});
  space.combine(residual_, terms_, here_.gradient);
  const Vector start = preconditioner_(residual_);
  for (int j = 0; j < pairs_; ++j) dot_changes_[j] = space.dot(start, changes_[j]);
  return start;
}

// Forgets the oldest pair if the memory is full; its vectors become the slot of the next step.
void LbfgsDirection::make_room() {
  if (pairs_ < memory_) return;
  --pairs_;
  std::ranges::rotate(directions_, directions_.begin() + 1);
  std::ranges::rotate(changes_, changes_.begin() + 1);
  std::shift_left(steps_.begin(), steps_.end(), 1);
  std::shift_left(dot_gradient_.begin(), dot_gradient_.end(), 1);
  for (int i = 0; i < pairs_; ++i) {
    for (int j = i; j < pairs_; ++j) product(i, j) = product(i + 1, j + 1);
  }
}

Move LbfgsDirection::plan() {
  skipped_ = conjugacy_ == Conjugacy::holds && skipped_ + 1 < kThoroughEvery ? skipped_ + 1 : 0;
  Move move{.change = changes_[pairs_], .direction = directions_[pairs_], .unit = unit_};
  if (skipped_ > 0) {
    std::ranges::fill(dot_gradient_, 0);
    std::ranges::fill(dot_changes_, 0);
  } else {
    move.past = {std::span(directions_).first(pairs_), dot_gradient_, dot_changes_};
    if (scaling_) scaling_->watch(move);
  }
  return move;
}

void LbfgsDirection::update(const DirectionStats& stats, double step, const StepProducts& moved) {
  const bool minimised = pairs_ > 0 && !here_.evaluated;
  stretch_ = minimised ? std::sqrt(step * std::sqrt(stretch_)) : 1;
  ++taken_;
  if (!(moved.dy > 0)) {
    conjugacy_ = Conjugacy::unknown;
    return;  // such a pair would make H indefinite
  }
  for (int i = 0; i < pairs_; ++i) product(i, pairs_) = dot_changes_[i];
  product(pairs_, pairs_) = moved.dy;
  dot_gradient_[pairs_] = moved.dg;
  steps_[pairs_++] = step;
  if (skipped_ > 0) {
    gy_ = moved.gy;
    scale_ = newest_sy() / moved.yy;
  } else if (scaling_) {
    const bool after_skips = conjugacy_ == Conjugacy::holds;
    scaling_->record(stats, step, moved, unit_, after_skips ? kThoroughEvery : 1);
  }
  conjugacy_ = judge(stats, moved);
}

LbfgsDirection::Conjugacy LbfgsDirection::judge(const DirectionStats& stats,
                                                const StepProducts& moved) const {
  // Where the memory spans much of the space, it is worth more than CG's recurrence.
  if (!scaling_ || here_.space.size() <= 10 * memory_ || taken_ < 3) return Conjugacy::unknown;
  const double slope_left = std::abs(moved.dg / stats.slope);
  const double overlap = gradient_overlap(moved.gg, moved.gy);
  // Restarts in quick succession cost more than they mend.
  if (slope_left < 0.1 && overlap > kLostConjugacy && taken_ >= 12) return Conjugacy::lost;
  const bool holds = slope_left < 0.003 && overlap < 0.003 && !scaling_->in_use();
  return holds ? Conjugacy::holds : Conjugacy::unknown;
}

bool LbfgsDirection::restart() {
  taken_ = skipped_ = 0;
  conjugacy_ = Conjugacy::unknown;
  return std::exchange(pairs_, 0) > 0;
}

Workspace LbfgsDirection::lend() {
  make_room();
  conjugacy_ = Conjugacy::unknown;
  return workspace();
}

void LbfgsDirection::serialize(Archive& archive) {
  archive.number("direction.pairs", pairs_);
  archive.number("direction.taken", taken_);
  archive.number("direction.unit", unit_);
  archive.number("direction.scale", scale_);
  archive.number("direction.conjugacy", conjugacy_);
  archive.number("direction.gy", gy_);
  archive.number("direction.skipped", skipped_);
  archive.number("direction.stretch", stretch_);
  archive.numbers("direction.steps", steps_);
  archive.numbers("direction.products", products_);
  archive.numbers("direction.dot_gradient", dot_gradient_);
  if (scaling_) scaling_->serialize(archive);
  for (int j = 0; j < pairs_; ++j) {
    archive.vector("direction.d" + std::to_string(j), directions_.at(j));
    archive.vector("direction.y" + std::to_string(j), changes_.at(j));
  }
}

}  // namespace conjgrad
