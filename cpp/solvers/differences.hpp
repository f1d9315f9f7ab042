// A gradient from values alone.
//
// Each coordinate's step is relative to that coordinate, and grows until the value responds by
// much more than its rounding. Differences are forward until the solver asks for better.
#pragma once

#include <algorithm>
#include <cmath>
#include <memory>
#include <optional>

#include "solvers/objective.hpp"
#include "vector/host_space.hpp"

namespace conjgrad {

template <class T>
class FiniteDifferences final : public Objective {
 public:
  FiniteDifferences(HostSpace<T>& space, Budget& budget, std::unique_ptr<Objective> function)
      : space_(space), budget_(budget), function_(std::move(function)), x_(space.allocate()) {}

  Evaluation evaluate(const Point& point, const Vector& spare) override {
    point.write(space_, x_);
    centre_ = value({x_}, spare);
    if (!std::isfinite(centre_)) return {centre_, nullptr};
    ++budget_.gradients;
    const double x_norm = space_.max_norm(x_);
    x_size_ = x_norm > 0 ? x_norm : 1;
    if (!started_) start_size_ = x_size_;
    // What the other coordinates and one last gradient must have is not free to spend here.
    const Index per_coordinate = central_ ? 2 : 1;
    for (Index i = 0; i < space_.size(); ++i) {
      reserved_ = per_coordinate * (space_.size() - i - 1) + (started_ ? cost() : 0);
      entries<T>(spare)[i] = static_cast<T>(partial(entries<T>(x_)[i]));
      budget_.poll();
    }
    started_ = true;
    return {centre_, spare};
  }

  double value(const Point& point, const Vector& spare) override {
    const double value = function_->value(point, spare);
    precision_.note(value);
    return value;
  }

  Gradient gradient_source() const override {
    return central_ ? Gradient::central_differences : Gradient::forward_differences;
  }
  void refine() override { central_ = true; }
  Index cost() const override { return 1 + (central_ ? 2 : 1) * space_.size(); }

  void exchange(Archive& archive) override {
    archive.number("differences.central", central_);
    archive.number("differences.started", started_);
    archive.number("differences.start_size", start_size_);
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
    coordinate = static_cast<T>(original + step);
    const Difference difference{double{coordinate} - original, value({x_}, nullptr) - centre_};
    coordinate = original;
    return difference;
  }

  double epsilon() const { return precision_.epsilon(space_); }
  double resolution() const { return kResolved * epsilon() * std::abs(centre_); }
  bool affords(Index calls) const { return budget_.values_left() >= reserved_ + calls; }

  // A coordinate near zero may be small by nature, or be added to something large that swallows a
  // step relative to it. In the second case longer steps are right, and two of them agree.
  std::optional<double> by_long_steps(T& coordinate, double step) {
    const Difference up = shift(coordinate, step), down = shift(coordinate, -step);
    const Difference near_up = shift(coordinate, step / 4),
                     near_down = shift(coordinate, -step / 4);
    const double far = central(up, down), near = central(near_up, near_down);
    const double response = std::max(std::abs(up.rise), std::abs(down.rise));
    const double bend = std::abs(up.rise + down.rise - 16 * (near_up.rise + near_down.rise));
    const bool agree = std::abs(far - near) * step < 1e-3 * response && bend < 1e-2 * response;
    // Their errors are as 16 to 1, so this cancels them.
    return agree && response > resolution() ? std::optional((16 * near - far) / 15) : std::nullopt;
  }

  static double central(const Difference& up, const Difference& down) {
    return (up.rise - down.rise) / (up.run - down.run);
  }

  double partial(T& coordinate) {
    const double size = std::isnormal(coordinate) ? std::abs(coordinate) : x_size_;
    if (!central_) {
      const auto [run, rise] = shift(coordinate, std::sqrt(epsilon()) * size);
      if ((std::isfinite(rise) && std::abs(rise) > resolution()) || !affords(2)) return rise / run;
    }
    const double typical = std::max(start_size_, x_size_);
    if (size < 1e-3 * typical && affords(6)) {
      if (const auto slope = by_long_steps(coordinate, std::cbrt(epsilon()) * typical))
        return *slope;
    }
    const double longest = std::max({size, x_size_, 1.0}) / 8;
    for (double step = std::cbrt(epsilon()) * size;;) {
      const Difference up = shift(coordinate, step), down = shift(coordinate, -step);
      // At the edge of the domain only one side exists.
      if (!std::isfinite(up.rise)) return down.rise / down.run;
      if (!std::isfinite(down.rise)) return up.rise / up.run;
      const double response = std::max(std::abs(up.rise), std::abs(down.rise));
      if (response > resolution() || step >= longest || !affords(2)) {
        return central(up, down);
      }
      const double growth = response > 0 ? 3 * std::sqrt(resolution() / response) : 1e3;
      step = std::min(longest, std::max(step * growth, epsilon() * x_size_));
    }
  }

  HostSpace<T>& space_;
  Budget& budget_;
  std::unique_ptr<Objective> function_;
  Vector x_;
  ValuePrecision precision_;
  bool central_ = false;
  bool started_ = false;
  double centre_ = 0;
  double x_size_ = 1;
  double start_size_ = 1;
  Index reserved_ = 0;
};

}  // namespace conjgrad
