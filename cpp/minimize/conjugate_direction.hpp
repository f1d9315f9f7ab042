// Steepest descent, and conjugate gradients with a named beta.
#pragma once

#include "minimize/beta.hpp"
#include "minimize/direction.hpp"

namespace conjgrad {

class ConjugateDirection final : public Direction {
 public:
  ConjugateDirection(Iterate& here, Preconditioner preconditioner, Beta formula, Restarts restarts);

  Proposal propose() override;
  Workspace workspace() const override { return work_; }
  Move plan() override;
  void update(const DirectionStats& stats, double step, const StepProducts& moved) override;
  bool restart() override;
  Workspace lend() override;
  double c2() const override { return 0.1; }
  bool conjugate() const override {
    return formula_ != Beta::steepest_descent && restarts_.period != 1;
  }
  void serialize(Archive& archive) override;

 private:
  void precondition(const Vector& z);
  bool due_for_restart(double z_norm) const;
  Proposal steepest(const Vector& z, double z_norm);
  Proposal predict(const DirectionStats& stats, double beta) const;

  Iterate& here_;
  Preconditioner preconditioner_;
  Beta formula_;
  Restarts restarts_;
  Workspace work_;

  // z stands for unit * M⁻¹g throughout, which keeps every product in range. No beta sees it.
  double unit_ = 1;
  Products products_;
  double curvature_ = kNaN;  // along the last step, per d·Md
  Index steps_ = 0;          // since the last reset
  bool lent_ = false;
};

}  // namespace conjgrad
