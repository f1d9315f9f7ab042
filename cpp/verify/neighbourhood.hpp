// What the values around a nominated point say, along one line at a time.
#pragma once

#include "driver/tolerances.hpp"
#include "problem/iterate.hpp"

namespace conjgrad {

// One of these three, or else gradient_mismatch, no_minimum, or the limit that `afford` threw.
using Verdict = std::optional<Status>;
constexpr Verdict kMinimum{Status::converged}, kInconclusive{Status::precision_limit}, kBetterPoint;

// Two vectors that may be overwritten.
struct Workspace {
  Vector direction, spare;
};

// Lengths are multiples of the direction d.
struct Probe {
  Vector direction;
  double reach = 0;           // the step that moves x by its own size
  double diagonal = 0;        // Σ Hᵢᵢdᵢ², which d·Hd may be far below
  double own_step = 0;        // up to which Σ Hᵢᵢ(step dᵢ)² is no more than that of x itself
  bool one_sided = false;     // whether it starts on a bound
  bool needs_slopes = false;  // whether a parabola in the values is too little
};

struct Secant : Sample {
  double linear, curving, misfit;  // at x + δ: δ·g, δ·Δg, and the trapezoid rule's error in Δf
};

struct Neighbourhood {
  Iterate& here;
  const Workspace work;
  double max_move;  // what is left of it
  Space& space = here.space;
  const Tolerances allowed = tolerances(space.epsilon());
  double measured_noise = 0;
  bool moved = false, noisy = false;  // noisy if f has under half of its digits
  Vector runaway = {};                // with no minimum, the direction toward the infimum

  // A change of f within this says nothing.
  double noise() const { return measured_noise + 4 * here.noise.at(here.value); }
  double negligible_gain() const { return allowed.gain * here.value_scale() + noise(); }
  // Of x, but just short of it: a function may be singular at the origin.
  double size() const { return std::max(here.x_norm, here.start_size()) - here.start_size() / 1e6; }
  Probe probe(const Vector& d) { return {d, size() / space.norm_inf(d)}; }

  void afford() {
    if (const auto limit = here.refusal(2)) throw *limit;
  }
  Secant sample(const Vector& d, double step) {
    afford();
    const Sample near{0, here.value, space.dot(here.whole_gradient, d)};
    const Sample far = here.sample(d, step, work.spare);
    here.stay(d);
    return {far, step * near.slope, step * (far.slope - near.slope), trapezoid_error(near, far)};
  }
  // Δg, of the last sample.
  const Vector& change() {
    space.sum(work.spare, {{{1, &here.trial_gradient()}, {-1, &here.whole_gradient}}});
    return work.spare;
  }

  // The longest step along sign * d that the bounds and max_move allow.
  double max_step(const Vector& d, double sign) {
    const double cap = max_move < kInfinity ? max_move / space.norm_inf(d) : kInfinity;
    if (!here.box) return cap;
    const Vector way = space.sum_of({{sign, &d}}), no_gradient = space.sum_of({{0, &d}});
    const auto free = space.project_direction({way, here.x, no_gradient, here.box});
    return free.stats.norm_inf > 0 ? std::min(cap, free.max_feasible_step) : 0;
  }

  // f(x + step d) - f(x); 0 within the noise, and infinite outside the domain.
  double rise(const Probe& line, double step) {
    afford();
    const double change = here.value_at(line.direction, step, work.spare) - here.value;
    here.stay(line.direction);
    // Terms that cancel leave their rounding, ε Σ Hᵢᵢδᵢ². Within x's own size that is not allowed
    // for, if the noise shows that f is computed without them.
    const double rounding = here.epsilon() * line.diagonal, own = line.own_step * line.own_step;
    const double beyond = std::fdim(step * step, noise() < 0.1 * rounding * own ? 4 * own : 0);
    if (std::abs(change) <= noise() + 16 * rounding * beyond) return 0;
    return std::isnan(change) ? kInfinity : change;
  }

