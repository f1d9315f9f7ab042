// A dense Hessian by central differences, with Richardson's extrapolation from steps h and h / 2.
#include "api/minimize.hpp"

namespace conjgrad {
namespace {

class DenseHessian {
 public:
  DenseHessian(Space& space, Objective& objective, Budget& budget, const Vector& x)
      : here_(space, objective, budget, x),
        size_(space.size()),
        given_(objective.gradient_source() == Gradient::given),
        x_(space, here_.x),
        move_(space.allocate()),
        spare_(space.allocate()) {
    given_ ? here_.start() : here_.start_without_gradient();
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
      for (Index j = 0; j < i; ++j)
        H[i * size_ + j] = H[j * size_ + i] = extrapolate(mixed(i, j, 0), mixed(i, j, 1));
    }
    return H;
  }

 private:
  // From x ± step along one axis.
  struct Section {
    double step, curvature, rounding;
    std::vector<double> column;  // given a gradient
  };
  using Axis = std::array<Section, 2>;

  static double extrapolate(double far, double near) { return near + (near - far) / 3; }

  // The gradient is lent until the next call.
  Evaluation at(std::initializer_list<std::pair<Index, double>> steps) {
    here_.budget.poll();
    const HostEntries move(here_.space, move_);
    for (const auto& [i, step] : steps) move.set(i, step);
    const Evaluation found = given_ ? here_.objective.evaluate({here_.x, 1, move_}, spare_)
                                    : Evaluation{here_.value_at(move_, 1, spare_), nullptr};
    for (const auto& [i, step] : steps) move.set(i, 0);
    return found;
  }

  Section section(Index i, double step) {
    Section out{step, 0, 0, std::vector<double>(given_ ? size_ : 0)};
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
    out.rounding = here_.epsilon() * (size + std::abs(out.curvature * x_[i])) / step;
    return out;
  }

  // Steps are powers of two, so that x ± step is nearly always exact. They grow while rounding
  // exceeds the truncation error, and shrink while it does not, until both are small.
  Axis find_step(Index i) {
    const double epsilon = here_.epsilon(), enough = std::pow(epsilon, given_ ? 0.5 : 0.4);
    double step = std::pow(epsilon, given_ ? 0.3 : 0.2) / unit_for(std::abs(x_[i])),
           least = kInfinity;
    std::optional<Axis> best;
    for (int trial = 0, way = 0; trial < 40 && step > 8 * here_.space.epsilon() * std::abs(x_[i]);
         ++trial) {
      const double power = 1 / unit_for(step);
      Axis axis{{section(i, power), section(i, power / 2)}};
      const auto& [far, near] = axis;
      const double truncation = std::abs(far.curvature - near.curvature),
                   scale = std::abs(near.curvature);
      // Extrapolation squares the relative truncation error.
      const double error = near.rounding / scale + std::pow(truncation / scale, 2);
      const bool finite = std::isfinite(truncation);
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
    for (int level : {0, 1})
      diagonal_[level].push_back({(*best)[level].step, (*best)[level].curvature});
    return *std::move(best);
  }

  // δᵀHδ along the diagonal of two axes, less what they give alone.
  double mixed(Index i, Index j, int level) {
    const auto [a, along_a] = diagonal_[level][i];
    const auto [b, along_b] = diagonal_[level][j];
    const double both =
        (at({{i, a}, {j, b}}).value - here_.value) + (at({{i, -a}, {j, -b}}).value - here_.value);
    return (both - along_a * a * a - along_b * b * b) / (2 * a) / b;
  }

  Iterate here_;
  const Index size_;
  const bool given_;
  const HostEntries x_;
  const Vector move_, spare_;
  std::array<std::vector<std::pair<double, double>>, 2> diagonal_;  // each step, and its curvature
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
