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
  const Vector direction = direction_->workspace().direction;
  const double likeliest = first_step(aim), cap = options_.max_move / aim.heading.reach;
  Iterate::Chord line = here_.chord(direction, aim.heading, std::min(boldness_ * likeliest, cap));
  line.step = std::clamp(likeliest, line.step, line.room);
  if (!(line.heading.slope < 0)) return fail(Status::precision_limit);

  const Found found = search_along(line);
  if (found.ending != Ending::found) {
    here_.stay(direction);
    return fail(here_.diagnose(found.ending));
  }
  const double step = found.ratio * found.sample.step;
  const Moved moved = here_.advance(direction_->plan(), found.sample, found.ratio);
  shortcut_.record(found.ratio);
  direction_->learn(line.heading, step, moved);
  if (here_.box) adapt_boldness(line, found.sample);
  last_step = step * aim.unit;
  last_beta = aim.beta;
  return succeed(line.heading, step, moved, direction_->gain_left());
}

double LineDescent::first_step(const Aim& aim) const {
  const bool informed = aim.step > 0 && aim.step * aim.heading.reach < here_.horizon();
  const bool cautious = line_search_ == LineSearch::exact;
  return informed ? aim.step : here_.blind_step(aim.heading, cautious);
}

// A chord that is too long leaves the valley, and its search then reaches no bound at all. One that
// is too short ends while the line is still steep.
void LineDescent::adapt_boldness(const Iterate::Chord& line, const Sample& taken) {
  if (taken.step < line.room && line.cut) {
    boldness_ = std::min(boldness_, 1.0) * std::clamp(taken.step / line.room, 1e-3, 0.25);
  } else if (taken.step >= line.room && taken.slope < 0.9 * line.heading.slope) {
    boldness_ = std::min(4 * boldness_ * std::max(taken.step / line.step, 1.0), 1e8);
  } else {
    boldness_ = std::min(8 * boldness_, 1.0);
  }
}

Found LineDescent::search_along(const Iterate::Chord& line) {
  const auto [direction, spare] = direction_->workspace();
  Ray ray(here_, direction, spare);
  Search search = here_.search(line, options_.max_move);
  search.cautious = line_search_ == LineSearch::exact;

  if (line_search_ != LineSearch::exact) {
    const double flatness = line.cut ? 0.9 : direction_->flatness();
    return wolfe_search(ray, search, here_.noise, flatness,
                        may_interpolate(line) ? &shortcut_ : nullptr);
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

bool LineDescent::may_interpolate(const Iterate::Chord& line) const {
  // Only the very end of a chord is on its bounds, and that is worth more than a line minimum.
  if (line_search_ != LineSearch::automatic || line.cut) return false;
  const Budget& budget = here_.budget;
  if (options_.end_evaluated && budget.iterations + 1 == budget.limits().iterations) return false;
  // Where values are lost in rounding, so are their differences, which interpolation magnifies.
  return here_.objective.gradient_source() == Gradient::given ||
         -line.step * line.heading.slope >= 100 * here_.noise.at(here_.value);
}

bool LineDescent::follow(const Heading& heading) {
  detour_ = heading;
  return true;
}

void LineDescent::exchange(Archive& archive) {
  Descent::exchange(archive);
  direction_->exchange(archive);
  archive.number("shortcut.inherited", shortcut_.inherited);
  archive.number("boldness", boldness_);
  archive.number("detour.slope", detour_.slope);
  archive.number("detour.square", detour_.square);
  archive.number("detour.reach", detour_.reach);
  if (detour_.slope < 0) archive.vector("detour.d", direction_->workspace().direction);
}

}  // namespace conjgrad
