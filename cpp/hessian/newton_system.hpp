// Solves Hz = r roughly, on the free variables, so that r·z > 0 even if H is indefinite.
//
// Given its entries, H gets the preconditioners of `solve`, and a diagonal that is raised until CG
// meets no negative curvature. On an operator, CG is truncated there (Dembo and Steihaug, Math.
// Programming 26, 1983).
#pragma once

#include "hessian/hessian.hpp"
#include "precond/automatic.hpp"

namespace conjgrad {

using MakeAutomatic = std::function<std::unique_ptr<AutomaticPreconditioner>()>;

class NewtonSystem {
 public:
  // The share of r that a solve may leave.
  static constexpr double kForcing = 0.1;

  NewtonSystem(Iterate& here, MakeAutomatic make);

  // The caller keeps it alive.
  void take(Hessian hessian);

  // Valid until the next call.
  Vector solve(const Vector& r, double forcing = kForcing);

  const Executor executor;
  double work = 0;  // so far, in nanoseconds as a preconditioner's Cost has them

 private:
  Status iterate(Space& space, LinearOperator& A, Preconditioner& M, const Vector& r);
  void solve_by_products(const VectorFunction& product, const Vector& r);
  void solve_by_entries(const Vector& r);
  void form();

  Iterate& here_;
  const MakeAutomatic make_;
  const Vector z_;
  Hessian hessian_;
  double forcing_ = kForcing;
  Vector free_;  // null with no bounds

  // The matrix that is solved with, and the pattern that M has analysed.
  double shift_ = 0;  // of each diagonal, as a share of its row's absolute sum
  Vector values_;
  std::unique_ptr<Matrix> matrix_;
  std::unique_ptr<AutomaticPreconditioner> M_;
  std::uint64_t pattern_hash_ = 0;
};

}  // namespace conjgrad
