// A diagonal preconditioner learned from the steps, and used only while it helps.
//
// A coordinate whose share of a step's change of gradient exceeds its share of the step is stiffer
// than the diagonal says, and its entry shrinks; in the opposite case it grows. To first order that
// is the diagonal of a BFGS update. A diagonal that has learned nothing real would only spread the
// clustered eigenvalues on which CG is fast, so each new step tests it before updating it.
#pragma once

#include "driver/checkpoint.hpp"
#include "linesearch/line.hpp"

namespace conjgrad {

class LearnedScaling {
 public:
  explicit LearnedScaling(Space& space) : space_(space), diagonal_(space.allocate()) {
    space.fill(diagonal_, 1);
  }

  bool in_use() const { return in_use_; }

  // For when the curvature has changed, and most of what was learned is stale.
  void forget_unless_proven() {
    if (mean_gain_ > 0.5) return;
    space_.fill(diagonal_, 1);
    mean_gain_ = per_dd_ = per_yy_ = 0;
    in_use_ = false;
  }

  // Asks the move for the products that `record` needs.
  void watch(Move& move) const {
    move.scaling = diagonal_;
    move.scaled = in_use_;
  }

  // Takes in a step that stands for `weight` steps.
  void record(const DirectionStats& stats, const StepProducts& moved, double unit, double weight) {
    // (d·d)(y·y) / (d·y)² is 1 in a perfect metric. This is the log of its gain from the diagonal.
    const double gain = std::log(stats.square / moved.scaled_dd * moved.yy / moved.scaled_yy);
    if (!std::isfinite(gain)) return;
    mean_gain_ += 0.3 * (gain - mean_gain_);
    // A diagonal gains a little just by fitting the last few steps. That does not pay for breaking
    // a conjugacy that holds.
    in_use_ = mean_gain_ > (in_use_ ? 0 : weight > 1 ? 0.7 : 0.3);
    per_dd_ = pace() * weight / moved.scaled_dd;
    per_yy_ = pace() * weight / moved.scaled_yy;
    unit_ = unit;
  }

  // Runs the job in this metric, learning from the recorded step in the same pass.
  double apply(Rescale job) {
    job.scaling = diagonal_;
    job.scaled = in_use_;
    job.per_dd = std::exchange(per_dd_, 0);
    job.per_yy = std::exchange(per_yy_, 0) * (unit_ / job.unit);
    return space_.rescale(job);
  }

  void serialize(Archive& state, Archive& exact) {
    state.vector("scaling.diagonal", diagonal_);
    exact.number("scaling.mean_gain", mean_gain_);
    state.number("scaling.in_use", in_use_);
    exact.number("scaling.per_dd", per_dd_);
    exact.number("scaling.per_yy", per_yy_);
    exact.number("scaling.unit", unit_);
  }

 private:
  // In BFGS updates a step. One of them moves a typical entry by 1/W, so a fixed pace would teach a
  // large diagonal only its few extreme entries. A pace in proportion to W learns noise.
  double pace() const { return std::max(2.0, 0.1 * std::sqrt(space_.size())); }

  Space& space_;
  Vector diagonal_;
  double mean_gain_ = 0;
  bool in_use_ = false;
  // Of the recorded step, until the diagonal has learned from it.
  double per_dd_ = 0;
  double per_yy_ = 0;
  double unit_ = 1;
};

}  // namespace conjgrad
