#include "matrix/layout.hpp"
#include "matrix/matrix.hpp"
#include "precond/preconditioner.hpp"

namespace conjgrad {
namespace {

class Jacobi final : public DiagonalPreconditioner {
  double cost(const Matrix& A, double steps) override { return steps * jacobi_step_cost(A); }

  // Relative to the middle of its range, so that it is in range whatever the scale of the matrix.
  void factor(const LinearOperator& A) override {
    if (!A.entries()) throw std::invalid_argument("Jacobi needs the entries of A");
    const Survey& survey = A.entries()->survey;
    const double least = survey.least_diagonal, most = survey.largest_diagonal;
    if (least == most) return;
    const double middle = least > 0 ? std::sqrt(least) * std::sqrt(most) : most;
    const auto fill = [&]<class View>(const View& view) {
      using T = Real<typename View::Scalar>;
      constexpr int parts = kComplex<typename View::Scalar> ? 2 : 1;
      const double largest = std::numeric_limits<T>::max() * std::numeric_limits<T>::epsilon();
      const Buffer<T> inverse(parts * view.rows);
      for (Index k = 0; k < parts * view.rows; ++k) {
        const double diagonal = survey.sign * survey.diagonal[k / parts];
        inverse[k] = diagonal > 0 ? std::clamp(middle / diagonal, 1 / largest, largest) : 1;
      }
      return inverse.vector();
    };
    inverse_ = std::visit(fill, A.entries()->view);
  }
};

}  // namespace

double jacobi_step_cost(const Matrix& A) {
  const auto bytes = [](const auto& view) { return 11.0 * sizeof(*view.values) * view.rows; };
  const double vectors = std::visit(bytes, A.view), product = A.product_cost();
  return 1000 + product / 100 + vectors / (vectors + product < kCacheBytes ? 250 : 100);
}

std::unique_ptr<Preconditioner> jacobi() { return std::make_unique<Jacobi>(); }

}  // namespace conjgrad
