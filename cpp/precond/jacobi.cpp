#include "matrix/matrix.hpp"
#include "precond/preconditioner.hpp"

namespace conjgrad {
namespace {

class Jacobi final : public DiagonalPreconditioner {
  Cost cost(const Matrix&, Workload work) const override {
    return {.factor = 0, .steps = work.jacobi_steps};
  }

  void factor(const Matrix& A, const Executor&) override {
    const Survey& survey = A.survey;
    const double middle = survey.typical_diagonal();
    scale = survey.sign * middle;
    inverse_ = nullptr;
    if (survey.least_diagonal == survey.largest_diagonal) return;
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
    inverse_ = std::visit(fill, A.view);
  }
};

}  // namespace

std::unique_ptr<Preconditioner> jacobi() { return std::make_unique<Jacobi>(); }

}  // namespace conjgrad
