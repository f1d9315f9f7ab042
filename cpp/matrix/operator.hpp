// A symmetric positive definite system, as linear CG sees it.
#pragma once

#include <functional>

#include "vector/space.hpp"

namespace conjgrad {

// The result of applying a matrix to v, and its inner product with v.
struct Applied {
  Vector result;  // the spare vector that was offered, or one lent until user code next runs
  double dot;
};

// M⁻¹: a diagonal, which is fused into other passes; a function; or, with neither, the identity.
struct Preconditioning {
  Vector diagonal = {};
  std::function<Applied(const Vector& v, const Vector& spare)> apply = {};
};

class LinearSystem {
 public:
  virtual ~LinearSystem() = default;

  virtual Applied multiply(const Vector& v, const Vector& spare) = 0;
  // out = scale * (b - Ax), with the matrix exactly as it was given.
  virtual void residual(const Vector& out, const Vector& b, const Vector& x, double scale) = 0;
  virtual Preconditioning preconditioning() { return {}; }

  // The size of the largest entries, or 0 if that is not known.
  virtual double magnitude() const { return 0; }
  // Whether the entries alone show that it is not positive definite.
  virtual bool plainly_indefinite() const { return false; }
  // Hears, now and then, how many steps have been taken since it last heard and how many seem to
  // be left. Returns true if `preconditioning` has changed.
  virtual bool adapt(Index /*taken*/, double /*left*/) { return false; }
};

// A system known only by its products.
class OperatorSystem final : public LinearSystem {
 public:
  using Function = std::function<Vector(const Vector&)>;

  OperatorSystem(Space& space, Function multiply) : space_(space), multiply_(std::move(multiply)) {}

  Applied multiply(const Vector& v, const Vector&) override {
    const Vector product = multiply_(v);
    return {product, space_.dot(v, product)};
  }

  void residual(const Vector& out, const Vector& b, const Vector& x, double scale) override {
    const Vector product = multiply_(x);
    const Term terms[] = {{scale, &b}, {-scale, &product}};
    space_.combine(out, terms, b);
  }

 private:
  Space& space_;
  Function multiply_;
};

}  // namespace conjgrad
