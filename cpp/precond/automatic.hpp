#pragma once

#include "matrix/matrix.hpp"
#include "precond/preconditioner.hpp"

namespace conjgrad {

// Starts with the first candidate, and switches once to whichever would do the remaining work for
// least. It needs the entries of A.
class AutomaticPreconditioner final : public Preconditioner {
 public:
  explicit AutomaticPreconditioner(std::vector<std::unique_ptr<Preconditioner>> candidates)
      : candidates_(std::move(candidates)), chosen_(candidates_.front().get()) {
    name = chosen_->name;
  }

  Product apply(Space& space, const Vector& r, const Vector& spare) override {
    return chosen_->apply(space, r, spare);
  }
  Preconditioner& prepare(const LinearOperator& A) override { return chosen_->prepare(A); }

  bool adapt(const LinearOperator& A, Forecast forecast) override {
    steps_ += forecast.taken;
    if (forecast.left == 0 || chosen_ != candidates_.front().get()) return false;
    // Earlier solves are the best guess at those to come.
    const auto cost = [&](auto& M) { return M->cost(*A.entries(), forecast.left + steps_); };
    chosen_ = std::ranges::min_element(candidates_, {}, cost)->get();
    name = chosen_->name;
    return chosen_ != candidates_.front().get();
  }

 private:
  std::vector<std::unique_ptr<Preconditioner>> candidates_;
  Preconditioner* chosen_;
  Index steps_ = 0;  // over all solves
};

}  // namespace conjgrad
