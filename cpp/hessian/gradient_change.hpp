// g(x + Σ hⱼeⱼ) - g(x) for a group of variables j, at a point that has been evaluated on the host.
#pragma once

#include "problem/differences.hpp"
#include "problem/iterate.hpp"

namespace conjgrad {

class GradientChange {
 public:
  // hⱼ is this share of |xⱼ|, or of the mean size of the entries if that is larger.
  GradientChange(Iterate& here, double share)
      : here_(here),
        share_(share),
        move_(here.space.allocate()),
        spare_(here.space.allocate()),
        x_(here.space, here.x),
        before_(here.space, here.whole_gradient),
        after_(before_) {
    here.space.fill(move_, 0);
    for (Index j = 0; j < here.space.size(); ++j) typical_ += std::abs(x_[j]);
    typical_ = typical_ > 0 ? typical_ / here.space.size() : here.start_size();
  }

  // Returns false if the value is not finite there.
  bool measure(std::span<const Column> group) {
    const HostEntries move(here_.space, move_);
    for (const Column j : std::exchange(group_, {group.begin(), group.end()})) move.set(j, 0);
    for (const Column j : group) {
      const double size = share_ * std::max(std::abs(x_[j]), typical_);
      const double lower = here_.box ? x_.bound(here_.box->lower, j) : -kInfinity;
      const double upper = here_.box ? x_.bound(here_.box->upper, j) : kInfinity;
      move.set(j, x_[j] + inward(x_[j], size, lower, upper));  // rounded as the point will be
      move.set(j, move[j] - x_[j]);
    }
    const Vector gradient =
        here_.objective.evaluate({here_.x, 1, move_, here_.box}, spare_).gradient;
    if (gradient) after_ = {here_.space, gradient};
    return gradient != nullptr;
  }

  // Of the last measurement, until user code next runs. A fixed variable's step is 0.
  double step(Index j) const { return HostEntries(here_.space, move_)[j]; }
  double operator[](Index i) const { return after_[i] - before_[i]; }

 private:
  Iterate& here_;
  const double share_;
  const Vector move_, spare_;
  HostEntries x_, before_, after_;
  double typical_ = 0;
  std::vector<Column> group_;
};

}  // namespace conjgrad
