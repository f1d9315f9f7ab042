// The graph of a symmetric pattern, and an order of elimination for it.
#pragma once

#include "matrix/sparse.hpp"

namespace conjgrad {

// A node is a run of rows with the same pattern.
struct Graph {
  // The pattern's rows must be sorted. An entry on one side of the diagonal counts on both.
  Graph(const CsrPattern& pattern, const Executor& executor);

  Column size() const { return first_row.size() - 1; }
  Column weight(Column node) const { return first_row[node + 1] - first_row[node]; }
  std::span<const Column> neighbours(Column node) const { return edges.indices_of(node); }

  std::vector<Column> first_row;
  Sparse<char> edges;  // with no values
};

// Group g is order[starts[g]] up to order[starts[g + 1]]. Its nodes are eliminated together.
struct Ordering {
  std::vector<Column> order, starts{0};
};

// None if the factorisation would take over `most_flops`.
std::optional<Ordering> minimum_degree(const Graph& graph, double most_flops,
                                       const Executor& executor);

}  // namespace conjgrad
