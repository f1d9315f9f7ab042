// The L-BFGS direction. With a short memory it is also that of the default CG.
//
// The direction is -Hg, where H is a starting matrix with one BFGS update for each remembered step.
// After exact line minima on a quadratic that is CG's direction, whatever the memory (Nazareth,
// SIAM J. Numer. Anal. 16, 1979). Elsewhere the memory keeps it conjugate to the last few steps,
// which a beta cannot do when the searches are rough or the starting matrix changes. So the
// starting matrix is free to be a diagonal learned along the way.
//
// The two loops of the usual recursion run on inner products, so the vectors are read in two passes
// however many there are. While CG's conjugacy holds by itself, most steps read none of the memory.

#include "minimize/direction.hpp"
#include "minimize/learned_scaling.hpp"

namespace conjgrad {
namespace {

// Of this many steps with conjugacy, one still reads the memory and updates the scaling.
constexpr int kFullUpdateEvery = 4;

class LbfgsDirection final : public Direction {
 public:
  // A preconditioner takes the place of the learned scaling.
  LbfgsDirection(Iterate& here, const DirectionOptions& options, int memory)
      : here_(here),
        preconditioner_(options.preconditioner),
        calibrated_(options.calibrated),
        memory_(memory),
        restarts_(options.restarts),
        directions_(here.space.allocate_together(memory, options.narrow)),
        changes_(here.space.allocate_together(memory, options.narrow)),
        steps_(memory),
        products_(memory * memory),
        dot_gradient_(memory),
        weights_(memory),
        dot_changes_(memory) {
    terms_.reserve(memory + 1);
    if (options.narrow) whole_ = {here.space.allocate(), here.space.allocate()};
    if (preconditioner_) {
      residual_ = here.space.allocate();
    } else {
      scaling_.emplace(here.space);
    }
  }

  Proposal propose() override {
    if (pairs_ > 0) {
      const bool lost = restarts_.automatic && conjugacy_ == Conjugacy::lost;
      const bool due = restarts_.period > 0 && taken_ >= restarts_.period;
      const bool holds = conjugacy_ == Conjugacy::holds && skipped_ > 0;
      const Proposal proposal = lost || due ? restarted() : holds ? two_term() : two_loop();
      if (proposal.stats.slope < 0 && std::isfinite(proposal.stats.square)) return proposal;
    }
    return steepest();
  }

  // The next pair's slot is free, or holds the oldest, which is then read for the last time.
  Workspace workspace() const override {
    return whole_ ? *whole_ : Workspace{directions_[pairs_ % memory_], changes_[pairs_ % memory_]};
  }

  Move plan() override {
    skipped_ = conjugacy_ == Conjugacy::holds && skipped_ + 1 < kFullUpdateEvery ? skipped_ + 1 : 0;
    const auto [direction, change] = workspace();
    Move move{.change = change, .direction = direction, .unit = unit_};
    if (skipped_ > 0) {
      std::ranges::fill(dot_gradient_, 0);
      std::ranges::fill(dot_changes_, 0);
    } else {
      move.past = {std::span(directions_).first(pairs_), dot_gradient_, dot_changes_};
      if (scaling_) scaling_->watch(move);
    }
    return move;
  }

  void update(const DirectionStats& stats, double step, const StepProducts& moved) override {
    const bool minimised = pairs_ > 0 && !here_.evaluated;
    likely_step_ = minimised ? std::sqrt(step * std::sqrt(likely_step_)) : 1;
    ++taken_;
    if (!(moved.dy > 0)) {
      conjugacy_ = Conjugacy::unknown;
      return;  // such a pair would make H indefinite
    }
    if (whole_) {
      here_.space.copy(directions_[pairs_], whole_->direction);
      here_.space.copy(changes_[pairs_], whole_->spare);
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
      scaling_->record(stats, moved, unit_, after_skips ? kFullUpdateEvery : 1);
    }
    conjugacy_ = judge(stats, moved);
  }

