// The complete check: H = LDLᵀ, by making the axes conjugate one after another.
//
// Each pivot is measured along its own direction, at a length where f is a parabola. So no units
// enter, and a pivot far below ε λmax is still resolved, which a matrix of differences cannot do.
#pragma once

#include "verify/neighbourhood.hpp"

namespace conjgrad {

class ConjugateBasis {
 public:
  explicit ConjugateBasis(Neighbourhood& around)
      : around_(around), here_(around.here), space_(around.space), roots_(space_.allocate()) {
    space_.fill(roots_, 0);
  }

  // Newton steps that converge have moved the iterate.
  Finding verify() {
    // Axes at a bound come last, so that no other direction has a part along them.
    std::vector<std::pair<Vector, double>> bounded;
    for (Index j = 0; j < space_.size(); ++j) {
      const Vector d = space_.allocate();
      space_.axis(d, j);
      const double entry = std::abs(space_.dot(d, here_.x));
      const double length =
          fraction() * (entry > 0 ? std::max(entry, 1e-30 * here_.x_norm) : here_.size());
      const double ahead = around_.max_step(d, 1), behind = around_.max_step(d, -1);
      scale(d, ahead >= behind ? length : -length);
      if (!here_.box || std::min(ahead, behind) >= std::min(length, around_.max_move)) {
        add({{d}});
      } else if (std::max(ahead, behind) > 0) {
        bounded.emplace_back(d, std::min(ahead, behind));
      }
    }
    for (const auto& [d, slack] : bounded) add({{.direction = d, .one_sided = true}, slack});

    Finding finding = polish();
    // Where variables cancel, the values place a minimum better than their differences do.
    for (Pivot& line : convex_) {
      if (finding == Finding::minimum && !exact() && line.own_step > 0)
        finding = around_.search(line, 1);
    }

    for (Pivot& line : flat_) {
      if (finding == Finding::minimum) {
        finding = around_.search(line);
      } else if (finding == Finding::better_point && line.curvature < 0) {
        around_.search(line);  // Newton steps alone would stay on the ridge
      }
    }
    return finding;
  }

 private:
  static constexpr int kPasses = 32;       // evaluations of a direction's far end
  static constexpr int kNewtonSteps = 10;  // each of which must cut the decrement sixteenfold

  struct Pivot : Probe {
    double slack = 0;  // of a one-sided axis: the distance back to its bound, and then the step
    double curvature = 0;
  };
  enum class Shape { convex, held, other };

  // Differences know no more than the values do.
  bool exact() const { return here_.objective.gradient_source() == Gradient::given; }
  double fraction() const { return std::sqrt(std::sqrt(here_.epsilon())); }
  void scale(const Vector& d, double factor) { space_.sum(d, {{{factor, &d}}}); }

  void add(Pivot line) {
    const Vector axis = space_.map_of(Elementwise::hypot, line.direction, 0);
    space_.map(Elementwise::divide, axis, axis, space_.norm_inf(axis));
    const Shape shape = conjugate(line, axis);
    if (shape == Shape::held) return;
    const double length = std::abs(space_.dot(axis, line.direction));
    if (shape == Shape::convex) set_reach(line, line.curvature);
    const double root = std::sqrt(std::max(line.curvature, 0.0) + line.diagonal) / length;
    if (std::isfinite(root)) space_.place(roots_, roots_, root, axis);
    if (shape == Shape::other) return flat_.push_back(line);
    line.slack /= length;
    convex_.push_back(line);
    interior_ += !line.one_sided;
  }

  // Where variables cancel, each may move until its term is as large as the largest of x's.
  void set_reach(Pivot& line, double curvature) {
    using enum Elementwise;
    const Vector u = space_.map_of(hypot, space_.map_of(multiply, roots_, line.direction), 0);
    const Vector v = space_.map_of(hypot, space_.map_of(multiply, roots_, here_.x), 0);
    line.diagonal = space_.dot(u, u);
    const bool cancels = line.diagonal > 100 * std::abs(curvature) + around_.noise();
    line.own_step = cancels ? space_.dot(u, v) / line.diagonal : 0;
    line.reach = std::max(around_.probe(line.direction).reach, (1 - 1e-6) * line.own_step);
  }

  // Of the gradient, at the last sample.
  Vector change() {
    return space_.sum_of({{1, &here_.trial_gradient()}, {-1, &here_.whole_gradient}});
  }

