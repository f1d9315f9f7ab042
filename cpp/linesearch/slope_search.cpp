#include "linesearch/interpolation.hpp"
#include "linesearch/searches.hpp"

namespace conjgrad {
namespace {

constexpr int kMaxTrials = 120;

// The line falls at `low`. Once there is a `high`, a minimum lies between the two.
class Bracket {
 public:
  Bracket(Line& line, const Search& search, Noise& noise)
      : line_(line), search_(search), noise_(noise), low_(search.origin), last_(search.origin) {}

  // The next sample; nothing once the search can go no further.
  std::optional<Sample> next() {
    if (trials_ >= kMaxTrials || collapsed() || unbounded() || origin_suspect())
      return std::nullopt;
    affordable_ = line_.affordable();
    if (!affordable_) return std::nullopt;
    const double step = trials_ == 0 ? search_.first_step : high_ ? inner_step() : outer_step();
    before_last_ = last_;
    last_ = line_.sample(std::min(step, search_.max_step));
    ++trials_;
    learn_noise();
    return last_;
  }

  double noise() const { return noise_.at(search_.origin.value); }

  bool no_higher(const Sample& trial) const {
    return trial.finite() && trial.value <= lowest_value() + noise();
  }

  bool falls_enough(const Sample& trial) const {
    const double promised = (trial.step - low_.step) * low_.slope;
    // Past the minimum and level again may be a plateau, unless it gained a fair share of that.
    const double share = trial.slope >= 0 && trial.slope < -1e-3 * low_.slope ? 0.1 : 1e-4;
    return trial.finite() && trial.value <= lowest_value() + share * promised + noise();
  }

  // Makes the last sample the low end if `lower` and the line still falls there, else the high end.
  void narrow(bool lower) {
    const double width_before = width();
    if (lower && last_.slope < 0) {
      low_ = last_;
    } else {
      high_ = last_;
    }
    if (lower && (!best_ || better(last_, *best_))) best_ = last_;
    const bool flatter = std::abs(last_.slope) < std::abs(before_last_.slope) / 4;
    slow_trials_ = width() > width_before / 2 && !flatter ? slow_trials_ + 1 : 0;
    not_finite_ = last_.finite() ? 0 : not_finite_ + 1;
  }

  bool at_cap() const { return low_.step >= search_.max_step; }

  // Whether the last two samples place the minimum closer to the last than x can resolve.
  bool resolved() const {
    const bool linear = std::abs(last_.step - before_last_.step) < 1e-3 * last_.step ||
                        std::abs(trapezoid_error(before_last_, last_)) <= noise();
    const double correction = std::abs(secant_minimum(before_last_, last_) - last_.step);
    return linear && correction <= search_.epsilon * (search_.x_size + last_.step);
  }

  // Whether slopes that are all but zero have stopped rising in step order.
  bool slope_is_noise() const {
    return high_ && high_->slope >= 0 && (last_.slope < low_.slope || last_.slope > high_->slope) &&
           std::max(-low_.slope, high_->slope) < -1e-4 * search_.origin.slope;
  }

  // Ends a search that met no stopping rule: at the best sample if that is progress.
  Found give_up() {
    if (!affordable_) return {Ending::unaffordable};
    if (unbounded()) return {Ending::unbounded};
    if (origin_suspect()) return {Ending::unresolved};
    const Sample& origin = search_.origin;
    const Ending cause = obstacle();
    if (best_ && (best_->value < origin.value - noise() ||
                  std::abs(best_->slope) < std::abs(origin.slope) / 2)) {
      if (best_->step != last_.step) {
        if (!line_.affordable()) return {Ending::unaffordable};
        last_ = line_.sample(best_->step);
      }
      return {.ending = last_.finite() ? Ending::found : Ending::blocked,
              .sample = last_,
              .short_of = cause};
    }
    return {cause};
  }

 private:
  double width() const { return high_ ? high_->step - low_.step : kInfinity; }

  Ending obstacle() const {
    if (!high_) return Ending::unresolved;
    if (!high_->finite()) return Ending::blocked;
    // Either the line falls at both ends, or the slopes led away from the lowest value.
    const bool left_behind = best_ && best_->value < low_.value - 1e3 * noise() &&
                             best_->step - high_->step > search_.short_step;
    return left_behind || (contradicted_ && high_->slope < 0) ? Ending::contradicted
                                                              : Ending::unresolved;
  }

  // Rises within noise must not add up.
  double lowest_value() const { return std::min(low_.value, search_.origin.value); }

  bool better(const Sample& a, const Sample& b) const {
    const bool tie = std::abs(a.value - b.value) <= noise();
    return tie ? std::abs(a.slope) < std::abs(b.slope) : a.value < b.value;
  }

  bool unbounded() const {
    return last_.value == -kInfinity || (!high_ && low_.step >= search_.horizon);
  }

  // A search that only backtracks toward an interpolated origin is measuring that one's error.
  bool origin_suspect() const { return search_.interpolated && trials_ >= 4 && low_.step == 0; }

