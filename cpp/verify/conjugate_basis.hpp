// The complete check: H = LDLᵀ, by making the axes conjugate one after another.
//
// Each pivot is measured along its own direction, at a length where f is a parabola. So no units
// enter, and a pivot far below ε λmax is still resolved, which a matrix of differences cannot do.
#pragma once

#include "verify/neighbourhood.hpp"

namespace conjgrad {

class ConjugateBasis {
 public:
  explicit ConjugateBasis(Neighbourhood& around) : around_(around) { space_.fill(roots_, 0); }

  // Newton steps that converge have moved the iterate.
  Verdict verify() {
    // Axes at a bound come last, so that no other direction has a part along them.
    for (Index j = 0; j < space_.size(); ++j) add(j, false);
    for (Index j = 0; j < space_.size() && here_.box; ++j) add(j, true);
    Verdict verdict = polish();
    for (const Pivot& line : unsure_) {
      // Newton steps alone would stay on a ridge.
      if (verdict == kBetterPoint && line.curvature < 0) around_.search(line);
      if (verdict == kMinimum) verdict = around_.search(line, line.curvature > 0 ? 1 : kInfinity);
    }
    return verdict;
  }

 private:
  static constexpr int kPasses = 32, kShrinks = 14;  // evaluations of a direction's far end

  struct Pivot : Probe {
    double curvature = 0;      // d·Hd, if the slopes were linear
    double slack = kInfinity;  // of a one-sided axis, the step back to its bound
  };
  struct Newton {
    std::vector<Term> terms;
    double decrement = 0;  // g·H⁻¹g
    double longest = 0;    // of the steps along the directions, whose own lengths are 1
  };

  // -H⁻¹g, within the span of the first `count` convex directions.
  Newton newton(const Vector& gradient, std::size_t count) {
    std::vector<Reduction> wanted;
    for (std::size_t j = 0; j < count; ++j) wanted.push_back({&convex_[j].direction, &gradient});
    Newton step;
    for (const double slope : count > 0 ? space_.reduce(wanted) : std::vector<double>()) {
      const Pivot& line = convex_[step.terms.size()];
      const double weight = std::max(-slope / line.curvature, -line.slack);
      step.terms.push_back({weight, &line.direction});
      step.decrement -= weight * slope;
      step.longest = std::max(step.longest, std::abs(weight));
    }
    return step;
  }

  void add(Index j, bool one_sided) {
    const Vector axis = space_.allocate();
    space_.axis(axis, j);
    const double entry = std::abs(space_.dot(axis, here_.x)), least = 1e-30 * here_.x_norm;
    const double first = share_ * (entry > 0 ? std::max(entry, least) : here_.size());
    const double ahead = around_.max_step(axis, 1), behind = around_.max_step(axis, -1);
    if (one_sided != (std::min(ahead, behind) < std::min(first, around_.max_move))) return;

    const Vector d = space_.sum_of({{ahead >= behind ? first : -first, &axis}});
    Pivot line{{.direction = d, .one_sided = one_sided}};
    conjugate(line);
    const double length = std::abs(space_.dot(axis, d));
    if (!(length > 0)) return;  // frozen
    const double root = std::sqrt(std::max(line.curvature, 0.0) + line.diagonal) / length;
    if (std::isfinite(root)) space_.place(roots_, roots_, root, axis);
    if (one_sided) line.slack = std::min(ahead, behind) / length;
    if (line.curvature > 0) convex_.push_back(line);
    if (!one_sided) interior_ = convex_.size();
    // Where variables cancel, the values place a minimum better than their differences do.
    if (line.curvature <= 0 || (!exact_ && line.own_step > 0)) unsure_.push_back(line);
  }

  // Where variables cancel, each may move until its term is as large as the largest of x's.
  void set_reach(Pivot& line, double curvature) {
    using enum Elementwise;
    const Vector u = space_.map_of(hypot, space_.map_of(multiply, roots_, line.direction), 0);
    const Vector v = space_.map_of(hypot, space_.map_of(multiply, roots_, here_.x), 0);
    line.diagonal = space_.dot(u, u);
    const bool cancels = line.diagonal > 100 * curvature + noise_;
    line.own_step = cancels ? space_.dot(u, v) / line.diagonal : 0;
    line.reach = std::max(around_.probe(line.direction).reach, (1 - 1e-6) * line.own_step);
  }

  // Whether Δg along d is in proportion to y at its end. Noise or differences must pass twice.
  bool linear(const Vector& d, const Vector& y, double own, double part = 0.382) {
    if (!around_.sample(d, part).finite()) return false;
    const Vector excess = space_.sum_of({{1, &around_.change()}, {-part, &y}});
    return std::abs(space_.dot(excess, d)) < bend_ * own &&
           newton(excess, interior_).decrement < 10 * bend_ * bend_ * own &&
           ((exact_ && own > noise_) || part > 0.5 || linear(d, y, own, 0.707));
  }

