// One level of smoothed aggregation (Vaněk, Mandel and Brezina, Computing 56, 1996).
#pragma once

#include "matrix/real_form.hpp"

namespace conjgrad {

// A level while the hierarchy is being built. All of it is in the units of Â.
struct Grid {
  Equilibrated exact;
  Sparse<float> rounded;  // Â, on the same pattern
  int unknowns;           // at each node
  int modes;
  Buffer<double> near_null;  // B, with a row of `modes` numbers for each of Â's

  Index rows() const { return exact.A.rows; }
  Index nodes() const { return rows() / unknowns; }
};

// Node j is a strong neighbour of node i if -links(i, j) ≥ threshold[i] * threshold[j].
struct Aggregates {
  Sparse<float> links;
  Buffer<float> threshold;
  Buffer<double> size;     // of each node's rows of B
  Buffer<Column> of_node;  // -1 for a node that smoothing alone takes care of
  Column count = 0;

  bool strong(Index i, Index k) const {
    return -links.values[k] >= threshold[i] * threshold[links.indices[k]];
  }
  // A soft node beside a stiff one has a small entry in Â, but follows it all the same.
  bool follows(Index i, Index k) const {
    const double other = size[links.indices[k]];
    return (other > 2 * size[i]) & (-links.values[k] * other > 0.1 * size[i]);
  }
};

Aggregates aggregate(const Grid& grid, const Executor& executor);

// P has a column for each aggregate, whose entries hold a value for each mode. P near_null = B.
struct Prolongator {
  Sparse<float> P;
  Buffer<double> near_null;
};

// P = (I - weight Â) T, where T is B cut into aggregates. Weak links are lumped.
Prolongator smoothed_prolongator(const Grid& grid, const Aggregates& aggregates, double weight,
                                 const Executor& executor);

// RÂP + shift I, where R = Pᵀ. None if it would have more entries than `most`.
std::optional<Sparse<double>> galerkin_product(const Sparse<float>& R, const Equilibrated& matrix,
                                               const Sparse<float>& P, double shift, double most,
                                               const Executor& executor);

void with_modes(int modes, const auto& body) { with_constant<1, 2, 3, 6>(modes, body); }

inline constexpr int kMostModes = 16;

}  // namespace conjgrad
