#include "residuals/model.hpp"

namespace conjgrad {
namespace {

class SumOfSquares final : public Objective {
 public:
  SumOfSquares(Space& space, Residuals& residuals, Budget& budget, LossOptions loss)
      : space_(space), model_(residuals, budget, space.size(), loss), x_(space.allocate()) {}

  Evaluation evaluate(const Point& point, const Vector& spare) override {
    Trial trial = try_point(point);
    if (!std::isfinite(trial.cost)) return {trial.cost, nullptr};
    if (model_.differences) model_.differences->reserve = reserve + 2 * cost();
    const Linearized here = model_.linearize(std::move(trial));
    HostEntries(space_, spare).write(numbers(here.gradient / rows_));
    return {here.cost / rows_, spare};
  }

  double value(const Point& point, const Vector&) override { return try_point(point).cost / rows_; }

  void select(std::span<const Index> rows) override {
    model_.function.select(rows);
    rows_ = rows.size();
  }

  Gradient gradient_source() const override {
    if (!model_.differences) return Gradient::given;
    return model_.differences->refined() ? Gradient::central_differences
                                         : Gradient::forward_differences;
  }
  void refine() override {
    if (model_.differences) model_.differences->refine();
  }
  Index cost() const override { return model_.cost(); }

 private:
  Trial try_point(const Point& point) {
    point.write(space_, x_);
    return model_.evaluate(as_eigen(HostEntries(space_, x_).read()));
  }

  Space& space_;
  Model model_;
  Vector x_;
  double rows_ = 1;
};

}  // namespace

std::unique_ptr<Objective> sum_of_squares(Space& space, Residuals& residuals, Budget& budget,
                                          LossOptions loss) {
  return std::make_unique<SumOfSquares>(space, residuals, budget, loss);
}

}  // namespace conjgrad
