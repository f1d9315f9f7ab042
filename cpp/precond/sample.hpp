// What a few hundred rows of a sparse matrix's real form say of its kind.
#pragma once

#include "matrix/matrix.hpp"

namespace conjgrad {

struct RowSample {
  int unknowns = 1;     // at each node
  double smooth = 0;    // the share of rows that nearly annihilate a constant in each unknown
  double dominant = 0;  // the share whose diagonal outweighs the rest
  bool hubs = false;    // whether some rows are far longer than most
};

RowSample sample_rows(const Matrix& A);

}  // namespace conjgrad
