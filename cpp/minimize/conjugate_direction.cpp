// Steepest descent, and conjugate gradients with a named beta.
#include <array>

#include "minimize/direction.hpp"

namespace conjgrad {
namespace {

class ConjugateDirection final : public Direction {
 public:
  ConjugateDirection(Iterate& here, VectorFunction preconditioner, Beta formula, Restarts restarts)
      : here_(here),
        preconditioner_(std::move(preconditioner)),
        formula_(formula),
        restarts_(restarts),
        work_{here.space.allocate(), here.space.allocate()} {}

  Proposal propose() override {
    const Vector z = preconditioner_ ? preconditioner_(here_.gradient) : here_.gradient;
    const double z_norm = preconditioner_ ? here_.space.norm_inf(z) : here_.gradient_norm;
    if (preconditioner_ && steps_ > 0) precondition(z);
    if (due_for_restart(z_norm)) return steepest(z, z_norm);

    const double beta = weight(formula_, products_);
    const std::array terms{Term{-unit_, &z}, Term{beta, &work_.direction}};
    const DirectionStats stats = here_.space.combine(work_.direction, terms, here_.gradient);
    if (!(stats.slope < 0 && std::isfinite(stats.square))) return steepest(z, z_norm);

    products_.dd = products_.zg - 2 * beta * products_.dg + beta * beta * products_.dd;
    products_.old_zg = products_.zg;
    return predict(stats, beta);
  }

  Workspace workspace() const override { return work_; }

  Move plan() override {
    return {.change = work_.spare, .direction = work_.direction, .unit = unit_};
  }

  void update(const DirectionStats& stats, double step, const StepProducts& moved) override {
    products_.zg = moved.gg;
    products_.zy = moved.gy;
    products_.yy = moved.yy;
    products_.dg = moved.dg;
    products_.dy = moved.dy;
    products_.old_dg = stats.slope;
    // With no curvature to go by, guess that the next line is as long as this one.
    curvature_ = (moved.dy > 0 ? moved.dy : -stats.slope) / step / products_.dd;
    ++steps_;
  }

  bool restart() override { return std::exchange(steps_, 0) > 0 && conjugate(); }

  Workspace lend() override {
    restart();
    return work_;
  }

  double c2() const override { return 0.1; }
  bool conjugate() const override {
    return formula_ != Beta::steepest_descent && restarts_.period != 1;
  }

  void serialize(Archive& state, Archive& /*exact*/) override {
    state.number("direction.unit", unit_);
    state.number("direction.curvature", curvature_);
    state.number("direction.steps", steps_);
    state.number("direction.zg", products_.zg);
    state.number("direction.zy", products_.zy);
    state.number("direction.yy", products_.yy);
    state.number("direction.dg", products_.dg);
    state.number("direction.dy", products_.dy);
    state.number("direction.dd", products_.dd);
    state.number("direction.old_zg", products_.old_zg);
    state.number("direction.old_dg", products_.old_dg);
    if (steps_ > 0) state.vector("direction.d", work_.direction);
    if (steps_ > 0) state.vector("direction.y", work_.spare);
  }

 private:
  // M is symmetric, so y·M⁻¹y follows without the old z.
  void precondition(const Vector& z) {
    products_.zg = unit_ * here_.space.dot(z, here_.gradient);
    products_.zy = unit_ * here_.space.dot(z, work_.spare);
    products_.yy = 2 * products_.zy - products_.zg + products_.old_zg;
  }

  bool due_for_restart(double z_norm) const {
    if (steps_ == 0 || steps_ == restarts_.period || !conjugate()) return true;
    const bool unit_outgrown = !(unit_ * z_norm > 1e-20 && unit_ * z_norm < 1e20);
    return unit_outgrown ||
           (restarts_.automatic && gradient_overlap(products_.zg, products_.zy) > kLostConjugacy);
  }

  Proposal steepest(const Vector& z, double z_norm) {
    const double old_unit = std::exchange(unit_, unit_for(z_norm));
    curvature_ *= unit_ / old_unit;
    steps_ = 0;
    const DirectionStats stats =
        here_.space.combine(work_.direction, {{{-unit_, &z}}}, here_.gradient);
    products_.dd = products_.old_zg = -stats.slope;
    return predict(stats, 0);
  }

  Proposal predict(const DirectionStats& stats, double beta) const {
    return {stats, -stats.slope / products_.dd / curvature_, beta, unit_};
  }

  Iterate& here_;
  VectorFunction preconditioner_;
  Beta formula_;
  Restarts restarts_;
  Workspace work_;

  // z stands for unit * M⁻¹g throughout, which keeps every product in range. No beta sees it.
  double unit_ = 1;
  Products products_;
  double curvature_ = kNaN;  // along the last step, per d·Md
  Index steps_ = 0;          // since the last reset
};

}  // namespace

// With restarts that are automatic, also every 6 W steps.
std::unique_ptr<Direction> named_beta(Iterate& here, const DirectionOptions& options) {
  Restarts restarts = options.restarts;
  if (restarts.automatic) restarts.period = 6 * here.space.size();
  return std::make_unique<ConjugateDirection>(here, options.preconditioner, *options.beta,
                                              restarts);
}

std::unique_ptr<Direction> steepest_descent(Iterate& here, const DirectionOptions& options) {
  return named_beta(here, {options.preconditioner, {}, Beta::steepest_descent, 0});
}

}  // namespace conjgrad
