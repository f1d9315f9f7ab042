// Preconditioned conjugate gradients, and steepest descent, for Ax = b.
//
// The residual that the steps update drifts from the true one, so it only says when to look. A run
// is a series of cycles: each solves for a correction to the last confirmed x, and ends by
// recomputing b - Ax. Only that residual can make a success.
#pragma once

#include "driver/run.hpp"
#include "krylov/lanczos.hpp"
#include "matrix/operator.hpp"

namespace conjgrad {

struct LinearOptions {
  double rtol = 0;
  double atol = 0;
  bool conjugate = true;
  // Go on through curvature that is negative or next to nothing, for as long as numbers are finite.
  bool allow_indefinite = false;
  Preconditioning preconditioning = {};  // if given, it replaces the system's own
};

class LinearDescent final : public Stepper {
 public:
  // `x0` may be null, for zero. The caller keeps `b` alive.
  LinearDescent(Space& space, LinearSystem& system, Vector b, const Vector& x0,
                LinearOptions options);

  std::optional<Status> check() override;
  bool step() override;
  // Settles on a point whose residual has been recomputed, and returns the final status.
  Status finish(Status status);

  void write_x(const Vector& out);
  // After `finish`.
  const Vector& x() const { return confirmed_; }
  // The updated one, during a cycle.
  double residual_norm() const { return std::sqrt(squares_.plain) / scale_; }
  double confirmed_norm() const { return confirmed_norm_; }
  double tolerance() const { return tolerance_; }
  double condition() const { return lanczos_.condition(); }

  double last_step = 0;
  double last_beta = 0;

 private:
  enum class Keep { newer, better };

  void begin_refinement();
  double measure(const Vector& x);
  bool end_refinement(Keep keep);
  void try_snapshot();
  std::optional<Applied> precondition();
  std::optional<Applied> multiply();
  bool calibrate(const Applied& product);
  std::optional<Status> judge_curvature(const Applied& product);
  void update_lanczos(double step, double ratio);
  void count_step();
  bool consult_system();

  Space& space_;
  LinearSystem& system_;
  const Vector b_;
  const LinearOptions options_;
  Preconditioning preconditioning_;
  double b_norm_ = 0;
  double tolerance_ = 0;

  // x = confirmed + correction + pending * direction. `confirmed` is null while it is zero.
  Vector confirmed_, correction_, direction_, residual_, spare_;
  double pending_ = 0;
  double confirmed_norm_ = 0;  // of its true residual
  double target_ = 0;          // at which this cycle ends
  int misses_ = 0;             // cycles in a row that gained little

  // Powers of two that keep every product in range: the residual is stored times `scale`, and z
  // stands for unit * M⁻¹ of that.
  double scale_ = 1;
  double unit_ = 1;
  double magnitude_;  // of A's entries

  Squares squares_;
  double rz_ = 0;
  double dmd_ = 0;                // direction·M direction
  double largest_curvature_ = 0;  // of the curvatures per dmd
  bool singular_ = false;         // whether a direction has had no curvature
  Index refinement_steps_ = 0;
  std::optional<Status> pending_failure_;

  // The correction at about the smallest residual. CG on an inconsistent system passes it and
  // then runs away.
  Vector snapshot_;
  double snapshot_norm_ = 0;
  Index next_snapshot_ = 0;

  Index steps_ = 0;
  Index next_consultation_ = 0;
  Index consulted_at_ = 0;
  double least_norm_ = 0;
  // The steps, and the least norm, at the last two consultations; the older first.
  std::array<std::pair<Index, double>, 2> marks_;
  Lanczos lanczos_;
};

}  // namespace conjgrad
