// L-BFGS whose starting matrix is a rough inverse of a recent Hessian. Just after the Hessian has
// been taken that is Newton's direction, and later the pairs make up for its age.
//
// Given neither the Hessian nor its pattern, it takes a plain direction until the run has proved
// slow, and then looks for a stencil.

#include "hessian/coloured.hpp"
#include "minimize/direction.hpp"

namespace conjgrad {
namespace {

class NewtonDirection final : public SwitchingDirection {
 public:
  NewtonDirection(Iterate& here, const DirectionOptions& options, std::unique_ptr<Direction> plain)
      : here_(here), options_(options), plain_(std::move(plain)) {
    if (options.sparsity) coloured_.emplace(*options.sparsity);
    if (options.sparsity || options.hessian) begin();
  }

  Proposal propose() override {
    if (stage_ == Stage::watching && slow()) look_for_stencil();
    if (stage_ == Stage::newton && !offsets_.empty() && !pays()) end();
    if (stage_ == Stage::newton && (!taken_ || wasted_ >= price()) && !take_hessian() && !taken_)
      end();
    const Proposal proposal = active().propose();
    if (stage_ == Stage::newton) account(-proposal.stats.slope * proposal.step);
    return proposal;
  }

  void update(const DirectionStats& stats, double step, const StepProducts& moved) override {
    active().update(stats, step, moved);
    ++age_;
  }

  // A failure under a new Hessian may be its fault.
  bool restart() override {
    if (stage_ != Stage::newton) return plain_->restart();
    age_ == 0 && taken_ ? end() : void(wasted_ = kInfinity);
    return true;
  }

  VectorFunction inverse_hessian() override {
    if (stage_ != Stage::newton) return {};
    // A random r has about 1 / √W of its norm along any one eigenvector.
    return [this](const Vector& r) {
      return taken_ || take_hessian() ? system_->solve(r, 0.1 / std::sqrt(here_.space.size())) : r;
    };
  }

  // The Hessian is not kept, but taken again.
  void serialize(Archive& state, Archive& exact) override {
    Stage stage = stage_;
    state.number("newton.stage", stage);
    exact.number("newton.least_gradient", least_gradient_);
    exact.number("newton.gradient_mark", gradient_mark_);
    exact.number("newton.value_mark", value_mark_);
    exact.number("newton.plain_fall", plain_fall_);
    exact.number("newton.watched", watched_);
    Index count = offsets_.size();
    state.number("newton.offsets", count);
    Archive::expect(count >= 0 && count <= here_.space.size(), "newton.offsets");
    offsets_.resize(count);
    for (Index k = 0; k < count; ++k)
      state.number("newton.offset" + std::to_string(k), offsets_[k]);
    if (stage == Stage::newton && stage_ != Stage::newton) {
      const bool sound =
          std::ranges::adjacent_find(offsets_, std::greater_equal()) == offsets_.end() &&
          std::ranges::equal(offsets_, offsets_ | std::views::reverse, {}, std::negate());
      Archive::expect(count % 2 == 1 && sound && here_.space.host_threads() > 0, "newton.offsets");
      begin();
    }
    if (stage == Stage::plain) end();
    if (stage != Stage::newton) plain_->serialize(state, exact);
  }

 private:
  enum class Stage { watching, newton, plain };

  static constexpr Index kWindow = 32, kWorthLooking = 150, kTrial = 300;  // in plain steps

  // Nanoseconds a variable, as a preconditioner's Cost has them. The first is a guess.
  static constexpr double kEvaluation = 3, kPlainStep = 5;

  Direction& active() const override { return stage_ == Stage::newton ? *newton_ : *plain_; }

  // Whether, at the last window's rate, four more digits would take over kWorthLooking steps.
  bool slow() {
    least_gradient_ = std::min(least_gradient_, here_.gradient_norm);
    if (++watched_ % kWindow != 0) return false;
    plain_fall_ = (std::exchange(value_mark_, here_.value) - here_.value) / kWindow;
    const double digits =
        std::log10(std::exchange(gradient_mark_, least_gradient_) / least_gradient_);
    return digits * kWorthLooking < 4 * kWindow;
  }

