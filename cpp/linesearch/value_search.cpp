
#include "linesearch/searches.hpp"

namespace conjgrad {
namespace {

constexpr int kMaxValueTrials = 200;
constexpr double kGoldenSection = 0.3819660112501051;  // (3 - sqrt 5) / 2

double parabola_minimum(const Sample& a, const Sample& b, const Sample& c) {
  const double first = (b.value - a.value) / (b.step - a.step);
  const double second = ((c.value - b.value) / (c.step - b.step) - first) / (c.step - a.step);
  return second > 0 ? (a.step + b.step - first / second) / 2 : kNaN;
}

class ValueSearch {
 public:
  ValueSearch(Line& line, const Search& search, const Noise& noise)
      : line_(line), search_(search), noise_(noise), left_(search.origin), best_(search.origin) {}

  Found run() {
    Ending ending = bracket();
    if (ending == Ending::found) ending = close_in();
    const bool at_edge = left_.value == kInfinity || right_.value == kInfinity;
    if (ending == Ending::found && at_edge && best_.step == 0) ending = Ending::blocked;
    return {
        .ending = ending, .sample = best_, .short_of = at_edge ? Ending::blocked : Ending::found};
  }

 private:
  // A point outside the domain counts as infinitely high.
  Sample at(double step) {
    const double value = line_.value(step);
    return {step, std::isnan(value) ? kInfinity : value, kNaN};
  }

  // Walks downhill until the value rises, leaving `best` between `left` and `right`.
  Ending bracket() {
    bool may_turn = !(search_.origin.slope < 0);
    double step = search_.first_step, slope = kNaN;
    for (Growth growth(search_.cautious);;) {
      if (!line_.affordable()) return Ending::unaffordable;
      right_ = at(std::clamp(step, -search_.max_step, search_.max_step));
      if (right_.value == -kInfinity) return Ending::unbounded;
      const double rise = right_.value - best_.value, noise = noise_.at(best_.value);
      if (rise > noise && may_turn) {
        may_turn = false;
        left_ = right_;
        step = -step;
        continue;
      }
      const bool straight =
          rise >= -noise || std::abs(rise / (right_.step - best_.step) / slope - 1) < 0.01;
      if (rise < -noise) {
        slope = rise / (right_.step - best_.step);
        may_turn = false;
        left_ = std::exchange(best_, right_);
      }
      if (rise > noise || std::abs(step) >= search_.max_step) return Ending::found;
      if (std::abs(step) >= search_.horizon) {
        return rise < -noise ? Ending::unbounded : Ending::found;
      }
      step *= growth.next(straight);
    }
  }

  Ending close_in() {
    if (left_.step > right_.step) std::swap(left_, right_);
    Sample second = left_, third = right_;  // with `best`, the three lowest samples
    if (third.value < second.value) std::swap(second, third);
    double last_move = kInfinity, move_before = kInfinity;
    for (int trial = 0; trial < kMaxValueTrials; ++trial) {
      const double finest =
          std::sqrt(search_.epsilon) * std::abs(best_.step) + search_.epsilon * search_.x_size;
      const double below = left_.step - best_.step, above = right_.step - best_.step;
      const double wider = above > -below ? above : below;
      const bool level =
          std::max(left_.value, right_.value) - best_.value <= noise_.at(best_.value);
      if (std::abs(wider) <= 2 * finest || level) break;
      if (!line_.affordable()) return Ending::unaffordable;

      double move = parabola_minimum(second, best_, third) - best_.step;
      // Parabolas must halve their moves every other trial, or they are not converging.
      if (!(move > below && move < above && std::abs(move) < move_before / 2)) {
        move = kGoldenSection * wider;
      }
      if (std::abs(move) < finest) move = std::copysign(finest, wider);
      move_before = std::exchange(last_move, std::abs(move));

      Sample loser = at(best_.step + move);
      if (loser.value < best_.value) std::swap(loser, best_);
      (loser.step < best_.step ? left_ : right_) = loser;
      if (loser.value < third.value || third.step == best_.step || third.step == second.step) {
        third = loser;
      }
      if (third.value < second.value || second.step == best_.step) std::swap(second, third);
    }
    return best_.value == -kInfinity ? Ending::unbounded : Ending::found;
  }

  Line& line_;
  const Search& search_;
  const Noise& noise_;
  Sample left_, best_, right_;
};

}  // namespace

Found value_search(Line& line, const Search& search, const Noise& noise) {
  return ValueSearch(line, search, noise).run();
}

}  // namespace conjgrad