  bool restart() override {
    taken_ = skipped_ = 0;
    conjugacy_ = Conjugacy::unknown;
    return std::exchange(pairs_, 0) > 0;
  }

  void refresh() override {
    if (conjugacy_ == Conjugacy::holds) conjugacy_ = Conjugacy::unknown;
    for (int j = 0; j < pairs_; ++j)
      dot_gradient_[j] = here_.space.dot(directions_[j], here_.gradient);
  }

  Workspace lend() override {
    drop_oldest_if_full();
    conjugacy_ = Conjugacy::unknown;
    return workspace();
  }

  double c2() const override { return pairs_ > 0 ? 0.9 : 0.5; }
  bool conjugate() const override { return restarts_.period != 1; }

  void serialize(Archive& state, Archive& exact) override {
    state.number("direction.pairs", pairs_);
    Archive::expect(pairs_ >= 0 && pairs_ <= memory_, "direction.pairs");
    state.number("direction.taken", taken_);
    state.number("direction.unit", unit_);
    state.number("direction.scale", scale_);
    exact.number("direction.conjugacy", conjugacy_);
    exact.number("direction.gy", gy_);
    exact.number("direction.skipped", skipped_);
    exact.number("direction.likely_step", likely_step_);
    state.numbers("direction.steps", steps_);
    state.numbers("direction.products", products_);
    state.numbers("direction.dot_gradient", dot_gradient_);
    if (scaling_) scaling_->serialize(state, exact);
    for (int j = 0; j < pairs_; ++j) {
      state.vector("direction.d" + std::to_string(j), directions_[j]);
      state.vector("direction.y" + std::to_string(j), changes_[j]);
    }
  }

 private:
  // What the last step showed: whether it ended at a line minimum with the gradient orthogonal to
  // the one before, or far from orthogonal.
  enum class Conjugacy { unknown, holds, lost };

  // With nothing that was learned but the length of a step.
  Proposal steepest() {
    restart();
    const Vector z = preconditioner_ ? preconditioner_(here_.gradient) : here_.gradient;
    const double old_unit = unit_;
    unit_ = unit_for(preconditioner_ ? here_.space.norm_inf(z) : here_.gradient_norm);
    scale_ = calibrated_ ? 1 / unit_ : scale_ * (old_unit / unit_);
    return {here_.space.combine(workspace().direction, {{{-unit_, &z}}}, here_.gradient), scale_, 0,
            unit_};
  }

  // With the starting matrix alone.
  Proposal restarted() {
    std::ranges::fill(weights_, 0);
    if (scaling_ && conjugacy_ == Conjugacy::lost) scaling_->forget_unless_proven();
    const Vector start = apply_starting_matrix();
    restart();
    likely_step_ = 1;
    terms_.assign(1, {-scale_, &start});
    return form(0);
  }

  // What `two_loop` comes to when the gradient is orthogonal to every direction so far.
  Proposal two_term() {
    const int newest = pairs_ - 1;
    const double beta = scale_ * gy_ / product(newest, newest);
    terms_.assign({{-scale_ * unit_, &here_.gradient}, {beta, &directions_[newest]}});
    return form(beta);
  }