  std::vector<double> slopes(const Vector& gradient, std::size_t count) {
    std::vector<Reduction> wanted;
    for (const Pivot& line : std::span(convex_).first(count))
      wanted.push_back({&line.direction, &gradient});
    return count > 0 ? space_.reduce(wanted) : std::vector<double>();
  }

  // Gram-Schmidt in H's inner product, repeated while it cancels most of the curvature. Where the
  // slopes are not yet linear, the length is searched for: downward if the values say so, then up.
  Shape conjugate(Pivot& line, const Vector& axis) {
    const Vector& d = line.direction;
    const double tolerance = is_double(here_.epsilon()) ? 0.01 : 0.03;  // of the slopes' linearity
    double last_borrowed = kInfinity, shrunk = 1;
    Vector before_growth;
    double own = 0;  // of the curvature: d·Hd without the parts along earlier directions
    // No shorter than some roundings of the variable, if it has a size.
    const double least_shrunk =
        space_.dot(axis, here_.x) != 0 ? 64 * space_.epsilon() / fraction() : 1e-11;

    for (int pass = 0; pass < kPasses; ++pass) {
      double max_step = around_.max_step(d, 1);
      if (max_step < 1 && !line.one_sided && around_.max_step(d, -1) > max_step)
        scale(d, -1), max_step = around_.max_step(d, 1);
      if (max_step < 1) scale(d, max_step);
      if (!(space_.norm_inf(d) > 0)) return Shape::held;
      const Sample origin{0, here_.value, space_.dot(here_.whole_gradient, d)},
          far = around_.sample(d, 1);
      if (!far.finite()) {
        scale(d, line.one_sided ? 0.125 : -0.125);
        if (before_growth) break;
        continue;
      }

      const Vector next = change();
      const std::vector<double> overlaps = slopes(next, interior_);
      std::vector<Term> terms{{1, &d}};
      double borrowed = 0;
      for (std::size_t j = 0; j < interior_; ++j) {
        terms.push_back({-overlaps[j] / convex_[j].curvature, &convex_[j].direction});
        borrowed -= terms.back().weight * overlaps[j];
      }
      const double total = far.slope - origin.slope;
      own = total - borrowed;
      space_.sum(next, terms);
      const bool cancelled = borrowed > 0.75 * std::abs(total);

      const double misfit = std::abs(trapezoid_error(origin, far));
      const auto linear_at = [&](double step) {
        if (!(std::abs(around_.sample(d, step).slope - origin.slope - step * total) <
              tolerance * std::abs(own)))
          return false;
        const std::vector<double> near = slopes(change(), interior_);
        double squares = 0;
        for (std::size_t j = 0; j < interior_; ++j) {
          const double excess = near[j] - step * overlaps[j];
          squares += excess / convex_[j].curvature * excess;
        }
        return squares < 10 * tolerance * tolerance * std::abs(own);
      };
      if (!exact()) set_reach(line, own);
      // Each difference has its own error, of about ε √Hᵢᵢ Σⱼ √Hⱼⱼ |xⱼ|, and those do not cancel.
      const double error =
          around_.noise() + 3 * misfit + 10 * here_.epsilon() * line.own_step * line.diagonal;
      const bool parabola =
          !cancelled && std::abs(own) > (exact() ? 0 : error) &&
          (misfit + around_.noise() < 0.3 * tolerance * std::abs(own) ||
           (linear_at(0.382) && (std::abs(own) > around_.noise() || linear_at(0.707))));
      // Far from a parabola, the overlaps would only spoil the direction.
      const bool wild =
          borrowed > 4 * std::abs(total) && misfit > 0.1 * std::abs(total) + 10 * around_.noise();
      if (!wild) space_.copy(d, next);
      if (parabola) line.curvature = own;
      if (parabola && own > 0) return Shape::convex;
      if (parabola) break;
      if (cancelled && !wild && borrowed < 0.1 * std::exchange(last_borrowed, borrowed)) continue;

      last_borrowed = kInfinity;
      set_reach(line, own);
      const double signal = std::abs(own) / (around_.noise() + here_.noise.cancelled);
      const bool too_long =
          (misfit > 10 * around_.noise() || signal > 100) && shrunk > least_shrunk;
      if (too_long && !before_growth) {
        scale(d, 0.125);
        shrunk /= 8;
        continue;
      }

      const double limit = std::min(line.reach, max_step);
      if (before_growth && signal > 1e4) {
        space_.copy(d, before_growth);  // so far from a parabola, Gram-Schmidt has only spoiled it
        break;
      }
      if (limit < 1.5) break;
      before_growth = space_.clone(d);
      scale(d, std::min(own == 0 ? 1024.0 : 32.0, limit));
    }

    if (space_.dot(here_.whole_gradient, d) > 0 && !line.one_sided) scale(d, -1);
    set_reach(line, own);
    const bool coupled = line.own_step > 0;
    if (line.curvature < 0 && !coupled) {
      line.reach = std::max(line.reach, std::sqrt(1e3 * around_.noise() / -line.curvature));
    }
    // An axis that nothing cancels has an exact slope, which says how far a fall must show.
    const double slope = std::abs(space_.dot(here_.whole_gradient, d));
    if (exact() && slope > 0 && !coupled) {
      line.reach =
          std::clamp(1e3 * around_.noise() / slope, line.reach, line.reach / space_.epsilon());
    }
    line.needs_slopes = around_.noisy || !exact();
    return Shape::other;
  }

