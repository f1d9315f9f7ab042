// Minimising, on any space.
#pragma once

#include "api/progress.hpp"
#include "api/schedule.hpp"

namespace conjgrad {

// The objective counts its calls in the budget that it is given.
using MakeObjective = std::function<std::unique_ptr<Objective>(Budget&)>;

// One run, which may be taken in parts. It copies x0; the caller keeps the rest alive.
class Minimizer {
 public:
  Minimizer(Space& space, const MakeObjective& make, const Vector& x0, const Options& options,
            const Context& context);

  // One of these three comes first. `resume` takes what `checkpoint` gave, and its limits, but for
  // `epochs`, count from there. `restore` takes what `save` gave.
  void start() { here_.start(); }
  void resume(Checkpoint checkpoint);
  void restore(Checkpoint saved) { load(std::move(saved), false); }

  // Steps until an ending. After Status::stopped it may be called again.
  Status run(const Callback& callback = {});
  // Settles on an evaluated point, the best one if the run failed, and returns the final status.
  Status finish(Status status);
  // Its vectors are the run's own.
  Outcome outcome(Status status);
  Progress progress();
  // During a callback, or after `run` has returned or thrown.
  Checkpoint checkpoint() { return store(true); }

  // After `finish`, or between epochs with a given rate, for a caller that keeps x itself.
  Checkpoint save() { return store(false); }

  // Begins the counts and the clock anew, with this limit on steps.
  void renew(Index steps) { budget_.renew({.iterations = steps}); }
  // As BatchDescent's.
  double run_epoch(double factor);

 private:
  std::unique_ptr<Optimizer> make_optimizer(const Options& options);
  void serialize(Archive state, Archive exact, bool position);
  Checkpoint store(bool position);
  void load(Checkpoint saved, bool position);

  const Options options_;
  const Method method_;
  Schedule schedule_;
  Budget budget_;
  std::unique_ptr<Objective> objective_;
  Iterate here_;
  std::unique_ptr<Optimizer> optimizer_;
  History history_;
};

// The nearest minimum along x + step * direction, and that step. The gradient may be null.
std::pair<Outcome, double> line_minimize(Space& space, const MakeObjective& make, const Vector& x,
                                         const Vector& direction, const Context& context);

// Dense, by differences of the gradient or of the values, on a host space.
std::vector<double> hessian(Space& space, const MakeObjective& make, const Vector& x,
                            const Context& context);

struct GradientReport {
  bool ok;
  double error;  // the worst relative disagreement with differences of the values
  double tolerance;
};

GradientReport check_gradient(Space& space, const MakeObjective& make, const Vector& x);

}  // namespace conjgrad
