// Objectives of which each rank evaluates a share.
#pragma once

#include "base/communicator.hpp"
#include "problem/objective.hpp"

namespace conjgrad {

class DistributedObjective : public Objective {
 public:
  DistributedObjective(Space& space, Communicator& comm, std::unique_ptr<Objective> share)
      : space_(space), comm_(comm), share_(std::move(share)) {}

  bool sums_single_values() const final { return single_; }

 protected:
  // Sums weight * share, in the one reduction that `operation` makes.
  double sum_values(double share, double weight, const auto& operation) {
    precision_.note(share);
    const auto [total, wide] =
        comm_.sum_during({weight * share, precision_.single ? 0.0 : 1.0}, operation);
    single_ = wide == 0;
    return total;
  }

  Space& space_;
  Communicator& comm_;
  std::unique_ptr<Objective> share_;

 private:
  ValuePrecision precision_;
  bool single_ = true;
};

// Each process has a slice of the variables, and of the gradient.
class SlicedObjective final : public DistributedObjective {
 public:
  using DistributedObjective::DistributedObjective;

  // The value is summed in the reduction that the slope needs anyway.
  Evaluation evaluate(const Point& point, const Vector& spare) override {
    Evaluation whole = share_->evaluate(point, spare);
    whole.value = sum_values(whole.value, 1, [&] {
      if (!point.direction) return comm_.reduce({}, {});
      whole.slope = space_.dot(whole.gradient ? whole.gradient : point.x, point.direction);
    });
    return std::isfinite(whole.value) ? whole : Evaluation{whole.value, nullptr};
  }
};

// Each process has all of the variables, and some of the terms.
class SummedObjective final : public DistributedObjective {
 public:
  // `add_up` replaces a vector by its sum over the processes.
  SummedObjective(Space& space, Communicator& comm, std::unique_ptr<Objective> share, double weight,
                  std::function<void(const Vector&)> add_up)
      : DistributedObjective(space, comm, std::move(share)),
        weight_(weight),
        add_up_(std::move(add_up)) {}

  // The value goes first, so that no process is left alone in the sum of the gradients.
  Evaluation evaluate(const Point& point, const Vector& spare) override {
    const Evaluation share = share_->evaluate(point, spare);
    const double value = sum_values(share.value, weight_, [&] { comm_.reduce({}, {}); });
    if (!std::isfinite(value)) return {value, nullptr};
    space_.combine(spare, {{{weight_, &share.gradient}}}, share.gradient);
    add_up_(spare);
    return {value, spare};
  }

 private:
  double weight_;
  std::function<void(const Vector&)> add_up_;
};

}  // namespace conjgrad
