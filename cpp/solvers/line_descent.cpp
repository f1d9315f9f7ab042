#include "solvers/line_descent.hpp"

#include <utility>

#include "linesearch/slope_search.hpp"
#include "linesearch/value_search.hpp"

namespace conjgrad {

LineDescent::LineDescent(Iterate& here, DescentOptions options,
                         std::unique_ptr<Direction> direction, LineSearch line_search)
    : Descent(here, std::move(options), direction->conjugate()),
      direction_(std::move(direction)),
      line_search_(line_search) {}

bool LineDescent::step() {
  const Aim aim = detour_.slope < 0 ? Aim{std::exchange(detour_, {}), 1} : direction_->aim();
  if (!(aim.heading.slope < 0)) return fail(uphill(aim.heading));
  const Found found = find_step(aim);
  if (found.ending != Ending::found) {
    here_.stay(direction_->workspace().direction);
    return fail(here_.diagnose(found.ending));
  }
  const double step = found.ratio * found.sample.step;
  const Moved moved = here_.advance(direction_->plan(), found.sample, found.ratio);
  shortcut_.record(found.ratio);
  direction_->learn(aim.heading, step, moved);
  last_step = step * aim.unit;
  last_beta = aim.beta;
  return succeed(aim.heading, step, moved, direction_->gain_left());
}

Found LineDescent::find_step(const Aim& aim) {
  const auto [direction, spare] = direction_->workspace();
  Ray ray(here_, direction, spare);
  Search search = here_.search(aim.heading, options_.max_move);
  search.cautious = line_search_ == LineSearch::exact;
  const bool informed = aim.step > 0 && aim.step < search.horizon;
  search.first_step = informed ? aim.step : here_.blind_step(aim.heading, search.cautious);

  if (line_search_ != LineSearch::exact) {
    OneEvaluationRule* shortcut = line_search_ == LineSearch::automatic ? &shortcut_ : nullptr;
    return wolfe_search(ray, search, here_.noise, direction_->flatness(), shortcut);
  }
  if (here_.objective.gradient_source() == Gradient::given) {
    return exact_search(ray, search, here_.noise);
  }
  const Found found = value_search(ray, search, here_.noise);
  if (found.ending != Ending::found) return found;
  // Where values no longer resolve the minimum, differenced slopes still may.
  if (found.sample.step == 0) return exact_search(ray, search, here_.noise);
  if (!ray.affordable()) return {Ending::unaffordable};
  const Sample sample = ray.sample(found.sample.step);
  return {sample.finite() ? Ending::found : Ending::blocked, sample};
}

bool LineDescent::follow(const Heading& heading) {
  detour_ = heading;
  return true;
}

void LineDescent::exchange(Archive& archive) {
  Descent::exchange(archive);
  direction_->exchange(archive);
  archive.number("shortcut.inherited", shortcut_.inherited);
  archive.number("detour.slope", detour_.slope);
  archive.number("detour.square", detour_.square);
  archive.number("detour.reach", detour_.reach);
  if (detour_.slope < 0) archive.vector("detour.d", direction_->workspace().direction);
}

}  // namespace conjgrad
