// An approximation M to a symmetric positive definite A, whose inverse is cheap to apply.
#pragma once

#include <string_view>

#include "matrix/operator.hpp"

namespace conjgrad {

class Preconditioner {
 public:
  virtual ~Preconditioner() = default;

  // M⁻¹r
  virtual Product apply(Space& space, const Vector& r, const Vector& spare) = 0;
  // If M⁻¹ is a diagonal, which Krylov methods fuse into their other passes. Null is the identity.
  virtual std::optional<Vector> diagonal() const { return std::nullopt; }
  // The nanoseconds, set-up included, to do the work of this many steps under Jacobi. They are
  // estimated from counts, never from the clock. "auto" takes the least.
  virtual double cost(const Matrix&, double /*jacobi_steps*/) { return kInfinity; }

  // Sets it up if that has not been done, and returns the preconditioner to apply.
  virtual Preconditioner& prepare(const LinearOperator& A) {
    if (!prepared_) {
      analyze(A);
      factor(A);
    }
    prepared_ = true;
    return *this;
  }
  // Returns true if `prepare` will now return another.
  virtual bool adapt(const LinearOperator&, Forecast) { return false; }

  std::string_view name;  // in the catalogue; empty for one of the caller's

 protected:
  // The set-up: what can be kept while the pattern stays the same, and then the rest.
  virtual void analyze(const LinearOperator&) {}
  virtual void factor(const LinearOperator&) {}

 private:
  bool prepared_ = false;
};

// The nanoseconds of one CG step under Jacobi.
double jacobi_step_cost(const Matrix& A);

using MakePreconditioner = std::unique_ptr<Preconditioner>();

class DiagonalPreconditioner : public Preconditioner {
 public:
  explicit DiagonalPreconditioner(Vector inverse = {}) : inverse_(std::move(inverse)) {}

  Product apply(Space& space, const Vector& r, const Vector& spare) final {
    if (inverse_) space.map(Elementwise::multiply, spare, r, inverse_);
    return {inverse_ ? spare : r};
  }
  std::optional<Vector> diagonal() const final { return inverse_; }

 protected:
  Vector inverse_;
};

class FunctionPreconditioner final : public Preconditioner {
 public:
  explicit FunctionPreconditioner(VectorFunction inverse) : inverse_(std::move(inverse)) {}

  Product apply(Space&, const Vector& r, const Vector&) override { return {inverse_(r)}; }

 private:
  VectorFunction inverse_;
};

}  // namespace conjgrad
