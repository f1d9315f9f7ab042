// A square matrix whose entries are known, in the layout that suits the work asked of it.
#pragma once

#include <string_view>
#include <variant>

#include "matrix/operator.hpp"
#include "matrix/survey.hpp"
#include "matrix/views.hpp"

namespace conjgrad {

class Matrix : public LinearOperator {
 public:
  using View = std::variant<Csr<float>, Csr<double>, Csr<std::complex<float>>,
                            Csr<std::complex<double>>, DenseView<float>, DenseView<double>,
                            DenseView<std::complex<float>>, DenseView<std::complex<double>>>;

  // The caller keeps the arrays alive. Throws std::invalid_argument unless it is safe to follow the
  // indices. Unless the survey finds the entries finite and sorted, nothing else may be called.
  static std::unique_ptr<Matrix> of(const View& view, int threads);

  const Matrix* entries() const final { return this; }
  double magnitude() const final { return survey.largest_diagonal; }

  virtual std::string_view layout() const = 0;
  // As Layout::cost.
  virtual double product_cost() const = 0;
  // Converts now, to the named layout or else the best. Returns false if it does not suit.
  virtual bool convert(std::string_view name = {}) = 0;

  View view;  // as it was given
  Survey survey;
  int threads = 1;
};

}  // namespace conjgrad