  // For each kTrial plain steps that it costs, a stencil that was found unasked must cut the
  // gradient tenfold, or lower the value faster than they did.
  bool pays() {
    const double work =
        (system_->work / here_.space.size() + kEvaluation * here_.budget.gradients) / kPlainStep;
    if (work_mark_ == kInfinity) work_mark_ = work;
    least_gradient_ = std::min(least_gradient_, here_.gradient_norm);
    if (work < work_mark_ + kTrial) return true;
    const double fall =
        (std::exchange(value_mark_, here_.value) - here_.value) / (work - work_mark_);
    work_mark_ = work;
    return least_gradient_ < std::exchange(gradient_mark_, least_gradient_) / 10 ||
           fall > plain_fall_;
  }

  void look_for_stencil() {
    if (here_.refusal(1 + kStencilEvaluations)) return;
    evaluate();
    offsets_ = find_stencil(here_);
    stage_ = Stage::plain;
    if (offsets_.empty() || !fits_in_memory(80.0 * offsets_.size() * here_.space.size())) return;
    begin();
  }

  void evaluate() {
    if (here_.evaluated) return;
    here_.evaluate();
    active().refresh();
  }

  void begin() {
    if (!offsets_.empty())
      coloured_.emplace(stencil_ = stencil_pattern(offsets_, here_.space.size()));
    system_.emplace(here_, options_.make_preconditioner);
    const auto inverse = [this](const Vector& r) { return system_->solve(r); };
    newton_ =
        lbfgs(here_, {.preconditioner = inverse, .memory = options_.memory, .calibrated = true});
    stage_ = Stage::newton;
  }

  void end() {
    if (stage_ == Stage::newton) plain_->restart();
    stage_ = Stage::plain;
    newton_.reset(), system_.reset(), coloured_.reset(), stencil_ = {};
  }

  // Of a Hessian, in steps.
  double price() const { return coloured_ ? coloured_->evaluations() / 2.0 : 0.25; }

  bool take_hessian() {
    if (coloured_ && here_.refusal(coloured_->evaluations() + 2)) return false;
    if (coloured_) evaluate();
    taken_ = false;
    system_->take(coloured_ ? coloured_->at(here_, system_->executor) : options_.hessian(here_.x));
    newton_->restart();
    taken_ = true, age_ = 0, wasted_ = 0, decrement_ = kInfinity;
    return true;
  }

  // A step is wasted by the share that it misses of what the solves allow. The Hessian is renewed
  // once the waste has reached its price, which never costs over twice the best schedule.
  void account(double decrement) {
    const double cut = std::sqrt(decrement / std::exchange(decrement_, decrement));
    wasted_ += age_ == 0
                   ? 0.25
                   : std::clamp(1 - std::log(cut) / std::log(3 * NewtonSystem::kForcing), 0.0, 1.0);
  }

  Iterate& here_;
  const DirectionOptions options_;
  Stage stage_ = Stage::watching;
  std::unique_ptr<Direction> plain_, newton_;

  Index watched_ = 0;
  double least_gradient_ = kInfinity;
  double gradient_mark_ = kInfinity, value_mark_ = kInfinity, work_mark_ = kInfinity;
  double plain_fall_ = 0;  // of the value, in a step

  std::vector<Index> offsets_;
  Sparse<double> stencil_;
  std::optional<ColouredHessian> coloured_;
  std::optional<NewtonSystem> system_;
  bool taken_ = false;
  Index age_ = 0;  // of the Hessian, in steps
  double wasted_ = 0;
  double decrement_ = kInfinity;  // g·H⁻¹g
};

}  // namespace

std::unique_ptr<Direction> newton(Iterate& here, const DirectionOptions& options,
                                  std::unique_ptr<Direction> plain) {
  return std::make_unique<NewtonDirection>(here, options, std::move(plain));
}

}  // namespace conjgrad
