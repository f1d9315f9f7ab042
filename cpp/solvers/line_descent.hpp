// Descent by line searches: steepest descent, conjugate gradients and L-BFGS.
#pragma once

#include <memory>

#include "linesearch/one_evaluation.hpp"
#include "solvers/descent.hpp"
#include "solvers/direction.hpp"

namespace conjgrad {

enum class LineSearch { automatic, wolfe, exact };

class LineDescent final : public Descent {
 public:
  LineDescent(Iterate& here, DescentOptions options, std::unique_ptr<Direction> direction,
              LineSearch line_search);

  bool step() override;
  void exchange(Archive& archive) override;

 private:
  bool restart() override { return direction_->restart(); }
  Workspace workspace() override { return direction_->lend(); }
  bool follow(const Heading& heading) override;
  Found find_step(const Aim& aim);

  std::unique_ptr<Direction> direction_;
  LineSearch line_search_;
  OneEvaluationRule shortcut_;
  Heading detour_;  // the probe's, if its slope is negative
};

}  // namespace conjgrad
