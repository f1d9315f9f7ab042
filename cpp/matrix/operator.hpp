// A linear map: a stored matrix, a Jacobian, or the user's function.
#pragma once

#include <functional>
#include <optional>

#include "vector/space.hpp"

namespace conjgrad {

class Matrix;

struct Product {
  Vector result;  // the spare vector that was offered, or one lent until user code next runs
  std::optional<double> dot = {};  // with the argument, if that came in the same pass
};

// Several columns.
using Block = std::span<const Vector>;

// How a solve is going.
struct Forecast {
  Index taken;    // steps since its last forecast
  Index steps;    // with the present preconditioner
  double left;    // 0 at its end, and infinite if the preconditioner has proved indefinite
  Index columns;  // that are yet to end, this one included
};

class LinearOperator {
 public:
  virtual ~LinearOperator() = default;

  virtual Product apply(const Vector& x, const Vector& spare) = 0;
  // The same for up to `width` columns, if it is faster on several at once.
  virtual Index width() const { return 1; }
  virtual void apply_block(Space& space, Block x, Block y) {
    for (std::size_t k = 0; k < x.size(); ++k) space.copy(y[k], apply(x[k], y[k]).result);
  }
  virtual Product adjoint(const Vector& y, const Vector& spare) { return apply(y, spare); }
  // Null if it is known only by its products.
  virtual const Matrix* entries() const { return nullptr; }

  // out = scale * (b - Ax), with A exactly as it was given.
  virtual void residual(Space& space, const Vector& out, const Vector& b, const Vector& x,
                        double scale) {
    const Vector product = apply(x, out).result;
    space.sum(out, {{{scale, &b}, {-scale, &product}}});
  }
  // A lower estimate of ‖A⁻¹r‖ / ‖x‖, from r times `scale`: ‖D⁻¹r‖ / ‖x‖, with D the diagonal. By
  // default D is the rows' norms, as two products with random vectors show them.
  virtual double relative_error(Space& space, const Vector& r, double scale, const Vector& x) {
    using enum Elementwise;
    const Vector work = space.allocate();
    if (!inverse_diagonal_) {
      const Vector norms = space.allocate(), probe = space.allocate();
      space.fill(norms, 0);
      for (const int seed : {0, 1}) {
        space.randomize(probe, seed);
        space.map(hypot, norms, norms, apply(probe, work).result);
      }
      space.map(divide, work, norms, norms);
      space.map(divide, norms, work, norms);
      space.map(unless_nan, inverse_diagonal_ = norms, norms, 0);
    }
    const auto norm = [&](const Vector& v) {
      const double unit = unit_for(space.norm_inf(v));
      return std::sqrt(space.combine(work, {{{unit, &v}}}, v).square) / unit;
    };
    space.map(multiply, work, r, inverse_diagonal_);
    const double error = norm(work) / scale;
    return error / norm(x);
  }
  // The size of the largest entries, or 0 if that is not known.
  virtual double magnitude() const { return 0; }
  // Lets it make its products cheaper, if enough of them are to come.
  virtual void adapt(Forecast) {}

 private:
  Vector inverse_diagonal_;
};

// Returns its result lent until user code next runs.
using VectorFunction = std::function<Vector(const Vector&)>;

class FunctionOperator final : public LinearOperator {
 public:
  // With no `adjoint`, it is self-adjoint.
  explicit FunctionOperator(VectorFunction apply, VectorFunction adjoint = {})
      : apply_(apply), adjoint_(adjoint ? adjoint : apply) {}

  Product apply(const Vector& x, const Vector&) override { return {apply_(x)}; }
  Product adjoint(const Vector& y, const Vector&) override { return {adjoint_(y)}; }

 private:
  VectorFunction apply_, adjoint_;
};

}  // namespace conjgrad