  // Small entries of x resolve finer steps than its largest does, so they get a few trials more.
  bool collapsed() const {
    if (!high_) return false;
    const double finest = search_.epsilon * (high_->step + (trials_ > 5 ? search_.x_size : 0));
    return width() <= 2 * finest;
  }

  double outer_step() {
    const double predicted = predicted_minimum(before_last_, low_, noise());
    const bool straight = std::abs(low_.slope - before_last_.slope) < -0.01 * low_.slope;
    const double expanded = growth_.next(straight) * low_.step;
    if (!(predicted > low_.step)) return expanded;
    const double stride = low_.step - before_last_.step;
    // On an exponential tail the predictions advance only linearly, so the stride must double.
    const double least = trials_ > 2 ? low_.step + 2 * stride : 0;
    return std::max(least, std::min(predicted, (search_.cautious ? 2 : 25) * expanded));
  }

  double inner_step() const {
    if (!high_->finite())
      return low_.step + width() / (low_.step > 0 ? 2 : expansion(not_finite_ + 3));
    const auto inside = [&](double step) { return step > low_.step && step < high_->step; };
    if (slow_trials_ < 2) {
      // The last two samples are the most local, and converge fastest.
      const bool closing = before_last_.finite() && last_.finite() &&
                           std::abs(last_.step - before_last_.step) < width();
      const double local = closing ? predicted_minimum(before_last_, last_, noise()) : kNaN;
      if (inside(local)) return local;
      const double predicted = predicted_minimum(low_, *high_, noise());
      if (inside(predicted)) return predicted;
    }
    // Halve the bracket: in decades, if it spans several.
    const bool wide = low_.step > 0 && high_->step > 16 * low_.step;
    return wide ? std::sqrt(low_.step) * std::sqrt(high_->step) : low_.step + width() / 2;
  }

  // Values that do not fall as the slopes say mean a maximum, a wrong gradient, or noise. It is
  // noise if the step is short, and the misfit slight or quite unlike what any slope would make.
  void learn_noise() {
    if (!last_.finite()) return;
    noise_.refute(low_, last_);
    const double stride = last_.step - low_.step, rise = last_.value - low_.value;
    const double misfit = std::abs(trapezoid_error(low_, last_));
    if (misfit <= noise()) return;
    const double steepest = std::max(std::abs(low_.slope), std::abs(last_.slope));
    const bool falling = std::abs(last_.slope - low_.slope) < steepest / 2;
    const bool slight = misfit < 100 * noise_.relative * std::abs(low_.value);
    const bool erratic = falling && (rise == 0 || rise > 4 * stride * steepest);
    const bool from_interpolated =
        search_.interpolated && low_.step == 0;  // which has an error of its own
    const bool local = (slight || (erratic && !from_interpolated)) && stride < search_.short_step;
    // A value near zero may be a difference of terms as large as ever, as cosh(x) - 1 is.
    const bool cancelling = misfit < noise_.cancelled && stride < search_.unresolved_step;
    if ((local || cancelling) && misfit < noise_.ceiling) {
      noise_.observed = (erratic ? 4 : 2) * misfit;
      if (high_ && no_higher(*high_) && high_->slope < 0) high_.reset();  // noise had set it
    } else if (rise > noise() && last_.slope < 0 &&
               stride > std::sqrt(search_.epsilon) * search_.x_size) {
      contradicted_ = true;
    }
  }

  Line& line_;
  const Search& search_;
  Noise& noise_;
  Sample low_, last_, before_last_;
  std::optional<Sample> high_, best_;
  Growth growth_{search_.cautious};
  int trials_ = 0;
  int slow_trials_ = 0;  // in a row, that hardly narrowed the bracket
  int not_finite_ = 0;   // samples in a row that were not finite
  bool affordable_ = true;
  bool contradicted_ = false;
};

}  // namespace

Found wolfe_search(Line& line, const Search& search, Noise& noise, double c2,
                   OneEvaluationRule* shortcut) {
  Bracket bracket(line, search, noise);
  while (const auto trial = bracket.next()) {
    if (shortcut && trial->finite()) {
      const auto ratio = shortcut->ratio(search.origin, *trial, bracket.noise());
      if (ratio && *ratio * trial->step <= search.max_step) return {Ending::found, *trial, *ratio};
    }
    const bool lower = bracket.falls_enough(*trial);
    if (lower && std::abs(trial->slope) <= -c2 * search.origin.slope) {
      return {Ending::found, *trial};
    }
    bracket.narrow(lower);
    if (bracket.at_cap()) return {Ending::found, *trial};
  }
  return bracket.give_up();
}

Found exact_search(Line& line, const Search& search, Noise& noise) {
  const double flat = -16 * search.epsilon * search.origin.slope;
  Bracket bracket(line, search, noise);
  while (const auto trial = bracket.next()) {
    if (bracket.falls_enough(*trial) &&
        (std::abs(trial->slope) <= flat || bracket.resolved() || bracket.slope_is_noise())) {
      return {Ending::found, *trial};
    }
    bracket.narrow(bracket.no_higher(*trial));
    if (bracket.at_cap()) return {Ending::found, *trial};
  }
  return bracket.give_up();
}

}  // namespace conjgrad
