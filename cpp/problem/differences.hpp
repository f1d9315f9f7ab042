// A gradient from values alone.
//
// Each coordinate's step starts relative to that coordinate. It grows until the value responds by
// much more than its rounding, and shrinks until the function is smooth across it. Differences are
// forward until the solver asks for better.
#pragma once

#include <algorithm>
#include <cmath>
#include <memory>
#include <optional>
#include <utility>

#include "linesearch/line.hpp"
#include "problem/objective.hpp"
#include "vector/host_space.hpp"

namespace conjgrad {

template <class T>
class FiniteDifferences final : public Objective {
 public:
  FiniteDifferences(HostSpace<T>& space, Budget& budget, std::unique_ptr<Objective> function)
      : space_(space), budget_(budget), function_(std::move(function)), x_(space.allocate()) {}

  Evaluation evaluate(const Point& point, const Vector& spare) override {
    point.write(space_, x_);
    box_ = point.box;
    centre_ = value({x_}, spare);
    if (!std::isfinite(centre_)) return {centre_, nullptr};
    ++budget_.gradients;
    const double x_norm = space_.norm_inf(x_);
    x_size_ = x_norm > 0 ? x_norm : 1;
    if (!started_) start_size_ = x_size_;
    resolved_ = true;
    responded_ = false;
    hidden_slope_ = 0;
    last_largest_rise_ = std::exchange(largest_rise_, 0);
    const Index per_coordinate = central_ ? 2 : 1;
    for (Index i = 0; i < space_.size(); ++i) {
      // What the other coordinates and one last gradient must have is not free to spend here.
      reserved_ = reserve + per_coordinate * (space_.size() - i - 1) + (started_ ? cost() : 0);
      if (box_) fence(i);
      longest_run_ = 0;
      const double slope = partial(entries<T>(x_)[i]);
      entries<T>(spare)[i] = static_cast<T>(slope);
      note_rounding(slope);
      budget_.poll();
    }
    // Where no variable has any effect, none is merely unused. At a value of 0 that is no surprise.
    resolved_ &= responded_ || centre_ == 0;
    started_ = true;
    return {centre_, spare};
  }

  double value(const Point& point, const Vector& spare) override {
    const double value = function_->value(point, spare);
    precision_.note(value);
    return value;
  }

  void select(std::span<const Index> rows) override { function_->select(rows); }

  Gradient gradient_source() const override {
    return central_ ? Gradient::central_differences : Gradient::forward_differences;
  }
  bool resolved() const override { return resolved_; }
  double hidden_slope() const override { return hidden_slope_; }
  void refine() override { central_ = true; }
  Index cost() const override { return 1 + (central_ ? 2 : 1) * space_.size(); }

  void serialize(Archive& archive) override {
    archive.number("differences.central", central_);
    archive.number("differences.resolved", resolved_);
    archive.number("differences.hidden_slope", hidden_slope_);
    archive.number("differences.started", started_);
    archive.number("differences.start_size", start_size_);
    archive.number("differences.largest_rise", largest_rise_);
    archive.number("differences.single", precision_.single);
  }

 private:
  // A difference of this many roundings has three good digits.
  static constexpr double kResolved = 1e3;

  struct Difference {
    double run, rise;
  };

  Difference shift(T& coordinate, double step) {
    const T original = coordinate;
    coordinate = static_cast<T>(std::clamp(original + step, lower_, upper_));
    const Difference difference{double{coordinate} - original, value({x_}, nullptr) - centre_};
    coordinate = original;
    longest_run_ = std::max(longest_run_, std::abs(difference.run));
    responded_ |= difference.rise != 0;
    return difference;
  }

  void note_rounding(double slope) {
    responded_ |= lower_ == upper_;  // a frozen variable owes no response
    const double error = longest_run_ > 0 ? epsilon() * std::abs(centre_) / (8 * longest_run_) : 0;
    if (std::abs(slope) < 100 * error) hidden_slope_ = std::max(hidden_slope_, error);
  }

  double epsilon() const { return precision_.epsilon(space_); }
  double resolution() const { return kResolved * epsilon() * std::abs(centre_); }
  bool affords(Index calls) const { return budget_.values_left() >= reserved_ + calls; }

  // Both ways from the centre.
  struct CentralDifference {
    double step;
    Difference up, down;

    bool finite() const { return std::isfinite(up.rise - down.rise); }
    double response() const { return std::max(std::abs(up.rise), std::abs(down.rise)); }
    double bend() const { return up.rise + down.rise; }
    double slope() const {
      // At the edge of the domain only one side exists.
      if (!std::isfinite(up.rise)) return down.rise / down.run;
      if (!std::isfinite(down.rise)) return up.rise / up.run;
      return (up.rise - down.rise) / (up.run - down.run);
    }
  };

  void fence(Index i) {
    const auto at = [i](const Box::Side& side) {
      return side.entries ? entries<T>(side.entries)[i] : side.uniform;
    };
    lower_ = at(box_->lower);
    upper_ = at(box_->upper);
  }

  // The step itself if it fits; or else toward the further bound, and no further than that.
  double inward(double coordinate, double step) const {
    const double above = upper_ - coordinate, below = coordinate - lower_;
    return step <= above || above >= below ? std::min(step, above) : -std::min(step, below);
  }

  CentralDifference central_difference(T& coordinate, double step) {
    if (coordinate - step >= lower_ && coordinate + step <= upper_) {
      return {step, shift(coordinate, step), shift(coordinate, -step)};
    }
    // By a bound, a parabola through two points on one side stands in for the other.
    const double inside = inward(coordinate, 2 * step);
    const Difference near = shift(coordinate, inside / 2), far = shift(coordinate, inside);
    if (near.run == 0 || near.run == far.run) return {step, far, {-far.run, -far.rise}};
    const double bend = (far.rise / far.run - near.rise / near.run) / (far.run - near.run);
    return {step, near, {-near.run, 2 * bend * near.run * near.run - near.rise}};
  }

