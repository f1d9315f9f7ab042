// Compressed sparse rows: the matrix as given, and the layout that needs no conversion.
#pragma once

#include <cstdint>

#include "matrix/layout.hpp"
#include "matrix/survey.hpp"

namespace conjgrad {

using Column = std::int32_t;

// A view of someone else's arrays.
template <class S>
struct Csr {
  Index size;
  const Index* starts;
  const Column* columns;
  const S* values;

  Index entries() const { return starts[size]; }
  Parts parts() const {
    return {size, Parts::count_for(entries() + size),
            [&](Index row) { return starts[row] + 4 * row; }};
  }
};

// Throws std::invalid_argument unless it is safe to follow the indices. `stored` is the length of
// the arrays. Nothing else may read a Csr before this has passed it.
template <class S>
Survey survey(const Csr<S>& matrix, Index stored, int threads);

template <class S>
class CsrLayout final : public Layout<S> {
 public:
  explicit CsrLayout(const Csr<S>& matrix) : matrix_(matrix), parts_(matrix.parts()) {}

  double multiply(S* y, const S* x, int threads) override;
  std::string_view name() const override { return "csr"; }
  double cost() const override;

  // r = scale * (b - Ax), in double precision until it is stored.
  void residual(S* r, const S* b, const S* x, double scale, int threads);

 private:
  Csr<S> matrix_;
  Parts parts_;
};

}  // namespace conjgrad
