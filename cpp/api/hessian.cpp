// A dense Hessian by central differences, with Richardson's extrapolation from steps h and h / 2.
#include "api/minimize.hpp"

namespace conjgrad {
namespace {

class DenseHessian {
 public:
  DenseHessian(Space& space, Objective& objective, Budget& budget, const Vector& x)
      : here_(space, objective, budget, x),
        size_(space.size()),
        given_(objective.exact()),
        x_(space, here_.x),
        move_(space.allocate()),
        spare_(space.allocate()) {
    given_ ? here_.start() : here_.start_without_gradient();
    measure_noise();
    space.fill(move_, 0);
  }

  std::vector<double> matrix() {
    std::vector<double> H(size_ * size_);
    for (Index i = 0; i < size_; ++i) {
      const auto [far, near] = find_step(i);
      for (Index j = 0; given_ && j < size_; ++j) {
        const double half = extrapolate(far.column[j], near.column[j]) / 2;
        H[i * size_ + j] += half, H[j * size_ + i] += half;
      }
      if (given_) continue;
      H[i * size_ + i] = extrapolate(far.curvature, near.curvature);
      axes_.push_back({far, near});
      for (Index j = 0; j < i; ++j) H[i * size_ + j] = H[j * size_ + i] = off_diagonal(i, j);
    }
    return H;
  }

 private:
  // From x ± step along one axis.
  struct Section {
    double step, curvature, rounding;
    double noise;                // the part of `rounding` that was measured
    std::vector<double> column;  // given a gradient
  };
  using Axis = std::array<Section, 2>;

  static double extrapolate(double far, double near) { return near + (near - far) / 3; }

  // Terms that cancel inside f leave far more than ε |f|. Second differences over some roundings
  // of x show that: in the value, or in each entry of a given gradient.
  void measure_noise() {
    Space& space = here_.space;
    for (int seed = 0; seed < 3; ++seed) {
      space.randomize(move_, seed);
      space.map(Elementwise::multiply, move_, move_, here_.x);
      std::vector<double> second(size_);
      for (const double step : {64 * space.epsilon(), -64 * space.epsilon()}) {
        const auto [value, gradient, slope] = along(step);
        if (!gradient) {
          for (double& sum : second) sum += given_ ? kNaN : value - here_.value;
          continue;
        }
        const HostEntries there(space, gradient), origin(space, here_.whole_gradient);
        for (Index j = 0; j < size_; ++j) second[j] += there[j] - origin[j];
      }
      for (Index j = 0; j < size_; ++j) {
        if (std::isfinite(second[j])) noise_[j] = std::max(noise_[j], std::abs(second[j]));
      }
    }
  }

  // The gradient is lent until the next call.
  Evaluation along(double step) {
    here_.budget.poll();
    return given_ ? here_.objective.evaluate({here_.x, step, move_}, spare_)
                  : Evaluation{here_.value_at(move_, step, spare_), nullptr};
  }

  Evaluation at(std::initializer_list<std::pair<Index, double>> steps) {
    const HostEntries move(here_.space, move_);
    for (const auto& [i, step] : steps) move.set(i, step);
    const Evaluation found = along(1);
    for (const auto& [i, step] : steps) move.set(i, 0);
    return found;
  }

  Section section(Index i, double step) {
    Section out{step, 0, 0, noise_[i] / step / (given_ ? 1 : step),
                std::vector<double>(given_ ? size_ : 0)};
    double size = given_ ? 0 : 2 * std::abs(here_.value) / step;
    for (const double sign : {1, -1}) {
      const auto [value, gradient, slope] = at({{i, sign * step}});
      for (Index j = 0; given_ && j < size_; ++j)
        out.column[j] +=
            gradient ? sign * HostEntries(here_.space, gradient)[j] / (2 * step) : kNaN;
      if (given_ && gradient) size += std::abs(HostEntries(here_.space, gradient)[i]);
      if (!given_)
        out.curvature += (value - here_.value) / step / step, size += std::abs(value) / step;
    }
    if (given_) out.curvature = out.column[i];
    out.rounding = out.noise + here_.epsilon() * (size + std::abs(out.curvature * x_[i])) / step;
    return out;
  }

  Axis sections(Index i, double step) { return {section(i, step), section(i, step / 2)}; }

