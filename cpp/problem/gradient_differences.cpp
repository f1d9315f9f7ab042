// A gradient from values alone.
//
// Each coordinate's step starts relative to that coordinate. It grows until the value responds by
// much more than its rounding, and shrinks until the function is smooth across it. Differences are
// forward until the solver asks for better.

#include "problem/differences.hpp"

namespace conjgrad {
namespace {

class GradientDifferences final : public Objective {
 public:
  GradientDifferences(Space& space, Budget& budget, std::unique_ptr<Objective> function)
      : space_(space),
        budget_(budget),
        function_(std::move(function)),
        engine_(budget, space.size(), !is_double(space.epsilon())),
        x_(space.allocate()) {}

  Evaluation evaluate(const Point& point, const Vector& spare) override {
    point.write(space_, x_);
    const double x_norm = space_.norm_inf(x_);
    centre_ = std::isnan(x_norm) ? kNaN : value({x_}, spare);
    if (!std::isfinite(centre_)) return {centre_, nullptr};
    ++budget_.gradients;
    x_size_ = x_norm > 0 ? x_norm : 1;
    if (!started_) start_size_ = x_size_;
    resolved_ = true;
    responded_ = false;
    hidden_slope_ = 0;
    last_largest_rise_ = std::exchange(largest_rise_, 0);
    // One last gradient must stay affordable.
    const Index kept = reserve + (started_ ? cost() : 0);
    engine_.for_coordinates(point.box, engine_.central, kept, [&](Index j) {
      index_ = j;
      longest_run_ = 0;
      const double slope = derivative(HostEntries(space_, x_)[j]);
      HostEntries(space_, spare).set(j, slope);
      note_rounding(slope);
    });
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
    return engine_.central ? Gradient::central_differences : Gradient::forward_differences;
  }
  bool resolved() const override { return resolved_; }
  double hidden_slope() const override { return hidden_slope_; }
  void refine() override { engine_.central = true; }
  bool allow_for(double noise) override {
    const double before = resolution();
    noise_ = noise;
    return resolution() > 10 * before || resolution() < before / 10;
  }
  Index cost() const override { return 1 + engine_.cost(engine_.central); }

