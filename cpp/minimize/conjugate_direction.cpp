#include "minimize/conjugate_direction.hpp"

#include <array>
#include <utility>

namespace conjgrad {

ConjugateDirection::ConjugateDirection(Iterate& here, Preconditioner preconditioner, Beta formula,
                                       Restarts restarts)
    : here_(here),
      preconditioner_(std::move(preconditioner)),
      formula_(formula),
      restarts_(restarts),
      work_{here.space.allocate(), here.space.allocate()} {}

Proposal ConjugateDirection::propose() {
  lent_ = false;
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

// M is symmetric, so y·M⁻¹y follows without the old z.
void ConjugateDirection::precondition(const Vector& z) {
  products_.zg = unit_ * here_.space.dot(z, here_.gradient);
  products_.zy = unit_ * here_.space.dot(z, work_.spare);
  products_.yy = 2 * products_.zy - products_.zg + products_.old_zg;
}

bool ConjugateDirection::due_for_restart(double z_norm) const {
  if (steps_ == 0 || steps_ == restarts_.period || !conjugate()) return true;
  const bool unit_outgrown = !(unit_ * z_norm > 1e-20 && unit_ * z_norm < 1e20);
  return unit_outgrown ||
         (restarts_.automatic && gradient_overlap(products_.zg, products_.zy) > kLostConjugacy);
}

Proposal ConjugateDirection::steepest(const Vector& z, double z_norm) {
  const double old_unit = std::exchange(unit_, unit_for(z_norm));
  curvature_ *= unit_ / old_unit;
  steps_ = 0;
  const Term term{-unit_, &z};
  const DirectionStats stats = here_.space.combine(work_.direction, {&term, 1}, here_.gradient);
  products_.dd = products_.old_zg = -stats.slope;
  return predict(stats, 0);
}

Proposal ConjugateDirection::predict(const DirectionStats& stats, double beta) const {
  return {stats, -stats.slope / products_.dd / curvature_, beta, unit_};
}

Move ConjugateDirection::plan() {
  return {.change = work_.spare, .direction = work_.direction, .unit = unit_};
}

void ConjugateDirection::update(const DirectionStats& stats, double step,
                                const StepProducts& moved) {
  if (lent_) return;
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

bool ConjugateDirection::restart() { return std::exchange(steps_, 0) > 0 && conjugate(); }

Workspace ConjugateDirection::lend() {
  restart();
  lent_ = true;
  return work_;
}

void ConjugateDirection::serialize(Archive& archive) {
  archive.number("direction.unit", unit_);
  archive.number("direction.curvature", curvature_);
  archive.number("direction.steps", steps_);
  archive.number("direction.lent", lent_);
  archive.number("direction.zg", products_.zg);
  archive.number("direction.zy", products_.zy);
  archive.number("direction.yy", products_.yy);
  archive.number("direction.dg", products_.dg);
  archive.number("direction.dy", products_.dy);
  archive.number("direction.dd", products_.dd);
  archive.number("direction.old_zg", products_.old_zg);
  archive.number("direction.old_dg", products_.old_dg);
  if (steps_ > 0 || lent_) archive.vector("direction.d", work_.direction);
  if (steps_ > 0) archive.vector("direction.y", work_.spare);
}

}  // namespace conjgrad
