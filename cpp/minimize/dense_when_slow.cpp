// A plain direction, and self-scaled BFGS once the run has proved slow.

#include "minimize/direction.hpp"

namespace conjgrad {
namespace {

class DenseWhenSlow final : public SwitchingDirection {
 public:
  DenseWhenSlow(Iterate& here, std::unique_ptr<Direction> plain)
      : here_(here), active_(std::move(plain)) {}

  Proposal propose() override {
    // On a quadratic, CG ends within W steps unless rounding has spoiled its conjugacy.
    if (steps_ >= here_.space.size() + kSpareSteps) make_dense();
    return active_->propose();
  }

  void update(const DirectionStats& stats, double step, const StepProducts& moved) override {
    active_->update(stats, step, moved);
    ++steps_;
  }

  bool restart() override { return active_->restart(); }

  void serialize(Archive& state, Archive& exact) override {
    bool dense = dense_;
    state.later_number("direction.dense", dense);
    exact.later_number("direction.all_steps", steps_);
    if (dense) make_dense();
    active_->serialize(state, exact);
  }

 private:
  static constexpr Index kSpareSteps = 50;

  Direction& active() const override { return *active_; }

  void make_dense() {
    if (!std::exchange(dense_, true)) active_ = self_scaled_broyden(here_, {});
  }

  Iterate& here_;
  std::unique_ptr<Direction> active_;
  Index steps_ = 0;
  bool dense_ = false;
};

}  // namespace

std::unique_ptr<Direction> dense_when_slow(Iterate& here, std::unique_ptr<Direction> plain) {
  return std::make_unique<DenseWhenSlow>(here, std::move(plain));
}

}  // namespace conjgrad
