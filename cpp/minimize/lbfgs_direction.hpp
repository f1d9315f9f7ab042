// Directions that remember the last few steps: L-BFGS, and with a short memory the default CG.
//
// The direction is -Hg, where H is a starting matrix with one BFGS update for each remembered step.
// After exact line minima on a quadratic that is CG's direction, whatever the memory (Nazareth,
// SIAM J. Numer. Anal. 16, 1979). Elsewhere the memory keeps it conjugate to the last few steps,
// which a beta cannot do when the searches are rough or the starting matrix changes. So the
// starting matrix is free to be a diagonal learned along the way.
//
// The two loops of the usual recursion run on inner products, so the vectors are read in two passes
// however many there are. While CG's conjugacy holds by itself, most steps read none of the memory.
#pragma once

#include <vector>

#include "minimize/direction.hpp"
#include "minimize/learned_scaling.hpp"

namespace conjgrad {

class LbfgsDirection final : public Direction {
 public:
  // A preconditioner takes the place of the learned scaling.
  LbfgsDirection(Iterate& here, Preconditioner preconditioner, int memory, Restarts restarts);

  Proposal propose() override;
  Workspace workspace() const override { return {directions_[pairs_], changes_[pairs_]}; }
  Move plan() override;
  void update(const DirectionStats& stats, double step, const StepProducts& moved) override;
  bool restart() override;
  Workspace lend() override;
  double c2() const override { return pairs_ > 0 ? 0.9 : 0.5; }
  double gain_left() const override { return scaling_ ? scaling_->gain_left() : kInfinity; }
  bool conjugate() const override { return restarts_.period != 1; }
  void serialize(Archive& archive) override;

 private:
  // What the last step showed: whether it ended at a line minimum with the gradient orthogonal to
  // the one before, or far from orthogonal.
  enum class Conjugacy { unknown, holds, lost };

  Proposal steepest();
  Proposal restarted();
  Proposal two_term();
  Proposal corrected();
  Proposal form(double beta);
  Vector apply_scaling();
  Vector apply_preconditioner();
  Vector apply_starting_matrix() { return scaling_ ? apply_scaling() : apply_preconditioner(); }
  Conjugacy judge(const DirectionStats& stats, const StepProducts& moved) const;
  void make_room();
  // directions[i]·changes[j], for i <= j.
  double& product(int i, int j) { return products_[i * memory_ + j]; }
  double newest_sy() { return steps_[pairs_ - 1] * product(pairs_ - 1, pairs_ - 1); }

  Iterate& here_;
  Preconditioner preconditioner_;
  int memory_;
  Restarts restarts_;

  // Oldest first. Pair j is the step steps_[j] * directions_[j], and the change of gradient that it
  // caused. The slot after the last pair holds the step being taken.
  std::vector<Vector> directions_, changes_;
  std::vector<double> steps_, products_;
  std::vector<double> dot_gradient_;  // directions[j]·g
  int pairs_ = 0;
  Index taken_ = 0;  // steps since the last restart

  // The starting matrix is scale * unit * (the identity, the learned diagonal, or M⁻¹).
  std::optional<LearnedScaling> scaling_;
  double unit_ = 1;
  double scale_ = kNaN;
  double stretch_ = 1;  // the likely line minimum, where lines are being minimised

  Conjugacy conjugacy_ = Conjugacy::unknown;
  double gy_ = 0;    // of the newest step
  int skipped_ = 0;  // steps in a row that have not read the memory, the present one included

  Vector residual_;  // the preconditioner's argument
  std::vector<double> weights_, dot_changes_;
  std::vector<Term> terms_;
};

}  // namespace conjgrad