  // Of an entry's relative error.
  double enough() const { return std::pow(here_.epsilon(), given_ ? 0.5 : 0.4); }

  // Steps are powers of two, so that x ± step is nearly always exact. They grow while rounding
  // exceeds the truncation error, and shrink while it does not, until both are small.
  Axis find_step(Index i) {
    const double epsilon = here_.epsilon(), enough = this->enough();
    double step = std::pow(epsilon, given_ ? 0.3 : 0.2) / unit_for(std::abs(x_[i])),
           least = kInfinity;
    std::optional<Axis> best;
    bool blocked = false;
    for (int trial = 0, way = 0; trial < 40 && step > 8 * here_.space.epsilon() * std::abs(x_[i]);
         ++trial) {
      Axis axis = sections(i, 1 / unit_for(step));
      const auto& [far, near] = axis;
      const double truncation = std::abs(far.curvature - near.curvature),
                   scale = std::abs(near.curvature);
      // Extrapolation squares the relative truncation error.
      const double error = near.rounding / scale + std::pow(truncation / scale, 2);
      const bool finite = std::isfinite(truncation);
      blocked |= !finite;
      const int wanted =
          finite && truncation <= 8 * near.rounding + std::sqrt(enough) * scale / 4 ? 1 : -1;
      if (finite && (!best || error < least))
        least = std::fmin(error, kInfinity), best = std::move(axis);
      if (least < enough || (best && wanted == -way) || (least == kInfinity && best && trial > 12))
        break;
      way = wanted;
      step *= std::pow(scale > 0 && finite && error < 1 ? 4 : 32, way);
    }
    if (!best)
      throw std::invalid_argument("fun is not finite on both sides of x[" + std::to_string(i) +
                                  "]");
    if (const Section& near = (*best)[1];
        blocked && near.noise > std::max(0.99 * near.rounding, 0.1 * std::abs(near.curvature))) {
      throw std::invalid_argument("x[" + std::to_string(i) +
                                  "] is too near the edge of fun's domain for its curvature to "
                                  "show above fun's rounding");
    }
    return *std::move(best);
  }

  // Along an axis that is exactly a parabola, the step may be far too long for a cross term.
  double off_diagonal(Index i, Index j) {
    const auto rise = [&](Index k) {
      return std::abs(axes_[k][1].curvature) * axes_[k][1].step * axes_[k][1].step;
    };
    for (;;) {
      const double far = mixed(i, j, 0), near = mixed(i, j, 1);
      const double scale = std::sqrt(rise(i) * rise(j)) / axes_[i][1].step / axes_[j][1].step;
      if (std::abs(far - near) > std::sqrt(enough()) * std::max(scale, std::abs(near))) {
        const Index k = rise(i) > rise(j) ? i : j;
        Axis shorter = sections(k, axes_[k][0].step / 16);
        if (shorter[1].rounding < enough() * std::abs(shorter[1].curvature)) {
          axes_[k] = std::move(shorter);
          continue;
        }
      }
      return extrapolate(far, near);
    }
  }

  // δᵀHδ along the diagonal of two axes, less what they give alone.
  double mixed(Index i, Index j, int level) {
    const double a = axes_[i][level].step, along_a = axes_[i][level].curvature;
    const double b = axes_[j][level].step, along_b = axes_[j][level].curvature;
    const double both =
        (at({{i, a}, {j, b}}).value - here_.value) + (at({{i, -a}, {j, -b}}).value - here_.value);
    return (both - along_a * a * a - along_b * b * b) / (2 * a) / b;
  }

  Iterate here_;
  const Index size_;
  const bool given_;
  const HostEntries x_;
  const Vector move_, spare_;
  std::vector<double> noise_ = std::vector<double>(size_);
  std::vector<Axis> axes_;  // with no gradient
};

}  // namespace

std::vector<double> hessian(Space& space, const MakeObjective& make, const Vector& x,
                            const Context& context) {
  if (space.size() > kMostDense)
    throw std::invalid_argument("a dense Hessian may have up to " + std::to_string(kMostDense) +
                                " variables");
  Budget budget({}, context.interrupt);
  return DenseHessian(space, *make(budget), budget, x).matrix();
}

}  // namespace conjgrad
