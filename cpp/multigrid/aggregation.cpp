#include "multigrid/coarsening.hpp"

namespace conjgrad {
namespace {

// A link is strong from this share of the geometric mean of its two nodes' strongest. The norms of
// blocks vary less than entries do.
constexpr float kStrength = 0.25, kBlockStrength = 0.4;
// A row whose other entries add up to less than this needs no coarse grid.
constexpr float kDominant = 0.2;

constexpr Column kFree = -2, kLeftOut = -1;

// Minus the Frobenius norm of each block.
Sparse<float> block_norms(const Grid& grid, const Executor& executor) {
  const Sparse<float>& A = grid.rounded;
  const int side = grid.unknowns;
  const Buffer<Column> node_of(grid.rows());
  for (Index node = 0; node < grid.nodes(); ++node) std::fill_n(&node_of[node * side], side, node);
  Sparse<float> out(grid.nodes(), grid.nodes());
  const Parts parts(grid.nodes(), parts_of(A).count(),
                    [&](Index node) { return A.starts[node * side]; });
  ScratchPool<Accumulator> scratch([&] { return Accumulator(grid.nodes(), 1); });
  const Index length = 3 + A.entries() / A.rows / side;
  build_rows(out, parts, 1, length, executor, [&](Index begin, Index end, auto& writer) {
    scratch.use([&](Accumulator& squares) {
      for (Index node = begin; node < end; ++node, squares.clear(1)) {
        for (Index k = A.starts[node * side]; k < A.starts[(node + 1) * side]; ++k)
          *squares.at(node_of[A.indices[k]], 1) += A.values[k] * A.values[k];
        auto [others, norms] = writer.add_row(squares.size());
        for (const Column other : squares.keys()) {
          *others++ = other;
          *norms++ = other == node ? 1 : -std::sqrt(float(*squares.sums(other, 1)));
        }
      }
    });
  });
  return out;
}

class Aggregation {
 public:
  Aggregation(const Grid& grid, const Executor& executor) : grid_(grid), executor_(executor) {
    const bool scalar = grid.unknowns == 1 && grid.modes == 1 &&
                        std::all_of(&grid.near_null[0], &grid.near_null[grid.rows()],
                                    [](double b) { return b >= 0; });
    out.links = scalar ? grid.rounded : block_norms(grid, executor);
    out.size = scalar ? grid.near_null : Buffer<double>(grid.nodes());
    for (Index i = 0, count = grid.unknowns * grid.modes; !scalar && i < grid.nodes(); ++i) {
      const double* const rows = &grid.near_null[i * count];
      out.size[i] = std::sqrt(std::inner_product(rows, rows + count, rows, 0.0));
    }
    out.threshold = Buffer<float>(grid.nodes());
    out.of_node = Buffer<Column>(grid.nodes());
    find_thresholds();
    plant_roots();
    attach_the_rest();
  }

  Aggregates out;

 private:
  void find_thresholds() {
    const Sparse<float>& links = out.links;
    const float strength = grid_.unknowns > 1 ? kBlockStrength : kStrength;
    parts_of(links).each(executor_.threads, [&](Index, Index begin, Index end) {
      for (Index i = begin; i < end; ++i) {
        float strongest = 0;
        double pull = 0;
        for (Index k = links.starts[i]; k < links.starts[i + 1]; ++k) {
          const float link = std::max(-links.values[k], 0.0f);
          strongest = std::max(strongest, link);
          pull += link * out.size[links.indices[k]];
        }
        out.threshold[i] = std::sqrt(strength * strongest) + 1e-18f;
        out.of_node[i] = pull >= kDominant * out.size[i] && strongest > 0 ? kFree : kLeftOut;
      }
    });
  }

  // Makes i the root of an aggregate if its strong neighbours are all free, and within the range.
  // Returns false if they were not within it.
  bool try_root(Index i, Index begin, Index end) {
    const Sparse<float>& links = out.links;
    bool any = false;
    for (Index k = links.starts[i]; k < links.starts[i + 1]; ++k) {
      if (!out.strong(i, k)) continue;
      const Index j = links.indices[k];
      if (j < begin || j >= end) return false;
      if (out.of_node[j] >= 0) return true;
      any |= out.of_node[j] == kFree;
    }
    if (!any) return true;
    for (Index k = links.starts[i]; k < links.starts[i + 1]; ++k) {
      if (out.strong(i, k) && out.of_node[links.indices[k]] == kFree)
        out.of_node[links.indices[k]] = i;
    }
    out.of_node[i] = i;
    return true;
  }

  // Within fixed ranges side by side, and then across them. An aggregate is named by its root.
  void plant_roots() {
    const Index nodes = grid_.nodes();
    const Index count = std::bit_floor<std::size_t>(std::clamp<Index>(nodes / 100'000, 1, 64));
    std::vector<std::vector<Column>> put_off(count);
    executor_.each(count, [&](Index part) {
      const Index begin = nodes * part / count, end = nodes * (part + 1) / count;
      for (Index i = begin; i < end; ++i) {
        if (out.of_node[i] == kFree && !try_root(i, begin, end)) put_off[part].push_back(i);
      }
    });
    for (const Column i : put_off | std::views::join) {
      if (out.of_node[i] == kFree) try_root(i, 0, nodes);
    }
  }

  // The root of the aggregate that i has its strongest link to; or else kFree.
  Column nearest_root(Index i) const {
    const Sparse<float>& links = out.links;
    Column root = kFree;
    float strongest = 0;
    for (Index k = links.starts[i]; k < links.starts[i + 1]; ++k) {
      const Column other = out.of_node[links.indices[k]];
      if (other >= 0 && -links.values[k] > strongest) strongest = -links.values[k], root = other;
    }
    return root;
  }

  void attach_the_rest() {
    const Index nodes = grid_.nodes();
    const Buffer<Column> roots(nodes);
    executor_.ranges(nodes, 16'384, [&](Index begin, Index end) {
      for (Index i = begin; i < end; ++i)
        roots[i] = out.of_node[i] == kFree ? nearest_root(i) : out.of_node[i];
    });
    const Buffer<Column> numbers = std::exchange(out.of_node, roots);
    for (Index i = 0; i < nodes; ++i) {
      if (roots[i] == kFree && (roots[i] = nearest_root(i)) == kFree) roots[i] = i;
      numbers[i] = out.count;
      out.count += roots[i] == i;
    }
    executor_.ranges(nodes, 16'384, [&](Index begin, Index end) {
      for (Index i = begin; i < end; ++i) roots[i] = roots[i] >= 0 ? numbers[roots[i]] : kLeftOut;
    });
  }

  const Grid& grid_;
  const Executor& executor_;
};

}  // namespace

Aggregates aggregate(const Grid& grid, const Executor& executor) {
  return Aggregation(grid, executor).out;
}

}  // namespace conjgrad
