// Looks for evidence that a nominated point is no minimum. docs/algorithms.md states the method.
#pragma once

#include "matrix/operator.hpp"
#include "verify/conjugate_basis.hpp"

namespace conjgrad {

enum class Depth {
  diagnosis,  // only the gradient's truth, and each variable's own Newton step
  partial,    // and negative curvature, for about a tenth of the run's evaluations
  complete,   // all of H, for one to a few evaluations a variable
};

struct Verifier : Neighbourhood {
  Depth depth;
  VectorFunction inverse_hessian;  // a rough one, or none
  const bool complete = depth == Depth::complete, exact = here.objective.exact();
  const double vanished = std::pow(allowed.tight, 1.5) * here.start_size();  // all but x = 0
  const Vector& d = work.direction;
  const double share = std::min(std::pow(space.epsilon(), 0.25), max_move / here.size());  // of x

  // The iterate must be evaluated. If there is a better point, it is moved there.
  Verdict verify() try {
    const double best = here.best_value();
    const bool resolved = here.objective.resolved();
    const Verdict verdict = seek_evidence();
    // Any sample is evidence, whatever it was taken for.
    if (verdict == kMinimum && here.best_value() >= std::min(best, here.value - 100 * noise()))
      return exact || (resolved && !noisy) ? kMinimum : kInconclusive;
    if (verdict != kMinimum && verdict != kBetterPoint) return verdict;
    if (here.best_value() < here.value - noise()) here.retreat();
    moved = true;
    return kBetterPoint;
  } catch (const Status limit) {
    return limit;
  }

 private:
  Verdict seek_evidence() {
    measure_noise();
    // A variable may be far below its natural size, so perturb by δᵢ ∝ xᵢ, and then by δᵢ ∝ ‖x‖∞.
    for (const Operand& sizes : {Operand(here.x), Operand(here.size())}) {
      space.randomize(d, 0);
      space.map(Elementwise::multiply, d, d, sizes);
      here.cut(d, {}, share);
      Secant far = sample(d, share);
      if (far.finite() && disagrees(far)) return Status::gradient_mismatch;
      if (complete || !far.finite()) continue;
      if (const Verdict found = try_diagonal_newton(far.step); found != kMinimum) return found;
    }
    // The gradient alone says which variables are held at bounds. Releasing them must not help.
    if (here.box) {
      space.sum(d, {{{1, &here.whole_gradient}, {-1, &here.gradient}}});
      const double release = share * here.size() / 16 / space.norm_inf(d);
      if (release < kInfinity && rise({d}, release) < 0) return kBetterPoint;
    }
    if (depth == Depth::diagnosis) return kMinimum;

    const Verdict found = complete ? ConjugateBasis(*this).verify() : seek_negative_curvature();
    if (found != kMinimum || here.x_norm == 0) return found;
    // Where f has only sunk into the noise, as with classes that separate, it is level along x.
    const Probe ray = probe(here.x);
    return max_step(here.x, 1) < ray.reach || rise(ray, ray.reach) > 0 ? found : search(ray);
  }

  // From perturbations of a few roundings of x.
  void measure_noise() {
    double most = 0;
    for (int seed = 2; seed < (complete ? 5 : 4); ++seed) {
      space.randomize(d, seed);
      space.map(Elementwise::multiply, d, d, here.x);
      const Secant trial = sample(d, 2 * (seed == 2 ? space.epsilon() : here.epsilon()));
      if (!trial.finite()) continue;
      const double change = std::abs(trial.value - here.value), curving = std::abs(trial.curving);
      most = std::max(most, change);
      measured_noise = std::max(measured_noise, change + (exact ? curving : 0));
      noisy |= change > std::sqrt(here.epsilon()) * here.value_scale() + 10 * curving;
    }
    // Differences that assumed another noise must be taken again.
    if (here.objective.allow_for(most)) afford(), here.evaluate();
    measured_noise = 10 * measured_noise + least_normal(space.epsilon());
    // Line searches can take a badly scaled step's misfit for noise.
    if (most > 0) here.noise.observed = std::min(here.noise.observed, measured_noise);
    // A minimum at zero has no rounding to end on.
    if (here.x_norm <= vanished) measured_noise += std::pow(allowed.tight, 3) * here.value_scale();
  }

