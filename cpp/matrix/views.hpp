// Views of someone else's matrices.
#pragma once

#include <span>

#include "base/scalar.hpp"

namespace conjgrad {

// Row i has its entries from starts[i] up to starts[i + 1].
struct CsrPattern {
  Index rows = 0;
  Index columns = 0;
  const Index* starts = nullptr;
  const Column* indices = nullptr;

  Index entries() const { return starts[rows]; }
  std::span<const Column> indices_of(Index i) const {
    return {indices + starts[i], indices + starts[i + 1]};
  }
  Index column(Index row, Index k) const { return indices[starts[row] + k]; }
};

// Compressed sparse rows.
template <class S>
struct Csr : CsrPattern {
  using Scalar = S;
  const S* values = nullptr;

  std::span<const S> row(Index i) const { return {values + starts[i], values + starts[i + 1]}; }
};

// Square, in row-major order.
template <class S>
struct DenseView {
  using Scalar = S;
  Index rows = 0;
  const S* values = nullptr;

  Index column(Index, Index k) const { return k; }
  std::span<const S> row(Index i) const { return {values + i * rows, values + (i + 1) * rows}; }
};

}  // namespace conjgrad
