#include "linesearch/searches.hpp"
#include "minimize/line_descent.hpp"

namespace conjgrad {

std::pair<Status, double> line_minimize(Iterate& here, const Vector& direction) {
  Space& space = here.space;
  const bool has_gradient = here.objective.exact();
  has_gradient ? here.start() : here.start_without_gradient();

  const double slope = has_gradient ? space.dot(here.gradient, direction) : 0;
  const double sign = slope > 0 ? -1 : 1;
  const Vector downhill = space.allocate(), spare = space.allocate();
  DirectionStats stats = space.combine(downhill, {{{sign, &direction}}}, direction);
  stats.slope = sign * slope;

  Ray ray(here, downhill, spare);
  const double first_step = std::min(1.0, here.default_step(stats));
  Search search = here.search(here.project(downhill, stats, first_step), kInfinity);
  search.cautious = true;
  // A zero slope does not say whether this is a minimum, nor which way to go.
  const Found found =
      slope != 0 ? exact_search(ray, search, here.noise) : value_search(ray, search, here.noise);

  const bool success = found.ending == Ending::found || found.ending == Ending::unresolved;
  const double step = success ? found.sample.step : here.best_step();
  space.place(here.x, here.x, step, downhill);
  if (success && slope != 0 && step != 0) {
    here.value = found.sample.value;
    space.copy(here.gradient, here.trial_gradient());
    // A wrong gradient can vanish while the values still fall.
    const double gain = here.start_value() - here.value;
    if (gain > 1e6 * here.noise.at(here.value) &&
        here.value_at(downhill, step / 1000, spare) < here.value - 1e-4 * gain) {
      return {Status::gradient_mismatch, sign * step};
    }
  } else if (step != 0) {
    here.value = success ? found.sample.value : here.best_value();
    if (has_gradient) here.evaluate();
  }
  if (found.short_of == Ending::blocked || found.short_of == Ending::contradicted) {
    return {here.diagnose(found.short_of), sign * step};
  }
  return {success ? Status::converged : here.diagnose(found.ending), sign * step};
}

}  // namespace conjgrad
