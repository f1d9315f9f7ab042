// Several columns of one system, stepped together so that A and M are read once for all of them.
#pragma once

#include "krylov/krylov_method.hpp"

namespace conjgrad {

class LockStep final : public Stepper {
 public:
  struct Column {
    std::unique_ptr<KrylovMethod> method;
    Index steps = 0;
    std::optional<Status> status = {};
  };

  explicit LockStep(Index most_steps) : most_steps_(most_steps) {}

  std::vector<Column> columns;

  // It is converged once each column has a status of its own.
  std::optional<Status> check() override {
    moving_.clear();
    for (auto& [method, steps, status] : columns) {
      if (!status) status = method->check();
      if (!status && steps >= most_steps_) status = Status::max_iterations;
      if (!status) moving_.push_back(method.get());
    }
    return moving_.empty() ? std::optional(Status::converged) : std::nullopt;
  }

  bool step() override {
    KrylovMethod::step_together(moving_);
    for (Column& column : columns) column.steps += std::ranges::count(moving_, column.method.get());
    return true;
  }

 private:
  Index most_steps_;
  std::vector<KrylovMethod*> moving_;
};

}  // namespace conjgrad