  Proposal two_loop() {
    for (int j = 0; skipped_ > 0 && j < pairs_ - 1; ++j) {
      product(j, pairs_ - 1) = dot_gradient_[j] = here_.space.dot(directions_[j], here_.gradient);
    }
    // Newest to oldest: the weights that make g - Σ wⱼyⱼ orthogonal to each direction.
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
  Proposal form(double beta) {
    const DirectionStats stats = here_.space.combine(workspace().direction, terms_, here_.gradient);
    drop_oldest_if_full();
    return {stats, likely_step_, beta};
  }

  // This and the next apply the starting matrix, but for `scale`, to g - sum of weights * changes.
  // They update `scale` to fit the newest step, and fill dot_changes.
  Vector apply_scaling() {
    const Vector out = workspace().spare;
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

  Vector apply_preconditioner() {
    Space& space = here_.space;
    if (calibrated_) {
      unit_ = scale_ = 1;
    } else if (here_.evaluated || taken_ == 1) {
      // After a line minimum the scale cannot turn the direction, so it is not worth a call to M⁻¹.
      const Vector& y = changes_[pairs_ - 1];
      unit_ = unit_for(here_.gradient_norm);
      space.combine(residual_, {{{unit_, &y}}}, y);
      scale_ = newest_sy() / space.dot(preconditioner_(residual_), y);
    }
    terms_.assign(1, {unit_, &here_.gradient});
    for (int j = 0; j < pairs_; ++j) terms_.push_back({-unit_ * weights_[j], &changes_[j]});
    space.combine(residual_, terms_, here_.gradient);
    const Vector start = preconditioner_(residual_);
    for (int j = 0; j < pairs_; ++j) dot_changes_[j] = space.dot(start, changes_[j]);
    return start;
  }

  Vector apply_starting_matrix() { return scaling_ ? apply_scaling() : apply_preconditioner(); }

  Conjugacy judge(const DirectionStats& stats, const StepProducts& moved) const {
    // Where the memory spans much of the space, it is worth more than CG's recurrence.
    if (!scaling_ || here_.space.size() <= 10 * memory_ || taken_ < 3) return Conjugacy::unknown;
    const double slope_left = std::abs(moved.dg / stats.slope);
    const double overlap = gradient_overlap(moved.gg, moved.gy);
    // Restarts in quick succession cost more than they mend.
    if (slope_left < 0.1 && overlap > kLostConjugacy && taken_ >= 12) return Conjugacy::lost;
    const bool holds = slope_left < 0.003 && overlap < 0.003 && !scaling_->in_use();
    return holds ? Conjugacy::holds : Conjugacy::unknown;
  }

  // Its vectors become the slot of the next step.
  void drop_oldest_if_full() {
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

  // directions[i]·changes[j], for i <= j.
  double& product(int i, int j) { return products_[i * memory_ + j]; }
  double newest_sy() { return steps_[pairs_ - 1] * product(pairs_ - 1, pairs_ - 1); }

  Iterate& here_;
  VectorFunction preconditioner_;
  bool calibrated_;
  int memory_;
  Restarts restarts_;

  // Oldest first. Pair j is the step steps_[j] * directions_[j], and the change of gradient that it
  // caused. The slot after the last pair holds the step being taken.
  std::vector<Vector> directions_, changes_;
  std::optional<Workspace> whole_;  // takes that slot's place if the pairs are narrow
  std::vector<double> steps_, products_;
  std::vector<double> dot_gradient_;  // directions[j]·g
  int pairs_ = 0;
  Index taken_ = 0;  // steps since the last restart

  // The starting matrix is scale * unit * (the identity, the learned diagonal, or M⁻¹).
  std::optional<LearnedScaling> scaling_;
  double unit_ = 1;
  double scale_ = kNaN;
  double likely_step_ = 1;  // the likely line minimum, where lines are being minimised

  Conjugacy conjugacy_ = Conjugacy::unknown;
  double gy_ = 0;    // of the newest step
  int skipped_ = 0;  // steps in a row that have not read the memory, the present one included

  Vector residual_;  // the preconditioner's argument
  std::vector<double> weights_, dot_changes_;
  std::vector<Term> terms_;
};

}  // namespace

std::unique_ptr<Direction> lbfgs(Iterate& here, const DirectionOptions& options) {
  require(options.memory >= 1 && options.memory <= kMaxMemory, "memory is out of range");
  require(!options.narrow || !options.preconditioner, "narrow pairs take no preconditioner");
  return std::make_unique<LbfgsDirection>(here, options, options.memory);
}

}  // namespace conjgrad