  struct Newton {
    std::vector<Term> terms;
    double decrement = 0;  // g·H⁻¹g
    double longest = 0;    // of the steps along the directions, whose own lengths are 1
  };

  Newton newton(const Vector& gradient) {
    Newton step;
    const std::vector<double> along = slopes(gradient, convex_.size());
    for (std::size_t j = 0; j < convex_.size(); ++j) {
      const Pivot& line = convex_[j];
      const double weight =
          std::max(-along[j] / line.curvature, line.one_sided ? -line.slack : -kInfinity);
      step.terms.push_back({weight, &line.direction});
      step.decrement -= weight * along[j];
      step.longest = std::max(step.longest, std::abs(weight));
    }
    return step;
  }

  // Newton's method on this H, until each variable has its own digits or rounding ends it.
  Finding polish() {
    const Tolerances allowed = tolerances(space_.epsilon());
    const Vector& p = around_.work.direction;
    Finding reached = Finding::minimum;
    Newton step = newton(here_.whole_gradient);
    for (int taken = 0; taken < kNewtonSteps; ++taken) {
      if (step.longest == 0) return reached;
      const DirectionStats stats = here_.cut(p, space_.combine(p, step.terms, here_.gradient), 1);
      const Vector relative = space_.map_of(Elementwise::divide, p, here_.x);
      space_.map(Elementwise::unless_nan, relative, relative, 0);
      // A variable whose minimum is at zero has no digits, so two contractions stand in for them.
      const bool settled = space_.norm_inf(relative) <= allowed.tight || taken >= 2;
      if (stats.norm_inf == 0 || (settled && step.longest * fraction() <= allowed.tight))
        return reached;

      const Sample trial = around_.sample(p, std::min(1.0, around_.max_move / stats.norm_inf));
      const double rise = trial.value - here_.value;
      Newton next = trial.finite() ? newton(here_.trial_gradient()) : step;
      if (next.decrement >= step.decrement / 16 || rise > around_.noise() + here_.noise.cancelled) {
        // At this length the slopes were resolved, so a step far within it is their noise.
        const bool rounding =
            step.longest < 0.1 && step.decrement < 10 * around_.noise() + here_.noise.cancelled &&
            !(rise < -around_.noise()) &&
            stats.norm_inf <= tolerances(here_.epsilon()).plausible * around_.size();
        return rounding || reached != Finding::minimum ? reached
                                                       : around_.search(around_.probe(p), 1);
      }
      // After a long step, H may be another.
      const double gain_allowed = allowed.gain * here_.value_scale() + around_.noise();
      if (step.decrement > gain_allowed || stats.norm_inf > 1e3 * allowed.tight * around_.size()) {
        reached = Finding::better_point;
      }
      here_.advance({.change = around_.work.spare, .direction = p}, trial);
      around_.max_move -= trial.step * stats.norm_inf;
      around_.moved = true;
      step = std::move(next);
    }
    return Finding::better_point;
  }

  Neighbourhood& around_;
  Iterate& here_;
  Space& space_;
  Vector roots_;  // about √Hᵢᵢ, for the axes so far
  std::vector<Pivot> convex_, flat_;
  std::size_t interior_ = 0;  // of the convex ones, which come first
};

}  // namespace conjgrad
