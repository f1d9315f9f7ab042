// Objectives of which each process of a team evaluates a share.
#pragma once

#include "solvers/objective.hpp"
#include "vector/team.hpp"

namespace conjgrad {

// Each process has a slice of the variables, and of the gradient.
class SlicedObjective final : public Objective {
 public:
  SlicedObjective(Space& space, Team& team, std::unique_ptr<Objective> share)
      : space_(space), team_(team), share_(std::move(share)) {}

  // The value is summed in the reduction that the slope needs anyway.
  Evaluation evaluate(const Point& point, const Vector& spare) override {
    Evaluation whole = share_->evaluate(point, spare);
    const Vector& gradient = whole.gradient ? whole.gradient : point.x;
    whole.value = team_.sum_during(whole.value, [&] {
      point.direction ? void(whole.slope = space_.dot(gradient, point.direction))
                      : team_.reduce({}, {});
    });
    return std::isfinite(whole.value) ? whole : Evaluation{whole.value, nullptr};
  }

  double value(const Point& point, const Vector& spare) override {
    return evaluate(point, spare).value;
  }

 private:
  Space& space_;
  Team& team_;
  std::unique_ptr<Objective> share_;
};

// Each process has all of the variables, and some of the terms.
class SummedObjective final : public Objective {
 public:
  // `add_up` replaces a vector by its sum over the processes.
  SummedObjective(Space& space, Team& team, std::unique_ptr<Objective> share, double weight,
                  std::function<void(const Vector&)> add_up)
      : space_(space),
        team_(team),
        share_(std::move(share)),
        weight_(weight),
        add_up_(std::move(add_up)) {}

  // The value goes first, so that no process is left alone in the sum of the gradients.
  Evaluation evaluate(const Point& point, const Vector& spare) override {
    const Evaluation share = share_->evaluate(point, spare);
    double value = weight_ * share.value;
    team_.reduce({}, {&value, 1});
    if (!std::isfinite(value)) return {value, nullptr};
    const Term term{weight_, &share.gradient};
    space_.combine(spare, {&term, 1}, share.gradient);
    add_up_(spare);
    return {value, spare};
  }

  double value(const Point& point, const Vector& spare) override {
    return evaluate(point, spare).value;
  }

 private:
  Space& space_;
  Team& team_;
  std::unique_ptr<Objective> share_;
  double weight_;
  std::function<void(const Vector&)> add_up_;
};

}  // namespace conjgrad
