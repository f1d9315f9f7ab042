// Sets a preconditioner up, changes it for a better one, and keeps it as the matrix changes.
#pragma once

#include "matrix/matrix.hpp"
#include "precond/preconditioner.hpp"

namespace conjgrad {

class AutomaticPreconditioner final : public Preconditioner {
 public:
  using Make = std::function<std::unique_ptr<Preconditioner>()>;

  // It starts with the first candidate that can be set up. If it may `choose`, it moves on to any
  // that would do the remaining work for less. It needs the entries of A.
  AutomaticPreconditioner(const std::vector<Make>& candidates, bool choose);

  // Says that A will have other values from now on, and perhaps another pattern of the same size.
  void update(bool same_pattern);

  // Whether it has a choice to make, and no solve to go by.
  bool untried() const { return may_choose_ && solves_ == 0; }

  Product apply(Space& space, const Vector& r, const Vector& spare) override {
    return chosen_->M->apply(space, r, spare);
  }
  Index width() const override { return chosen_->M->width(); }
  Preconditioner& prepare(const LinearOperator& A, const Executor& executor) override;
  bool adapt(const LinearOperator& A, Forecast forecast, const Executor& executor) override;

 private:
  struct Candidate {
    Make make;
    std::unique_ptr<Preconditioner> M;
    bool analyzed = false;
    bool rejected = false;
    double least_cost = 0;  // of its set-up, as an analysis that gave up has shown

    void discard() { *this = {make, make(), false, rejected}; }
  };

  bool set_up(Candidate& candidate, const Matrix& A, const Executor& executor);
  bool worth_refreshing(const Matrix& A, double extra_steps) const;
  bool choose(const Matrix& A, Forecast forecast, const Executor& executor);

  std::vector<Candidate> candidates_;
  Candidate* chosen_;
  const bool may_choose_;
  bool ready_ = false;

  Index solves_ = 0;         // that have ended
  double last_steps_ = 0;    // of a whole solve, with the present preconditioner
  double jacobi_steps_ = 0;  // as last estimated

  bool stale_ = false;       // whether it is that of an earlier matrix
  double fresh_steps_ = 0;   // of a solve before that
  Index age_ = 0;            // in updates
  Index impatience_ = 0;     // updates at which it is to be renewed untried
  double wasted_steps_ = 0;  // beyond those, since then
};

// The nanoseconds of a CG step on one of these columns, without the preconditioner.
double step_cost(const Matrix& A, Index columns);

}  // namespace conjgrad