  // The slope, if a straddle and one a quarter as wide lie on nearly one parabola.
  std::optional<double> agreed_slope(const CentralDifference& far, const CentralDifference& near,
                                     double tolerance = 1e-3) const {
    const double allowed = tolerance * far.response();
    const bool agree = std::abs(far.slope() - near.slope()) * far.step < allowed &&
                       std::abs(far.bend() - 16 * near.bend()) < 10 * allowed;
    if (!agree || !far.finite() || far.response() <= resolution()) return std::nullopt;
    return (16 * near.slope() - far.slope()) / 15;  // their errors are as 16 to 1
  }

  double partial(T& coordinate) {
    if (lower_ == upper_) return 0;
    const double size = std::isnormal(coordinate) ? std::abs(coordinate) : x_size_;
    if (!central_) {
      const auto [run, rise] = shift(coordinate, inward(coordinate, std::sqrt(epsilon()) * size));
      largest_rise_ = std::fmax(largest_rise_, std::abs(rise));
      // An entry that is small beside the others needs no digits of its own.
      const bool minor = size > 1e-2 * x_size_ && last_largest_rise_ > resolution() / 4;
      if ((std::isfinite(rise) && (minor || std::abs(rise) > resolution())) || !affords(2)) {
        return rise / run;
      }
    }
    // A coordinate near zero may be small by nature, or be added to something large that swallows a
    // step relative to it. In the second case longer steps are right, and two of them agree.
    const double typical = std::max(start_size_, x_size_);
    if (size < 1e-3 * typical && affords(6)) {
      const CentralDifference far = central_difference(coordinate, std::cbrt(epsilon()) * typical);
      if (const auto slope = agreed_slope(far, central_difference(coordinate, far.step / 4))) {
        // Far up the sides of a parabola, the values are too large to show a small slope.
        const double blur = 4 * epsilon() * far.response() / far.step;
        if (std::abs(*slope) > kResolved * blur) return *slope;
        return std::clamp(central(coordinate, size), *slope - blur, *slope + blur);
      }
    }
    return central(coordinate, size);
  }

  double central(T& coordinate, double size) {
    const CentralDifference first = central_difference(coordinate, std::cbrt(epsilon()) * size);
    if (first.finite() && first.response() <= resolution()) return widened(coordinate, first, size);
    // So sharp a bend means a value near zero, or features far finer than the coordinate's size.
    const bool sharp = !(std::abs(first.bend()) < 100 * resolution() + 1e-7 * std::abs(centre_));
    return sharp ? narrowed(coordinate, first, size) : first.slope();
  }

  double widened(T& coordinate, CentralDifference last, double size) {
    // At the origin there is no telling how large x is meant to be.
    const bool unitless = !started_ && x_size_ == 1 && coordinate == 0;
    const double longest = std::max({size, x_size_, 1.0}) / 8;
    while (last.finite() && last.response() <= resolution() && affords(2)) {
      const double limit = unitless && last.response() == 0 ? std::pow(epsilon(), -2) : longest;
      if (last.step >= limit) {
        resolved_ &= last.response() == 0;  // no response at all is a variable that is not used
        break;
      }
      const double growth =
          last.response() > 0 ? 3 * std::sqrt(resolution() / last.response()) : 1e3;
      last = central_difference(coordinate,
                                std::min(limit, std::max(last.step * growth, epsilon() * x_size_)));
    }
    // Across so wide a step the function is no parabola, which would move the minimum.
    const bool wide = central_ && last.step > 1e-3 * size && last.finite() && affords(2);
    if (!wide || std::abs(last.bend()) < resolution() / 10) return last.slope();
    return (4 * central_difference(coordinate, last.step / 2).slope() - last.slope()) / 3;
  }

  double narrowed(T& coordinate, const CentralDifference& first, double size) {
    // On a bound at zero, the size of the rest of x says nothing of this coordinate's.
    if (coordinate == lower_ || coordinate == upper_) {
      size = std::max<double>(std::abs(coordinate), epsilon() * size);
    }
    std::optional<double> rough;  // for features not much wider than the spacing of the floats
    for (CentralDifference far = first; far.step > 64 * epsilon() * size && affords(2);) {
      const CentralDifference near = central_difference(coordinate, far.step / 4);
      if (const auto slope = agreed_slope(far, near)) return *slope;
      if (near.finite() && near.response() <= resolution()) return far.slope();
      if (const auto slope = agreed_slope(far, near, 0.05)) rough = slope;
      far = near;
    }
    return rough.value_or(first.slope());  // with no agreement at all it was noise, or a kink
  }

  HostSpace<T>& space_;
  Budget& budget_;
  std::unique_ptr<Objective> function_;
  Vector x_;
  const Box* box_ = nullptr;
  double lower_ = -kInfinity, upper_ = kInfinity;  // of the coordinate at hand
  ValuePrecision precision_;
  bool central_ = false;
  bool started_ = false;
  bool resolved_ = true;
  bool responded_ = false;
  double hidden_slope_ = 0;
  double longest_run_ = 0;  // of the coordinate at hand
  double centre_ = 0;
  double largest_rise_ = 0, last_largest_rise_ = 0;  // among forward differences
  double x_size_ = 1;
  double start_size_ = 1;
  Index reserved_ = 0;
};

}  // namespace conjgrad
