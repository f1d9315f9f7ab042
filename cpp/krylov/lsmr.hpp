// LSMR (Fong and Saunders, SIAM J. Sci. Comput. 33, 2011), within iterative refinement.
//
// Each refinement minimises ‖[A; damp I] S y - [b - Ax; -damp x]‖ and adds Sy to x. The diagonal S
// scales the columns, and is 0 for the variables that a bound holds. Only a recomputed residual and
// gradient can make a success.
#pragma once

#include "driver/run.hpp"
#include "matrix/operator.hpp"

namespace conjgrad {

// On host spaces. The caller keeps all of it alive.
struct LinearFit {
  Space &rows, &columns;
  LinearOperator& A;
  Vector b;
  Vector x0 = {};  // null for zero
  double damp = 0;
  const Box* box = nullptr;
  Vector norms = {};    // of the columns of [A; damp I], if they are known
  Vector scaling = {};  // null for none
  double rtol = 0, atol = 0;
};

class Lsmr final : public Stepper {
 public:
  explicit Lsmr(const LinearFit& problem);

  std::optional<Status> check() override;
  bool step() override;
  // Settles on a point whose residual has been recomputed, and returns the final status.
  Status finish(Status status);

  void write_x(const Vector& out);
  // The estimate, during a refinement; and after `finish`, ‖b - Ax‖.
  double residual_norm() const { return (running_ ? r_.norm : misfit_) / unit_; }
  double tolerance() const { return tolerance_ / unit_; }
  double condition() const { return largest_pivot_ > 0 ? largest_pivot_ / least_pivot_ : kNaN; }

 private:
  double measure(const Vector& x);
  void measure_gradient();
  bool passes() const;

  bool begin();
  bool end_refinement();
  void bidiagonalize();
  Vector scaled(const Vector& v);

  const LinearFit problem_;
  Space &rows_, &columns_;
  double unit_;  // a power of two that the residuals are stored times
  double b_norm_ = 0, tolerance_ = 0;

  Vector x_, gradient_, diagonal_;
  double misfit_ = 0, norm_ = 0;  // of b - Ax, and with the damping's rows
  double gradient_norm_ = 0;      // scaled and projected
  double cosine_ = 0;             // the largest between a column and the residual, times its norm
  double matrix_norm_ = 0;        // of the scaled matrix, as the recurrence shows it
  double caution_ = 1;            // by which the recurrence goes beyond the tolerance
  bool clipped_ = false,
       settled_ = false;  // whether the last refinement met bounds, or kept to its face
  int misses_ = 0;
  double least_gradient_ = kInfinity, least_norm_ = kInfinity;

  // The recurrence. u and v are stored times beta and alpha.
  bool running_ = false;
  Vector u_, damped_u_, v_, h_, h_bar_, y_, row_work_, column_work_;
  double alpha_ = 0, beta_ = 0, squares_ = 0, target_ = 0;
  double largest_pivot_ = 0, least_pivot_ = kInfinity;
  struct Rotations {
    double alpha_bar, zeta_bar, zeta = 0, rho = 1, rho_bar = 1, c_bar = 1, s_bar = 0;
  } q_{};
  struct ResidualEstimate {
    double norm, beta_dd, beta_d = 0, rho_d = 1, tau = 0, theta = 0;
  } r_{};
};

}  // namespace conjgrad
