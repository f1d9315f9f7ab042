// AᵀA for a sparse A, whose pattern is analysed once.
//
// Consecutive rows with one pattern are a block of residuals, and consecutive columns that always
// come together are a block of parameters. The product is summed a pair of those at a time.
#pragma once

#include "matrix/sparse.hpp"

namespace conjgrad {

class NormalEquations {
 public:
  // Its rows must be sorted.
  NormalEquations(const CsrPattern& pattern, const Executor& executor);

  // Whether no rows are so long that they would fill the product.
  static bool affordable(const CsrPattern& pattern);
  // Whether many rows have the pattern of the row before, which makes the product cheap.
  static bool has_blocks(const CsrPattern& pattern);
  bool suits(const CsrPattern& pattern) const;

  // Of diag(weights) A diag(factors), given A's values.
  void assemble(const double* values, const double* weights, const double* factors,
                const Executor& executor);
  double& diagonal(Index j) const { return product.own_values[diagonals_[j]]; }

  Sparse<double> product;

 private:
  void find_blocks(const CsrPattern& pattern, const Executor& executor);
  void find_pattern(const Executor& executor);
  void assemble_rows(Column node, Column* places) const;
  Column width(Column node) const { return first_column_[node + 1] - first_column_[node]; }

  std::vector<Index> starts_;  // a copy of A's pattern
  std::vector<Column> indices_;
  Buffer<double> scaled_;

  std::vector<Column> first_row_, first_column_;  // of each block, and of each node
  // The values are a node's offset within a block's rows.
  Sparse<Column> nodes_of_block_, blocks_of_node_;
  Sparse<Column> neighbours_;  // the values are offsets within the product's rows
  std::vector<Index> diagonals_;
};

}  // namespace conjgrad