  void serialize(Archive& archive) override {
    archive.number("differences.central", engine_.central);
    archive.number("differences.resolved", resolved_);
    archive.number("differences.hidden_slope", hidden_slope_);
    archive.number("differences.noise", noise_);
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

  Difference shift(double step) {
    Difference difference;
    difference.run = engine_.shift({space_, x_}, index_, step,
                                   [&] { difference.rise = value({x_}, nullptr) - centre_; });
    longest_run_ = std::max(longest_run_, std::abs(difference.run));
    responded_ |= difference.rise != 0;
    return difference;
  }

  void note_rounding(double slope) {
    responded_ |= engine_.lower == engine_.upper;  // a frozen variable owes no response
    const double error = longest_run_ > 0 ? epsilon() * std::abs(centre_) / (8 * longest_run_) : 0;
    if (std::abs(slope) < 100 * error) hidden_slope_ = std::max(hidden_slope_, error);
  }

  double epsilon() const { return precision_.epsilon(space_); }
  double resolution() const { return kResolved * std::max(epsilon() * std::abs(centre_), noise_); }

  // Both ways from the centre.
  struct CentralDifference {
    double step;
    Difference up, down;

    bool finite() const { return std::isfinite(up.rise - down.rise); }
    double response() const { return std::max(std::abs(up.rise), std::abs(down.rise)); }
    double second() const { return up.rise + down.rise; }
    double slope() const {
      // At the edge of the domain only one side exists.
      if (!std::isfinite(up.rise)) return down.rise / down.run;
      if (!std::isfinite(down.rise)) return up.rise / up.run;
      return (up.rise - down.rise) / (up.run - down.run);
    }
  };

  CentralDifference central_difference(double coordinate, double step) {
    if (coordinate - step >= engine_.lower && coordinate + step <= engine_.upper) {
      return {step, shift(step), shift(-step)};
    }
    // By a bound, a parabola through two points on one side stands in for the other.
    const double inside = engine_.inward(coordinate, 2 * step);
    const Difference near = shift(inside / 2), far = shift(inside);
    if (near.run == 0 || near.run == far.run) return {step, far, {-far.run, -far.rise}};
    const double second = (far.rise / far.run - near.rise / near.run) / (far.run - near.run);
    return {step, near, {-near.run, 2 * second * near.run * near.run - near.rise}};
  }

  // The slope, if a central difference and one a quarter as wide lie on nearly one parabola.
  std::optional<double> agreed_slope(const CentralDifference& far, const CentralDifference& near,
                                     double tolerance = 1e-3) const {
    const double allowed = tolerance * far.response();
    const bool agree = std::abs(far.slope() - near.slope()) * far.step < allowed &&
                       std::abs(far.second() - 16 * near.second()) < 10 * allowed;
    if (!agree || !far.finite() || far.response() <= resolution()) return std::nullopt;
    return (16 * near.slope() - far.slope()) / 15;  // their errors are as 16 to 1
  }

  double derivative(double coordinate) {
    if (engine_.lower == engine_.upper) return 0;
    const double size =
        std::abs(coordinate) >= least_normal(space_.epsilon()) ? std::abs(coordinate) : x_size_;
    if (!engine_.central) {
      const auto [run, rise] = shift(engine_.inward(coordinate, std::sqrt(epsilon()) * size));
      largest_rise_ = std::fmax(largest_rise_, std::abs(rise));
      // An entry that is small beside the others needs no digits of its own.
      const bool minor = size > 1e-2 * x_size_ && last_largest_rise_ > resolution() / 4;
      // At zero, the step came from other variables, and may be far too long.
      const bool local = coordinate != 0 || centre_ == 0 ? std::isfinite(rise)
                                                         : std::abs(rise) < std::abs(centre_);
      if ((local && (minor || std::abs(rise) > resolution())) || !engine_.affords(2)) {
        return rise / run;
      }
    }
    // A coordinate near zero may be small by nature, or be added to something large whose rounding
    // exceeds a step relative to it. In the second case longer steps are right, and two of them
    // agree.
    const double typical = std::max(start_size_, x_size_);
    if (size < 1e-3 * typical && engine_.affords(6)) {
      const CentralDifference far = central_difference(coordinate, std::cbrt(epsilon()) * typical);
      if (const auto slope = agreed_slope(far, central_difference(coordinate, far.step / 4))) {
        // The rounding of f(x ± h) can exceed a small slope's share of it.
        const double blur = 4 * epsilon() * far.response() / far.step;
        if (std::abs(*slope) > kResolved * blur) return *slope;
        return std::clamp(central(coordinate, size), *slope - blur, *slope + blur);
      }
    }
    return central(coordinate, size);
  }

  double central(double coordinate, double size) {
    const CentralDifference first = central_difference(coordinate, std::cbrt(epsilon()) * size);
    if (first.finite() && first.response() <= resolution()) return widened(coordinate, first, size);
    // Such a curvature means a value near zero, or features far finer than the coordinate's size.
    const bool sharp = !(std::abs(first.second()) < 100 * resolution() + 1e-7 * std::abs(centre_));
    return sharp ? narrowed(coordinate, first, size) : first.slope();
  }

  double widened(double coordinate, CentralDifference last, double size) {
    // At the origin there is no telling how large x is meant to be.
    const bool unitless = !started_ && x_size_ == 1 && coordinate == 0;
    const double longest = std::max({size, x_size_, 1.0}) / 8;
    while (last.finite() && last.response() <= resolution() && engine_.affords(2)) {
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
    const bool wide =
        engine_.central && last.step > 1e-3 * size && last.finite() && engine_.affords(2);
    if (!wide || std::abs(last.second()) < resolution() / 10) return last.slope();
    return (4 * central_difference(coordinate, last.step / 2).slope() - last.slope()) / 3;
  }

  double narrowed(double coordinate, const CentralDifference& first, double size) {
    // At zero or on a bound, the size of the rest of x says nothing of this coordinate's.
    if (coordinate == 0 || coordinate == engine_.lower || coordinate == engine_.upper) {
      size = std::max<double>(std::abs(coordinate), epsilon() * size);
    }
    std::optional<double> coarse;  // for features not much wider than the spacing of the floats
    for (CentralDifference far = first; far.step > 64 * epsilon() * size && engine_.affords(2);) {
      const CentralDifference near = central_difference(coordinate, far.step / 4);
      if (const auto slope = agreed_slope(far, near)) return *slope;
      if (near.finite() && near.response() <= resolution()) return far.slope();
      if (const auto slope = agreed_slope(far, near, 0.05)) coarse = slope;
      far = near;
    }
    return coarse.value_or(first.slope());  // with no agreement at all it was noise, or a kink
  }

  Space& space_;
  Budget& budget_;
  std::unique_ptr<Objective> function_;
  Differences engine_;
  Vector x_;
  Index index_ = 0;  // of the coordinate at hand
  ValuePrecision precision_;
  bool started_ = false;
  bool resolved_ = true;
  bool responded_ = false;
  double hidden_slope_ = 0;
  double noise_ = 0;        // of the values, as the verifier last measured it
  double longest_run_ = 0;  // of the coordinate at hand
  double centre_ = 0;
  double largest_rise_ = 0, last_largest_rise_ = 0;  // among forward differences
  double x_size_ = 1;
  double start_size_ = 1;
};

}  // namespace

std::unique_ptr<Objective> with_differences(Space& space, Budget& budget,
                                            std::unique_ptr<Objective> function) {
  return std::make_unique<GradientDifferences>(space, budget, std::move(function));
}

}  // namespace conjgrad
