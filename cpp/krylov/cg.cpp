// Preconditioned conjugate gradients; with beta = 0, steepest descent.

#include "krylov/krylov_method.hpp"
#include "matrix/matrix.hpp"

namespace conjgrad {
namespace {

class ConjugateGradient final : public KrylovMethod {
 public:
  ConjugateGradient(const KrylovProblem& problem, bool conjugate)
      : KrylovMethod(problem),
        conjugate_(conjugate),

        magnitude_(problem.A.magnitude()),
        sign_(problem.A.entries() ? problem.A.entries()->survey.sign : 0) {}

 private:
  void begin() override {
    diagonal_ = M_->diagonal();
    space_.fill(direction_, 0);
    pending_ = largest_curvature_ = 0;
    rz_ = kInfinity;  // so that the first beta is 0
    squares_ = space_.update_residual(residual_, 0, direction_, diagonal_.value_or(nullptr));
  }

  bool update_direction(std::optional<Product> preconditioned) override {
    const auto z = weigh(preconditioned.value_or(Product{residual_, squares_.weighted}));
    if (!z) return false;
    const Vector diagonal = diagonal_.value_or(nullptr);
    ratio_ = *z->dot / std::exchange(rz_, *z->dot);
    const double beta = conjugate_ ? ratio_ : 0;
    space_.update_direction(
        {correction_, std::exchange(pending_, 0), direction_, beta, unit_, z->result, diagonal});
    dmd_ = std::abs(rz_) + (beta == 0 ? 0 : beta * beta * dmd_);

    return true;
  }

  bool update_residual(Product product) override {
    if (!measure_curvature(product)) return false;
    const double alpha = rz_ / *product.dot;
    pending_ = alpha / scale_;
    squares_ =
        space_.update_residual(residual_, alpha, product.result, diagonal_.value_or(nullptr));

    update_spectrum(std::abs(alpha) * unit_, ratio_);
    last_step = std::abs(alpha) * unit_;
    last_weight = conjugate_ ? ratio_ : 0;
    return true;
  }

  void write_correction(const Vector& out) override {
    space_.place(out, correction_, pending_, direction_);
  }

  // M⁻¹r, or r if that is only a diagonal away, and unit * r·M⁻¹r. None if M⁻¹ is at fault.
  std::optional<Product> weigh(Product preconditioned) {
    auto [z, dot] = std::move(preconditioned);
    if (!dot) dot = space_.dot(residual_, z);
    if (refinement_steps_ == 0) {
      // Directions near 1 / √A make the curvature near 1.
      unit_ = diagonal_ || M_->name.empty()
                  ? unit_for(diagonal_ ? 1 : space_.norm_inf(z)) * unit_for(std::sqrt(magnitude_))
                  : unit_for(std::sqrt(std::abs(M_->scale)) * std::sqrt(std::abs(*dot)));
    }
    const double rz = unit_ * *dot;
    // That of a negative definite matrix may be negative too.
    const bool as_before = refinement_steps_ == 0 ? rz > 0 || sign_ <= 0 : (rz > 0) == (rz_ > 0);
    if (std::isfinite(rz) && rz != 0 && (as_before || problem_.allow_indefinite)) return {{z, rz}};
    pending_failure_ = Status::indefinite_preconditioner;
    return std::nullopt;
  }

  // Fills in d·Ad. Returns false if no step may be taken along d.
  bool measure_curvature(Product& product) {
    if (refinement_steps_ == 0) {
      if (calibrate(product.result)) return false;
      // Summed alike, r·d and d·Ad are equal where M is A, and one step is then exact.
      rz_ = space_.dot(direction_, residual_);
      product.dot.reset();
    }
    if (!product.dot) product.dot = space_.dot(direction_, product.result);
    pending_failure_ = judge_curvature(*product.dot, product.result);
    const bool usable = pending_failure_ == Status::inconsistent && sign_ * *product.dot > 0;
    return !pending_failure_ || usable;
  }

  // Learns an operator's magnitude from its first product. Returns true if the step must be redone.
  bool calibrate(const Vector& product) {
    if (magnitude_ > 0) return false;
    const double norm = space_.norm_inf(product);
    // A product that overflowed may do better with a far shorter direction.
    const double overflow = is_double(space_.epsilon()) ? 1e300 : 1e36;
    magnitude_ = std::isnan(norm) ? overflow : norm > 0 ? norm : 1;
    return std::abs(std::log(magnitude_)) > -2 * std::log(space_.epsilon());
  }

  std::optional<Status> judge_curvature(double curvature, const Vector& product) {
    const double epsilon = space_.epsilon();
    if (!std::isfinite(curvature)) return Status::not_finite;
    if (problem_.allow_indefinite) {
      return curvature == 0 ? std::optional(Status::inconsistent) : std::nullopt;
    }
    if (sign_ == 0 && curvature != 0) sign_ = std::copysign(1, curvature);
    if (sign_ > 0 && rz_ < 0) return Status::indefinite_preconditioner;
    curvature *= sign_;
    largest_curvature_ = std::max(largest_curvature_, curvature / dmd_);
    // Rounding in the entries leaves a null direction with a little curvature of either sign.
    singular_ |= curvature / dmd_ <= std::max(1e-13, 2 * epsilon) * largest_curvature_;
    if (curvature / dmd_ > epsilon * largest_curvature_ / 4) return std::nullopt;

    // With a semidefinite matrix, d·Ad = 0 implies Ad = 0, but for rounding.
    const double scale = magnitude_ * space_.norm_inf(direction_);
    if (curvature <= 0 && space_.norm_inf(product) > 30 * std::sqrt(epsilon) * scale) {
      return Status::indefinite_matrix;
    }
    const double rounding = 100 * epsilon * magnitude_ * space_.dot(direction_, direction_);
    // Otherwise it is singular, or badly scaled. The true residual will say which.
    return curvature < -rounding ? Status::indefinite_matrix : Status::inconsistent;
  }

  void update_spectrum(double step, double ratio) {
    if (conjugate_) {
      spectrum.add(1 / step, ratio);
    } else if (ratio > 0 && 1 / step > ratio / last_step) {
      // Two steps of steepest descent span the same plane as two of CG.
      spectrum.clear();
      spectrum.add(1 / last_step, 0);
      spectrum.add(1 / step - ratio / last_step, ratio);
    } else if (steps_ == 0) {
      spectrum.add(1 / step, 0);
    }
  }

  const bool conjugate_;

  std::optional<Vector> diagonal_;
  double pending_ = 0;  // the correction still lacks this multiple of the direction
  double magnitude_;    // of A's entries
  double sign_;         // -1 if A is negative definite; 0 until an operator has shown it
  double unit_ = 1;     // z stands for unit * M⁻¹r: a power of two that keeps products in range
  double rz_ = 0, ratio_ = 0;     // r·z, and that over the last
  double dmd_ = 0;                // d·Md
  double largest_curvature_ = 0;  // of d·Ad / d·Md
};

}  // namespace

std::unique_ptr<KrylovMethod> linear_cg(const KrylovProblem& problem) {
  return std::make_unique<ConjugateGradient>(problem, true);
}

std::unique_ptr<KrylovMethod> linear_steepest_descent(const KrylovProblem& problem) {
  return std::make_unique<ConjugateGradient>(problem, false);
}

}  // namespace conjgrad
