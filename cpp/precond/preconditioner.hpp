// An approximation M to a symmetric positive definite A, whose inverse is cheap to apply.
#pragma once

#include <string_view>

#include "driver/executor.hpp"
#include "matrix/operator.hpp"

namespace conjgrad {

// What is to be solved, as far as is known.
struct Workload {
  double jacobi_steps;  // that each column would take
  Index columns;        // that can be solved side by side
};

// In nanoseconds on two cores. It is estimated from counts, never from the clock.
struct Cost {
  double analyze = 0, factor = kInfinity;
  double apply = 0;  // for one column
  double steps = 0;  // of CG, for one column
  double bytes = 0;
};

// An analysis's limit over the cost of its best rival, so that it is seldom repeated when that
// proves dearer.
inline constexpr double kBeyondRivals = 3;

class Preconditioner {
 public:
  virtual ~Preconditioner() = default;

  // M⁻¹r
  virtual Product apply(Space& space, const Vector& r, const Vector& spare) = 0;
  // The same for up to `width` columns, if it is faster on several at once.
  virtual Index width() const { return 1; }
  virtual void apply_block(Space& space, Block r, Block z) {
    for (std::size_t k = 0; k < r.size(); ++k) space.copy(z[k], apply(space, r[k], z[k]).result);
  }
  // If M⁻¹ is a diagonal, which Krylov methods fuse into their other passes. Null is the identity.
  virtual std::optional<Vector> diagonal() const { return std::nullopt; }

  // The set-up: what can be kept while the pattern stays the same, and then the rest. The analysis
  // may give up, and return false, once the set-up is sure to take over `limit` nanoseconds.
  // The factor may throw Breakdown, and keeps no reference to A.
  virtual bool analyze(const Matrix&, const Executor&, double /*limit*/) { return true; }
  virtual void factor(const Matrix&, const Executor&) {}
  // A hopeful guess until it has been analysed. "auto" takes the least.
  virtual Cost cost(const Matrix&, Workload) const { return {}; }

  // For a preconditioner that sets others up. The first returns the one to apply; the second,
  // whether that has now changed.
  virtual Preconditioner& prepare(const LinearOperator&, const Executor&) { return *this; }
  virtual bool adapt(const LinearOperator&, Forecast, const Executor&) { return false; }
  Index changes = 0;

  std::string_view name;  // in the catalogue; empty for one of the caller's
  double scale = 1;       // M approximates A / scale, which keeps its results in range
  int threads = 1;
};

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