  // Gram-Schmidt in H's inner product, repeated while it cancels most of the curvature. Where the
  // slopes are not yet linear, the length is searched for: downward if the values say so, then up.
  void conjugate(Pivot& line) {
    const Vector& d = line.direction;
    const auto scale = [&](double factor) { space_.sum(d, {{{factor, &d}}}); };
    double own = 0;  // |d·Hd| without the parts along earlier directions
    double last_borrowed = kInfinity, growth = 0;
    for (int pass = 0; pass < kPasses; ++pass) {
      const double feasible = around_.max_step(d, 1);
      if (!(feasible > 0)) return scale(0);
      if (feasible < 1) scale(feasible);
      const Secant far = around_.sample(d, 1);
      if (!far.finite()) {
        scale(line.one_sided ? 0.125 : -0.125);
        continue;
      }

      const Vector y = space_.clone(around_.change());
      auto [terms, borrowed, longest] = newton(y, interior_);
      const double total = std::abs(far.curving), misfit = std::abs(far.misfit);
      const bool cancelled = borrowed > 0.75 * total;
      const double shorter = std::exchange(own, std::abs(far.curving - borrowed));
      if (!exact_) set_reach(line, own);
      // Each difference has its own error, of about ε √Hᵢᵢ Σⱼ √Hⱼⱼ |xⱼ|, and those do not cancel.
      const double error = 10 * here_.epsilon() * line.own_step * line.diagonal;
      const bool known = !cancelled && own > (exact_ ? 0 : noise_ + 3 * misfit + error);
      const bool parabola = known && (misfit + noise_ < 0.3 * bend_ * own || linear(d, y, own));
      // Far from a parabola, the overlaps would only spoil the direction.
      const bool wild = (growth > 0 || borrowed > 4 * total) && misfit > 0.1 * total + 10 * noise_;
      const bool repeat = cancelled && !wild && borrowed < 0.1 * last_borrowed;
      const double rise = std::abs(far.value - here_.value), blur = noise_ + here_.noise.cancelled;
      if (growth > 0 && std::min(own, rise) > 1e4 * blur && !parabola && !repeat) {
        scale(1 / growth);
        own = shorter;
        break;
      }
      terms.insert(terms.begin(), {1, &d});
      if (!wild) space_.sum(d, terms);
      set_reach(line, own);
      if (parabola) line.curvature = far.curving - borrowed;
      last_borrowed = repeat ? borrowed : kInfinity;
      if (repeat) continue;
      const bool shrink = !growth && pass < kShrinks && (misfit > 10 * noise_ || own > 100 * blur);
      if (!shrink) growth = std::min({own == 0 ? 1024.0 : 32.0, line.reach, feasible});
      if (parabola || (!shrink && growth < 1.5)) break;
      scale(shrink ? 0.125 : growth);
    }
    if (line.curvature > 0) return;

    set_reach(line, own);
    line.needs_slopes = around_.noisy || !exact_;
    // Where nothing cancels, the curvature or an exact slope says how far a fall must show.
    const double fall = 1e3 * noise_, slope = exact_ ? space_.dot(here_.whole_gradient, d) : 0;
    const double shown = std::fmin(std::sqrt(fall / -line.curvature), fall / std::abs(slope));
    if (line.own_step == 0 && shown < kInfinity)
      line.reach = std::clamp(shown, line.reach, line.reach / space_.epsilon());
  }

  // Newton's method on this H, while each step cuts the decrement sixteenfold.
  Verdict polish() {
    const double tight = around_.allowed.tight, plausible = tolerances(here_.epsilon()).plausible;
    const Vector& p = around_.work.direction;
    Verdict reached = kMinimum;
    Newton step = newton(here_.whole_gradient, convex_.size());
    for (int taken = 0; step.longest != 0; ++taken) {
      const double norm = here_.cut(p, space_.combine(p, step.terms, here_.gradient), 1).norm_inf;
      const Vector relative = space_.map_of(Elementwise::divide, p, here_.x);
      space_.map(Elementwise::unless_nan, relative, relative, 0);
      // A variable whose minimum is at zero has no digits, so two contractions stand in for them.
      const bool settled = taken >= 2 || space_.norm_inf(relative) <= tight;
      if (norm == 0 || (settled && step.longest * share_ <= tight)) break;

      const Sample trial = around_.sample(p, std::min(1.0, around_.max_move / norm));
      const double rise = trial.value - here_.value, cancelled = here_.noise.cancelled;
      const Newton next = trial.finite() ? newton(here_.trial_gradient(), convex_.size()) : step;
      if (next.decrement >= step.decrement / 16 || rise > noise_ + cancelled) {
        // At this length the slopes were resolved, so a step far within it is their noise.
        const bool rounding = step.longest < 0.1 && step.decrement < 10 * noise_ + cancelled &&
                              !(rise < -noise_) && norm <= plausible * around_.size();
        return rounding || reached != kMinimum ? reached : around_.search(around_.probe(p), 1);
      }
      // After a long step, H may be another.
      if (step.decrement > around_.negligible_gain() || norm > 1e3 * tight * around_.size())
        reached = kBetterPoint;
      here_.advance({.change = around_.work.spare, .direction = p}, trial);
      around_.max_move -= trial.step * norm, around_.moved = true;
      step = next;
    }
    return reached;
  }

  Neighbourhood& around_;
  Iterate& here_ = around_.here;
  Space& space_ = around_.space;
  const bool exact_ = here_.objective.exact();
  const double noise_ = around_.noise();
  const double bend_ = is_double(here_.epsilon()) ? 0.01 : 0.03;  // allowed in linear slopes
  const double share_ = std::pow(here_.epsilon(), 0.25);          // of a variable: its first length
  Vector roots_ = space_.allocate();                              // about √Hᵢᵢ, for the axes so far
  std::vector<Pivot> convex_, unsure_;  // the directions for Newton's steps, and for searches
  std::size_t interior_ = 0;            // of the convex ones, which come first
};

}  // namespace conjgrad
