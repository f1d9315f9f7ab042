#include "matrix/normal_equations.hpp"

namespace conjgrad {
namespace {

// out[a, :] += Σ left[r, a] right[r, :], where both have `rows` rows that are `length` apart.
template <class Width>
void add_outer_products(double* __restrict out, Index stride, const double* left, int height,
                        const double* right, Width width, int rows, Index length) {
  for (int a = 0; a < height; ++a, out += stride) {
    int r = 0;
    for (; r + 2 <= rows; r += 2) {
      const double first = left[r * length + a], second = left[(r + 1) * length + a];
      for (int c = 0; c < width; ++c)
        out[c] += first * right[r * length + c] + second * right[(r + 1) * length + c];
    }
    for (int c = 0; r < rows && c < width; ++c)
      out[c] += left[r * length + a] * right[r * length + c];
  }
}

}  // namespace

NormalEquations::NormalEquations(const CsrPattern& pattern, const Executor& executor)
    : starts_(pattern.starts, pattern.starts + pattern.rows + 1),
      indices_(pattern.indices, pattern.indices + pattern.entries()),
      scaled_(pattern.entries()) {
  find_blocks(pattern, executor);
  find_pattern(executor);
}

bool NormalEquations::affordable(const CsrPattern& pattern) {
  double products = 0;
  for (Index i = 0; i < pattern.rows; ++i)
    products += std::pow(double(pattern.starts[i + 1] - pattern.starts[i]), 2);
  return products <= 64.0 * pattern.entries() + 1e6;
}

bool NormalEquations::has_blocks(const CsrPattern& pattern) {
  Index repeats = 0;
  for (Index i = 1; i < pattern.rows; ++i)
    repeats += std::ranges::equal(pattern.indices_of(i), pattern.indices_of(i - 1));
  return 3 * repeats >= pattern.rows;
}

bool NormalEquations::suits(const CsrPattern& pattern) const {
  return std::ranges::equal(starts_, std::span(pattern.starts, pattern.rows + 1)) &&
         std::equal(indices_.begin(), indices_.end(), pattern.indices);
}

void NormalEquations::find_blocks(const CsrPattern& pattern, const Executor& executor) {
  const auto row = [&](Index i) { return pattern.indices_of(i); };
  // The blocks that each column is in, and those in which it follows the column before.
  std::vector<Column> uses(pattern.columns), follows(pattern.columns), node_of(pattern.columns);
  for (Index i = 0; i < pattern.rows; ++i) {
    if (i > 0 && std::ranges::equal(row(i), row(i - 1))) continue;
    first_row_.push_back(i);
    for (Column last = -2; const Column j : row(i))
      ++uses[j], follows[j] += std::exchange(last, j) == j - 1;
  }
  first_row_.push_back(pattern.rows);
  for (Column j = 0; j < pattern.columns; ++j) {
    if (follows[j] == 0 || follows[j] != uses[j] || follows[j] != uses[j - 1])
      first_column_.push_back(j);
    node_of[j] = first_column_.size() - 1;
  }
  first_column_.push_back(pattern.columns);

  const Index blocks = first_row_.size() - 1;
  nodes_of_block_ = Sparse<Column>(blocks, first_column_.size() - 1);
  const Parts parts(blocks, parts_of(pattern).count(),
                    [&](Index block) { return pattern.starts[first_row_[block]]; });
  build_rows(nodes_of_block_, parts, 1, 4, executor, [&](Index begin, Index end, auto& writer) {
    for (Index block = begin; block < end; ++block) {
      const auto columns = row(first_row_[block]);
      Index count = 0;
      for (std::size_t k = 0; k < columns.size(); k += width(node_of[columns[k]])) ++count;
      auto [nodes, offsets] = writer.add_row(count);
      for (std::size_t k = 0; k < columns.size(); k += width(*nodes++))
        *nodes = node_of[columns[k]], *offsets++ = k;
    }
  });
  blocks_of_node_ = transpose<Column>(nodes_of_block_, 1, executor);
}

void NormalEquations::find_pattern(const Executor& executor) {
  const Index nodes = blocks_of_node_.rows, size = first_column_.back();
  neighbours_ = Sparse<Column>(nodes, nodes);
  product = Sparse<double>(size, size);
  ScratchPool<Accumulator> scratch([&] { return Accumulator(nodes, 0); });
  build_rows(neighbours_, parts_of(blocks_of_node_), 1, 12, executor,
             [&](Index begin, Index end, auto& writer) {
               scratch.use([&](Accumulator& found) {
                 for (Index node = begin; node < end; ++node, found.clear(0)) {
                   found.at(node, 0);
                   for (const Column block : blocks_of_node_.indices_of(node)) {
                     for (const Column other : nodes_of_block_.indices_of(block))
                       found.at(other, 0);
                   }
                   std::ranges::sort(found.keys());
                   auto [others, offsets] = writer.add_row(found.size());
                   Column length = 0;
                   for (const Column other : found.keys())
                     *others++ = other, *offsets++ = std::exchange(length, length + width(other));
                   std::fill_n(&product.own_starts[first_column_[node] + 1], width(node), length);
                 }
               });
             });
  std::partial_sum(product.starts, product.starts + size + 1, product.own_starts.data());
  product.allocate();
  diagonals_.resize(size);
  parts_of(neighbours_).each(executor.threads, [&](Index, Index begin, Index end) {
    for (Index node = begin; node < end; ++node) {
      for (Column i = first_column_[node]; i < first_column_[node + 1]; ++i) {
        Index k = product.starts[i];
        for (const Column other : neighbours_.indices_of(node)) {
          if (other == node) diagonals_[i] = k + i - first_column_[node];
          for (Column j = first_column_[other]; j < first_column_[other + 1]; ++j)
            product.own_indices[k++] = j;
        }
      }
    }
  });
}

void NormalEquations::assemble_rows(Column node, Column* places) const {
  const Index start = product.starts[first_column_[node]],
              stride = product.starts[first_column_[node] + 1] - start;
  double* const out = &product.own_values[start];
  std::fill_n(out, width(node) * stride, 0);
  for (Index k = neighbours_.starts[node]; k < neighbours_.starts[node + 1]; ++k)
    places[neighbours_.indices[k]] = neighbours_.values[k];
  for (Index b = blocks_of_node_.starts[node]; b < blocks_of_node_.starts[node + 1]; ++b) {
    const Column block = blocks_of_node_.indices[b], first = first_row_[block];
    const double* const rows = &scaled_[starts_[first]];
    for (Index k = nodes_of_block_.starts[block]; k < nodes_of_block_.starts[block + 1]; ++k) {
      const Column other = nodes_of_block_.indices[k];
      with_constant<1, 2, 3, 6, 9>(width(other), [&](auto columns) {
        add_outer_products(out + places[other], stride, rows + blocks_of_node_.values[b],
                           width(node), rows + nodes_of_block_.values[k], columns,
                           first_row_[block + 1] - first, starts_[first + 1] - starts_[first]);
      });
    }
  }
}

void NormalEquations::assemble(const double* values, const double* weights, const double* factors,
                               const Executor& executor) {
  executor.ranges(starts_.size() - 1, 4096, [&](Index begin, Index end) {
    for (Index i = begin; i < end; ++i) {
      for (Index k = starts_[i]; k < starts_[i + 1]; ++k)
        scaled_[k] = weights[i] * values[k] * factors[indices_[k]];
    }
  });
  const Index nodes = neighbours_.rows;
  const Parts parts(nodes, Parts::count_for(product.entries()),
                    [&](Index node) { return blocks_of_node_.starts[node] + node; });
  ScratchPool<Buffer<Column>> scratch([&] { return Buffer<Column>(nodes); });
  executor.each(parts.count(), [&](Index part) {
    scratch.use([&](const auto& places) {
      for (Index node = parts.begin(part); node < parts.end(part); ++node)
        assemble_rows(node, places.data());
    });
  });
}

}  // namespace conjgrad
