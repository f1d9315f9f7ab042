#include "cholesky/graph.hpp"

namespace conjgrad {
namespace {

// By a hash of each edge, less that of its reverse.
bool is_symmetric(const CsrPattern& edges, int threads) {
  std::atomic<std::uint64_t> total = 0;
  parts_of(edges).each(threads, [&](Index, Index begin, Index end) {
    std::uint64_t sum = 0;
    for (Index i = begin; i < end; ++i) {
      for (Index k = edges.starts[i]; k < edges.starts[i + 1]; ++k) {
        const Index j = edges.indices[k];
        const std::uint64_t hash = mix(std::min(i, j), std::max(i, j));
        sum += i < j ? hash : -hash;
      }
    }
    total += sum;
  });
  return total == 0;
}

Sparse<char> symmetrized(const Sparse<char>& edges, const Executor& executor) {
  const Sparse<char> reversed = transpose<char>(edges, 0, executor);
  Sparse<char> out(edges.rows, edges.rows, 0);
  build_rows(out, parts_of(edges), 1, 0, executor, [&](Index begin, Index end, auto& writer) {
    std::vector<Column> both;
    for (Index i = begin; i < end; ++i, both.clear()) {
      std::set_union(edges.indices + edges.starts[i], edges.indices + edges.starts[i + 1],
                     reversed.indices + reversed.starts[i],
                     reversed.indices + reversed.starts[i + 1], std::back_inserter(both));
      std::ranges::copy(both, writer.add_row(both.size()).first);
    }
  });
  return out;
}

}  // namespace

Graph::Graph(const CsrPattern& pattern, const Executor& executor) {
  const auto row = [&](Index i) { return pattern.indices_of(i); };
  const Buffer<Column> node_of(pattern.rows);
  for (Index i = 0; i < pattern.rows; ++i) {
    const bool same = i > 0 && !row(i).empty() && row(i).size() == row(i - 1).size() &&
                      row(i)[0] == row(i - 1)[0] && std::ranges::equal(row(i), row(i - 1));
    if (!same) first_row.push_back(i);
    node_of[i] = first_row.size() - 1;
  }
  first_row.push_back(pattern.rows);

  edges = Sparse<char>(size(), size(), 0);
  const Parts parts(size(), Parts::count_for(pattern.entries() * size() / pattern.rows),
                    [&](Index node) { return pattern.starts[first_row[node]]; });
  const Index length = 1 + pattern.entries() * size() / pattern.rows / pattern.rows;
  build_rows(edges, parts, 1, length, executor, [&](Index begin, Index end, auto& writer) {
    std::vector<Column> others;
    for (Index node = begin; node < end; ++node) {
      const auto columns = row(first_row[node]);
      others.resize(std::max(others.size(), columns.size()));
      Index count = 0;
      for (Column last = -1; const Column j : columns) {
        const Column other = others[count] = node_of[j];
        count += other != node && other != last;
        last = other;
      }
      std::copy_n(others.data(), count, writer.add_row(count).first);
    }
  });
  if (!is_symmetric(edges, executor.threads)) edges = symmetrized(edges, executor);
}

}  // namespace conjgrad