  // Searches both ways by values, over x's own size. A symmetry is level there; a saddle or a
  // hidden descent falls; and an infimum at infinity is level on one side only.
  Verdict search(const Probe& line, double first_step = kInfinity) {
    using enum Side::Kind;
    const Side ahead = scan(line, 1, first_step);
    if (ahead.kind == falls) return kBetterPoint;
    const Side behind = line.one_sided ? Side{blocked} : scan(line, -1, first_step);
    if (behind.kind == falls) return kBetterPoint;
    // Values with under four digits could hide much more, unless the run began at its minimum.
    const double gained = here.start_value() - here.value;
    const bool travelled = gained > noise() || (gained > 0 && here.x_norm > 2 * here.start_size());
    if (travelled && noise() > 1e-4 * here.value_scale()) return kInconclusive;
    // Differences in float32 can neither tell a symmetry among variables from a long valley, nor
    // follow its floor closely enough for a rise to count.
    const bool blind = line.diagonal > 0 && line.needs_slopes && !is_double(here.epsilon());
    if (ahead.kind != rises && behind.kind != rises) return blind ? kInconclusive : kMinimum;
    if (ahead.kind == level || behind.kind == level) {
      const Verdict verdict = judge_plateau(line, ahead.kind == level ? behind.step : ahead.step);
      return blind && verdict == kMinimum ? kInconclusive : verdict;
    }
    const bool doubt = ahead.doubtful || behind.doubtful || (blind && ahead.kind == behind.kind);
    return doubt && !line.one_sided ? kInconclusive : kMinimum;
  }

 private:
  struct Side {
    enum Kind { falls, level, blocked, rises } kind;
    double step = 0;  // about the shortest that rises
    bool doubtful = false;
  };

  Side scan(const Probe& line, double sign, double first_step) {
    using enum Side::Kind;
    const double feasible = max_step(line.direction, sign), limit = std::min(line.reach, feasible);
    if (!(limit > 0)) return {blocked};
    const auto at = [&](double step) { return rise(line, sign * step); };
    // Not so far at first that the rounding of its terms would make anything look level.
    const double exact = std::sqrt(noise() / (4 * here.epsilon() * line.diagonal));
    const double wanted = std::min({first_step, limit, std::max(exact, 2 * line.own_step)});
    const double first = wanted > 0 ? wanted : limit, highest = at(first);
    double step = first, height = highest, sharpest = highest / first / first;
    while (height == 0 && step < limit) height = at(step = std::min(8 * step, limit));
    for (int trial = 0; highest > 0 && height > 0 && trial < 24; ++trial) {
      const double shorter = at(step / 8);
      if (shorter == 0) break;
      step /= 8, height = shorter, sharpest = std::max(sharpest, height / step / step);
    }
    for (int trial = 0; height < 0 && trial < 12 && 4 * step <= feasible; ++trial) {
      if (std::exchange(height, at(step *= 4)) <= height) return {falls};
    }
    if (height < 0) return {falls};
    if (step == limit && height < 100 * noise()) return {limit < line.reach ? blocked : level};
    if (space.size() == 1 && !line.needs_slopes) return {rises, sign * step, height == kInfinity};
    // Growth below the second power is a kink, along which a descent may lie unseen. But a rise far
    // below the diagonal's is what is left of an inexact conjugation.
    const bool telling = 32 * step <= feasible && height > 1e-3 * line.diagonal * step * step;
    const bool kink = telling && at(32 * step) < 100 * height;  // clear of an off-centre parabola
    const bool parabola = highest > 1e6 * noise() && sharpest < 10 * height / step / step;
    return {rises, sign * step, kink || (parabola && line.needs_slopes)};
  }

  // f is level on one side, and has risen at `step`. From the edge of a set of minima it grows as a
  // power of the distance. A tail that has only sunk into the noise does not.
  Verdict judge_plateau(const Probe& line, double step) {
    double edge = step, width = step, nearer = 0, near = 0, far = 0;
    for (int halving = 0; halving < 40; ++halving) {
      const double change = rise(line, edge - (width /= 2));
      if (change < 0) return kBetterPoint;
      if (change > 0) edge -= width;
    }
    const double gap = std::abs(width) * space.norm_inf(line.direction), unit = here.start_size();
    for (; near < 100 * noise() && std::abs(width) < 4 * line.reach; width *= 2)
      nearer = std::exchange(near, std::exchange(far, rise(line, edge + width)));
    const bool power = far >= 1.5 * near && far <= 40 * near && (!nearer || near <= 40 * nearer);
    // Unless the edge is resolved, any tail looks like a kink.
    if (near == kInfinity || (power && gap < 1e-3 * std::fmax(unit, 1))) return kMinimum;
    runaway = space.sum_of({{step > 0 ? -1.0 : 1.0, &line.direction}});
    return Status::no_minimum;
  }
};

}  // namespace conjgrad