  // Noise can make one value disagree with the slopes, but not in proportion to the step.
  // `last` stays the last sample taken.
  bool disagrees(Secant& last) {
    const Secant far = last;
    const double error = std::abs(far.misfit), curving = std::abs(far.curving);
    // Only rounding excuses it: the noise that searches have observed may be this very error.
    const double excess = (error - std::abs(far.linear) - 0.002 * curving) / here.noise.relative;
    if (!exact || excess <= 100 * std::abs(here.value)) return false;
    for (const double part : {0.61, 0.23}) {
      last = sample(d, part * share);
      const double drift = std::abs(last.misfit / part - far.misfit);
      // A kink's error is in proportion too, but there the slope changes all at once.
      const bool sudden = share * std::abs(last.slope - far.slope) < 0.2 * curving;
      if (!(drift < 0.05 * error) || (sudden && error < 0.6 * curving)) return false;
      // So is that of terms lost by cancellation, but then the values miss the curvature too.
      if (drift >= 0.02 * curving && excess <= 100 * std::abs(here.start_value())) return false;
    }
    return true;
  }

  // Along -gᵢ / Hᵢᵢ, the slope must halve within a move and a gain that are both negligible. The
  // last sample, at δ = step * d, estimates Hᵢᵢ as |Δgᵢ / δᵢ|.
  Verdict try_diagonal_newton(double step) {
    using enum Elementwise;
    space.map(divide, d, d, change());
    space.map(hypot, d, d, 0);
    space.map(multiply, d, d, here.gradient);
    space.map(unless_nan, d, d, 0);
    space.map(minimum, d, d, size() / step);
    space.map(maximum, d, d, -size() / step);
    const DirectionStats stats = here.cut(d, space.combine(d, {{{-step, &d}}}, here.gradient), 1);
    if (!(stats.slope < 0)) return kMinimum;
    const double shortest = std::max(allowed.tight * here.x_norm, vanished) / stats.norm_inf;
    // A gain near the noise is not worth a search, unless it may be that of a long tail.
    step = std::clamp(4 * noise() / -stats.slope, shortest, 1e3 * shortest);
    step = std::min({step, max_step(d, 1), negligible_gain() / -stats.slope});
    return sample(d, step).slope >= stats.slope / 2 ? kMinimum : search(probe(d), step);
  }

  // CG from a random right-hand side meets d·Hd ≤ 0 as soon as its Lanczos matrix is indefinite.
  Verdict seek_negative_curvature() {
    Index steps = inverse_hessian ? 3 : std::max<Index>(4, here.budget.gradients / 16);
    const Vector r = space.allocate();
    space.randomize(r, 1);
    space.fill(d, 0);
    double length = share * here.size(), square = kInfinity;
    for (int cuts = 0; steps > 0; --steps) {
      here.cut(r, {}, least_normal(space.epsilon()));  // without the held variables
      const Vector z = inverse_hessian ? inverse_hessian(r) : r;
      const double old_square = std::exchange(square, space.dot(r, z));
      const double norm = space.combine(d, {{{1, &z}, {square / old_square, &d}}}, r).norm_inf;
      if (!(norm > 0 && std::isfinite(square))) break;
      here.cut(d, {}, length / norm);
      Secant far = sample(d, length / norm);
      while (!(std::abs(far.misfit) <= 0.01 * std::abs(far.curving) + noise()) && cuts++ < 10)
        far = sample(d, (length /= 16) / norm);
      if (far.curving <= 0) return search(probe(d));
      if (!far.finite()) break;
      space.place(r, r, -square * (far.step / far.curving), change());
    }
    return kMinimum;
  }
};

}  // namespace conjgrad
