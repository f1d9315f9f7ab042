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
  double first_step(const Aim& aim) const;
  Found search_along(const Iterate::Chord& line);
  bool may_interpolate(const Iterate::Chord& line) const;
  void adapt_boldness(const Iterate::Chord& line, const Sample& taken);

  std::unique_ptr<Direction> direction_;
  LineSearch line_search_;
  OneEvaluationRule shortcut_;
  Heading detour_;       // the probe's, if its slope is negative
  double boldness_ = 1;  // in a box, the chord's step over the direction's own guess
};

}  // namespace conjgrad
