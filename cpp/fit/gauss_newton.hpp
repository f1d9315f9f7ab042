// Gauss-Newton steps within a trust region, in variables scaled by the Jacobian's columns.
#pragma once

#include "driver/tolerances.hpp"
#include "fit/checks.hpp"
#include "fit/damped.hpp"
#include "fit/fit.hpp"
#include "linesearch/line.hpp"
#include "residuals/model.hpp"

namespace conjgrad {

class GaussNewton final : public Fit {
 public:
  GaussNewton(Residuals& residuals, Budget& budget, Numbers x0, const FitOptions& options);

  std::optional<Status> check() override;
  bool step() override;

  Numbers x() const override { return numbers(here_.x); }
  Numbers residuals() const override { return numbers(here_.residuals); }
  double cost() const override { return here_.cost / model_.loss.unit / model_.loss.unit; }
  std::vector<double> gradient() const override;
  const JacobianView& jacobian() const override { return here_.jacobian; }
  Numbers jacobian_accuracy() const override { return numbers(here_.jacobian.accuracy); }
  std::vector<double> row_factors() const override;
  Index rank(bool firmly) override { return solver().rank(firmly); }
  bool ill_conditioned() override;

 private:
  // The work of a QR, rows × columns², up to which it takes the place of CG: always; to confirm a
  // success, since CG cannot see a singular JᵀJ; and where CG has failed.
  static constexpr double kCheapQr = 1e7, kConfirmingQr = 3e8, kRescuingQr = 2e10;

  static constexpr int kSlowSteps = 20;  // damped steps in a row

  static constexpr int kEscapes = 50;
  static constexpr int kPinningRounds = 8;

  // A step, and what the linear model expects of it.
  struct Proposal {
    VectorXd move;
    double length;  // in the scaled variables
    double damping;
    VectorXd change;  // of the weighted residuals
    double gain;
  };

  // An undamped proposal, and the move that came of it.
  struct UndampedStep {
    VectorXd move, change, taken;
  };

  // Steps.
  std::pair<Trial, double> attempt(const Proposal& proposal);
  bool polish(const Proposal& proposal);
  bool extrapolate(const UndampedStep& before, const Proposal& proposal);
  bool take(Trial trial, const Proposal& proposal);
  void adapt(const Proposal& proposal, double gain, double misfit);

  // The linear model.
  bool move_to(Trial trial);
  void forget_scaling();
  DampedSolver& solver();
  std::unique_ptr<DampedSolver> make_solver(const VectorXd& scale, const VectorXd& pinned);
  Proposal propose(const DampedStep& step) const;
  Proposal propose_move(VectorXd move, double damping) const;
  double qr_work() const { return double(here_.residuals.size()) * start_.size() * start_.size(); }
  // Whether the cost could show its gain.
  bool visible(const Proposal& proposal) const { return proposal.gain > 4 * cost_noise(rounding_); }

  // Bounds.
  void find_held();
  Proposal within_bounds(Proposal free);

  // Stopping. Those that return a status return none if they have found a way on.
  bool negligible(const Proposal& proposal, double tolerance) const;
  Mask vanished(const VectorXd& move, double power) const;
  double tolerance() const { return tolerances(model_.function.epsilon()).tight; }
  std::optional<Status> restart_at(Trial trial);
  std::optional<Status> diagnose();
  std::optional<Status> verify(Proposal newton, double noise);
  Status classify(const Proposal& newton, double noise, Checks& checks);
  std::optional<Status> escape_to(Trial trial);
  bool allow_qr(double work);
  bool fix_each_in_turn(double enough);

  // Room for this many trials, and then a central Jacobian.
  std::optional<Status> refusal(Index trials);
  double residual_norm() const { return std::sqrt(2 * here_.cost); }
  double cost_noise(double rounding) const;

  Budget& budget_;
  FitOptions options_;
  Model model_;
  VectorXd start_;
  VectorXd extent_;  // the largest size that each parameter has had
  double qr_allowance_;

  Linearized here_;
  bool forward_difference_ = false;  // whether its Jacobian is from forward differences
  Mask held_;                        // by their bounds
  VectorXd norms_;                   // of the columns
  double rounding_ = 0;              // the likely norm of the residuals' errors

  VectorXd peaks_;      // the largest that each norm has been
  VectorXd recent_;     // the same since the scaling was last forgotten
  VectorXd scale_;      // that, but never 0; infinite where held
  double radius_ = 0;   // in the scaled variables
  double damping_ = 0;  // for a solver that does not go by the radius
  bool iterative_ = false;
  double softening_ = 1;  // the least share of a row's weight that a robust Hessian keeps
  VectorXd weights_;      // of the rows, in that Hessian
  SparseMemory sparse_memory_;
  std::unique_ptr<DampedSolver> solver_;
  std::optional<Proposal> proposal_;
  std::optional<UndampedStep> undamped_step_;  // the last

  std::optional<Status> limit_;
  bool stuck_ = false;
  bool blocked_ = false;              // whether the last trial was not finite
  Index most_rank_ = 0;               // that the Jacobian has firmly had
  double polished_gain_ = kInfinity;  // the least among the latest steps that were not visible
  int misses_ = 0;                    // such steps in a row that did not lower it
  int damped_steps_ = 0, escapes_ = 0;
  double cost_before_damping_ = 0;
  double cost_at_restart_ = kInfinity;
};

}  // namespace conjgrad
