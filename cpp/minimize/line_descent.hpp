// Descent by line searches: steepest descent, conjugate gradients and L-BFGS.
#pragma once

#include <memory>

#include "linesearch/one_evaluation.hpp"
#include "minimize/descent.hpp"
#include "minimize/direction.hpp"

namespace conjgrad {

enum class LineSearch { automatic, wolfe, exact };

class LineDescent final : public Descent {
 public:
  LineDescent(Iterate& here, DescentOptions options, std::unique_ptr<Direction> direction,
              LineSearch line_search);

  bool step() override;
  void serialize(Archive& archive) override;

 private:
  bool restart() override { return direction_->restart(); }
  Workspace workspace() override { return direction_->lend(); }
  bool follow(const DirectionStats& stats) override;
  double first_step(const Proposal& proposal) const;
  Found search_along(const Iterate::Projected& line);
  bool may_interpolate(const Iterate::Projected& line) const;
  void adapt_step_scale(const Iterate::Projected& line, const Sample& taken);

  std::unique_ptr<Direction> direction_;
  LineSearch line_search_;
  OneEvaluationRule shortcut_;
  DirectionStats escape_;  // the probe's, if its slope is negative
  double step_scale_ = 1;  // in a box, the chord's step over the direction's own guess
};

}  // namespace conjgrad
