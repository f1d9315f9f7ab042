#pragma once

#include <numeric>

#include "problem/objective.hpp"
#include "problem/row_order.hpp"

namespace conjgrad {

// Sees to it that a function of rows is never given more than a batch of them: with no rows
// selected, it is averaged over all, a batch at a time.
class InBatches final : public Objective {
 public:
  InBatches(Space& space, Budget& budget, std::unique_ptr<Objective> function,
            const BatchOptions& batches)
      : space_(space),
        budget_(budget),
        function_(std::move(function)),
        batches_{batches.rows, batches.size, std::nullopt} {}

  void select(std::span<const Index> rows) override {
    whole_ = rows.empty();
    if (!whole_) function_->select(rows);
  }

  Evaluation evaluate(const Point& point, const Vector& spare) override {
    function_->reserve = reserve;
    if (!whole_) return function_->evaluate(point, spare);
    const Vector part = space_.allocate();
    space_.fill(spare, 0);
    double mean = 0, seen = 0;
    RowOrder order(batches_);
    for (Index left = batches_.per_epoch(); left-- > 0;) {
      const auto rows = order.next();
      const double share = static_cast<double>(rows.size()) / batches_.rows;
      function_->select(rows);
      function_->reserve = reserve + left * function_->cost();
      const auto [value, gradient, slope] = function_->evaluate(point, part);
      if (!gradient) return {value, nullptr};
      mean += share * value;
      space_.place(spare, spare, share, gradient);
      seen += share;
      // Well past the time limit, the rows so far have to stand for all.
      if (left > 0 && budget_.poll() > kGraceSeconds + 1.5 * budget_.limits().seconds) {
        space_.sum(spare, {{{1 / seen, &spare}}});
        return partial_ = true, Evaluation{mean / seen, spare};
      }
    }
    return {mean, spare};
  }

  Index cost() const override { return function_->cost() * (whole_ ? batches_.per_epoch() : 1); }
  Gradient gradient_source() const override { return function_->gradient_source(); }
  double hidden_slope() const override { return function_->hidden_slope(); }
  bool partial() const override { return partial_; }
  void refine() override { function_->refine(); }

 private:
  static constexpr double kGraceSeconds = 0.2;

  Space& space_;
  Budget& budget_;
  std::unique_ptr<Objective> function_;
  BatchOptions batches_;
  bool whole_ = true, partial_ = false;
};

}  // namespace conjgrad
