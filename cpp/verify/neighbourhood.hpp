// What the values around a nominated point say, along one line at a time.
#pragma once

#include "driver/tolerances.hpp"
#include "matrix/operator.hpp"
#include "problem/iterate.hpp"

namespace conjgrad {

enum class Finding { minimum, better_point, gradient_mismatch, no_minimum, inconclusive };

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

class Neighbourhood {
 public:
  struct OutOfBudget {
    Status status;
  };

  Neighbourhood(Iterate& here, Workspace work, double max_move)
      : here(here), space(here.space), work(std::move(work)), max_move(max_move) {}

  Iterate& here;
  Space& space;
  const Workspace work;
  double max_move;  // what is left of it

  VectorFunction inverse_hessian;  // a rough one, or none
  bool moved = false;
  bool noisy = false;  // whether f has under half of its digits
  Vector runaway;      // with no minimum, the direction toward the infimum

  // A change of f within this says nothing.
  double noise() const { return measured_ + 4 * here.noise.at(here.value); }

  double size() const { return std::max(here.x_norm, here.start_size()); }
  // Just short of the origin, where a function may be singular.
  Probe probe(const Vector& d) { return {d, (1 - 1e-6) * size() / space.norm_inf(d)}; }

  Sample sample(const Vector& d, double step) {
    afford();
    const Sample trial = here.sample(d, step, work.spare);
    here.stay(d);
    return trial;
  }

  // From perturbations of a few roundings of x.
  void measure_noise(int samples) {
    const Vector& d = work.direction;
    bool responsive = false;
    for (int seed = 0; seed < samples; ++seed) {
      space.randomize(d, 2 + seed);
      space.map(Elementwise::multiply, d, d, here.x);
      const Sample trial = sample(d, 2 * (seed == 0 ? space.epsilon() : here.epsilon()));
      const double curving = trial.step * (trial.slope - space.dot(here.whole_gradient, d));
      const double change = std::abs(trial.value - here.value);
      if (!trial.finite()) continue;
      responsive |= change > 0;
      const bool exact = here.objective.gradient_source() == Gradient::given;
      measured_ = std::max(measured_, change + (exact ? std::abs(curving) : 0));
      noisy |= change > std::sqrt(here.epsilon()) * here.value_scale() + 10 * std::abs(curving);
    }
    // Differences that took the values for more exact than this must be taken again.
    if (here.objective.allow_for(measured_)) afford(), here.evaluate();
    measured_ = 10 * measured_ + least_normal(space.epsilon());
    // Line searches can take a badly scaled step's misfit for noise.
    if (responsive) here.noise.observed = std::min(here.noise.observed, measured_);
    // A minimum at zero has no rounding to end on.
    const double tight = tolerances(space.epsilon()).tight;
    if (here.x_norm <= tight * std::sqrt(tight) * here.start_size()) {
      measured_ += tight * tight * tight * here.value_scale();
    }
  }

  // The longest step along sign * d that the bounds and max_move allow.
  double max_step(const Vector& d, double sign) {
    const double cap = max_move < kInfinity ? max_move / space.norm_inf(d) : kInfinity;
    if (!here.box) return cap;
    if (!zero_) space.fill(zero_ = space.allocate(), 0);
    const auto free =
        space.project_direction({space.sum_of({{sign, &d}}), here.x, zero_, here.box});
    return free.stats.norm_inf > 0 ? std::min(cap, free.max_feasible_step) : 0;
  }

  // f(x + step d) - f(x); 0 within the noise, and infinite outside the domain.
  double rise(const Probe& line, double step) {
    afford();
    const double change = here.value_at(line.direction, step, work.spare) - here.value;
    here.stay(line.direction);
    // Terms that cancel leave their rounding, ε Σ Hᵢᵢδᵢ². Within x's own size that is not allowed
    // for, if the noise shows that f is computed without them.
    const double own = line.own_step * line.own_step;
    const bool precise = noise() < 0.1 * here.epsilon() * line.diagonal * own;
    const double beyond = std::max(step * step - (precise ? 4 * own : 0), 0.0);
    if (std::abs(change) <= noise() + 16 * here.epsilon() * line.diagonal * beyond) return 0;
    return std::isnan(change) ? kInfinity : change;
  }

  // Searches both ways by values, over x's own size. A symmetry is level there; a saddle or a
  // hidden descent falls; and an infimum at infinity is level on one side only.
  Finding search(const Probe& line, double first_step = kInfinity) {
    const Side ahead = scan(line, 1, first_step);
    if (ahead.kind == Side::falls) return Finding::better_point;
    const Side behind = line.one_sided ? Side{Side::blocked} : scan(line, -1, first_step);
    if (behind.kind == Side::falls) return Finding::better_point;
    // Values with under four digits, beside what the run has gained, could hide much more. Only a
    // run that began at its minimum has an excuse for that.
    const double gained = here.start_value() - here.value;
    const bool travelled = gained > noise() || (gained > 0 && here.x_norm > 2 * here.start_size());
    if (travelled && noise() > 1e-4 * here.value_scale()) return Finding::inconclusive;
    // Differences in float32 cannot tell a symmetry among variables from a long valley, nor follow
    // its floor closely enough for a rise on both sides to count.
    const bool level = ahead.kind != Side::rises && behind.kind != Side::rises;
    const bool mixed = level ? line.own_step > 0 : ahead.kind == behind.kind && line.diagonal > 0;
    if (mixed && line.needs_slopes && !is_double(here.epsilon())) return Finding::inconclusive;
    if (level) return undo_drift(line, ahead.kind == Side::level && behind.kind == Side::level);
    for (const auto& [flat, steep] : {std::pair{ahead, behind}, {behind, ahead}}) {
      if (flat.kind == Side::level && steep.kind == Side::rises)
        return judge_plateau(line, steep.step);
    }
    // Growth below the second power is a kink, along which a descent may lie unseen.
    const auto doubtful = [&](const Side& side) {
      return side.kind == Side::rises && (side.growth < 6 || (line.needs_slopes && side.parabola));
    };
    const bool bracketed = space.size() == 1 && !line.needs_slopes && ahead.growth < kInfinity &&
                           behind.growth < kInfinity;
    const bool doubt = (doubtful(ahead) || doubtful(behind)) && !line.one_sided && !bracketed;
    return doubt ? Finding::inconclusive : Finding::minimum;
  }

