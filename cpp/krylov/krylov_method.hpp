// An iteration for Ax = b, within iterative refinement.
//
// The residual that the steps update drifts from the true one, so it only says when to look. Each
// refinement solves for a correction to the last confirmed x, and ends by recomputing b - Ax. Only
// that residual can make a success.
#pragma once

#include "driver/run.hpp"
#include "matrix/lanczos.hpp"
#include "precond/preconditioner.hpp"

namespace conjgrad {

// The caller keeps all of it alive.
struct KrylovProblem {
  Space& space;
  LinearOperator& A;
  Preconditioner& M;
  Vector b;
  Vector x0 = {};  // null for zero
  double rtol = 0;
  double atol = 0;
  // Go on through curvature that is negative or next to nothing, for as long as numbers are finite.
  bool allow_indefinite = false;
  // Ask also that A.relative_error be within the relative tolerance.
  bool test_error = false;
  Executor executor = {};  // for M's set-up
  Index columns = 1;       // that are yet to be solved, this one included
};

class KrylovMethod : public Stepper {
 public:
  std::optional<Status> check() final;
  bool step() final;
  // One step on each of several columns of one system, with one block product. Clears those that
  // could not move from the list.
  static void step_together(std::vector<KrylovMethod*>& methods);
  // Settles on a point whose residual has been recomputed, and returns the final status.
  Status finish(Status status);

  void write_x(const Vector& out);
  // After `finish`.
  const Vector& x() const { return confirmed_; }
  // The updated one, during a refinement.
  double residual_norm() const { return std::sqrt(squares_.plain) / scale_; }
  double confirmed_norm() const { return confirmed_norm_; }
  double tolerance() const { return tolerance_; }

  Lanczos spectrum;

 protected:
  explicit KrylovMethod(const KrylovProblem& problem);

  // Starts the recurrence from `residual_`, with a correction of zero.
  virtual void begin() = 0;
  // The halves of a step, which return false if it cannot be taken. The first is given M⁻¹r, or
  // none if M is diagonal, and sets `direction_`. The second is given its product with A, and
  // updates `residual_` and `squares_`.
  virtual bool update_direction(std::optional<Product> z) = 0;
  virtual bool update_residual(Product product) = 0;
  // `out` may be `correction_`.
  virtual void write_correction(const Vector& out) = 0;

  const KrylovProblem problem_;
  Space& space_;
  Preconditioner* M_ = nullptr;  // for this refinement
  Vector correction_, residual_, direction_, spare_;
  double scale_ = 1;  // a power of two that the residual is stored times, to keep it near 1
  Squares squares_;
  Index steps_ = 0;
  Index refinement_steps_ = 0;
  bool singular_ = false;  // whether a direction has had no curvature
  std::optional<Status> pending_failure_;

 private:
  enum class Keep { newer, better };

  void begin_step();
  void end_step();
  void change_preconditioner();
  double measure(const Vector& x);
  double excess(const Vector& x, double norm);
  bool passes() const {
    return confirmed_norm_ <= tolerance_ && std::isfinite(confirmed_norm_) &&
           confirmed_excess_ <= 1;
  }
  bool end_refinement(Keep keep);
  void try_snapshot();
  bool report_forecast(double left);
  double steps_left();

  double b_norm_ = 0;
  double tolerance_ = 0;
  Vector confirmed_;           // x = confirmed + correction; null while it is zero
  double confirmed_norm_ = 0;  // of its true residual
  double confirmed_excess_ = 0;
  double start_norm_ = 0;
  double target_ = 0;  // at which this refinement ends
  int misses_ = 0;     // refinements in a row that gained little

  // The correction at about the smallest residual. CG on an inconsistent system passes it and
  // then diverges.
  Vector snapshot_;
  double snapshot_norm_ = 0;
  Index next_snapshot_ = 0;

  Index changes_ = 0;     // of the preconditioner, before this refinement
  Index changed_at_ = 0;  // the step of the last
  Index next_forecast_ = 1;
  Index forecast_at_ = 0;
  double least_norm_ = 0;
  // The steps, and the least norm, at the last two forecasts; the older first.
  std::array<std::pair<Index, double>, 2> marks_;
};

using MakeKrylovMethod = std::unique_ptr<KrylovMethod>(const KrylovProblem&);
MakeKrylovMethod linear_cg, linear_steepest_descent;

}  // namespace conjgrad