 private:
  struct Side {
    enum { falls, level, blocked, rises } kind;
    double step = 0;            // about the shortest that rises
    double growth = kInfinity;  // of the rise, at four times that step
    bool parabola = false;      // from the longest step down
  };

  void afford() {
    if (const auto limit = here.refusal(2)) throw OutOfBudget{*limit};
  }

  Side scan(const Probe& line, double sign, double first_step) {
    const double max_step = this->max_step(line.direction, sign),
                 limit = std::min(line.reach, max_step);
    if (!(limit > 0)) return {Side::blocked};
    // Not so far at first that the rounding of its terms would make anything look level.
    const double exact = std::sqrt(noise() / (4 * here.epsilon() * line.diagonal));
    const double wanted = std::min({first_step, limit, std::max(exact, 2 * line.own_step)});
    double step = wanted > 0 ? wanted : limit;  // 0 could not grow
    double change = rise(line, sign * step);
    const bool shortening = change > 0;
    while (change == 0 && step < limit)
      change = rise(line, sign * (step = std::min(8 * step, limit)));
    double rising = step, height = change;
    const double highest = change;
    double sharpest = 0;  // of the rises, over the steps' squares
    for (int trial = 0; shortening && change > 0 && trial < 24; ++trial) {
      rising = step, height = change;
      sharpest = std::max(sharpest, height / step / step);
      change = rise(line, sign * (step /= 8));
    }
    if (change < 0) {
      for (int trial = 0; trial < 12 && 4 * step <= max_step; ++trial) {
        if (std::exchange(change, rise(line, sign * (step *= 4))) <= change) break;
      }
      return {Side::falls};
    }
    if (rising == limit && height < 100 * noise())
      return {limit < line.reach ? Side::blocked : Side::level};
    // A rise far below the diagonal's is what is left of an inexact conjugation.
    const bool telling = 4 * rising <= max_step && std::isfinite(height) &&
                         height > 1e-3 * line.diagonal * rising * rising;
    return {Side::rises, sign * rising,
            telling ? rise(line, 4 * sign * rising) / height : kInfinity,
            highest > 1e6 * noise() && sharpest < 10 * height / rising / rising};
  }

  // A run that went far out along a level line comes back to the start's distance from the origin.
  // If f rises on the way, the line was no symmetry.
  Finding undo_drift(const Probe& line, bool unbounded) {
    const Vector& d = line.direction;
    const double norm = space.norm_inf(d);
    space.sum(work.spare, {{{1 / norm, &d}}});
    const double nearest = -space.dot(here.x, work.spare) / space.dot(d, work.spare);
    const double length = std::abs(nearest) - here.start_size() / norm;
    const double step = std::copysign(length, nearest);
    if (!(length * norm > here.x_norm / 2 && length <= max_step(d, step / length)))
      return Finding::minimum;
    if (rise(line, step) > 0) return unbounded ? judge_plateau(line, step) : Finding::minimum;
    afford();
    here.advance({.change = work.spare, .direction = d}, here.sample(d, step, work.spare));
    return Finding::better_point;
  }

  // f is level on one side, and has risen at `step`. From the edge of a set of minima it grows as a
  // power of the distance. A tail that has only sunk into the noise does not.
  Finding judge_plateau(const Probe& line, double step) {
    double edge = step, width = step;
    for (int halving = 0; halving < 40; ++halving) {
      const double change = rise(line, edge - (width /= 2));
      if (change < 0) return Finding::better_point;
      if (change > 0) edge -= width;
    }
    // From far enough, any tail looks like a kink.
    const bool resolved =
        std::abs(width) * space.norm_inf(line.direction) < 1e-3 * std::max(here.start_size(), 1.0);
    double nearer = 0, near = 0, far = 0;
    for (; near < 100 * noise() && std::abs(width) < 4 * line.reach; width *= 2) {
      nearer = std::exchange(near, std::exchange(far, rise(line, edge + width)));
    }
    const bool power =
        far >= 1.5 * near && far <= 40 * near && (nearer == 0 || near <= 40 * nearer);
    if (near == kInfinity || (resolved && power)) return Finding::minimum;
    runaway = space.sum_of({{step > 0 ? -1.0 : 1.0, &line.direction}});
    return Finding::no_minimum;
  }

  Vector zero_;
  double measured_ = 0;
};

}  // namespace conjgrad
