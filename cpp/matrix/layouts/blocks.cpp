// A block below the diagonal serves its own rows and, transposed, those of its columns. So that no
// two threads write to one row, blocks between parts are stored on both sides and serve only one.
#include <array>

#include "matrix/layouts/plans.hpp"
#include "vector/pack.hpp"

namespace conjgrad {
namespace {

// Calls visit(block column, entries) in order, for the blocks of a block row.
template <int Side, class T, class Visit>
void for_node_blocks(const Csr<T>& matrix, Index node, const Visit& visit) {
  std::array<Index, Side> next;
  std::copy_n(matrix.starts + node * Side, Side, next.begin());
  const Index* const ends = matrix.starts + node * Side + 1;
  for (;;) {
    Index column = matrix.rows;
    for (int a = 0; a < Side; ++a) {
      if (next[a] < ends[a]) column = std::min<Index>(column, matrix.indices[next[a]]);
    }
    if (column == matrix.rows) return;
    const Index other = column / Side;
    std::array<T, Side * Side> block{};
    for (int a = 0; a < Side; ++a) {
      for (Index& k = next[a]; k < ends[a] && matrix.indices[k] < (other + 1) * Side; ++k) {
        block[a * Side + matrix.indices[k] - other * Side] = matrix.values[k];
      }
    }
    visit(other, block);
  }
}

template <class T, int Side>
double blocks_cost(Index nodes, double stored) {
  return (Side * Side * sizeof(T) + 8.0) * stored + 64.0 * nodes;
}

// A row of a block, or a node's entries of a vector: a pair of lanes, and for a side of 3 one more.
template <int Side>
struct Row {
  using Pair = double __attribute__((vector_size(16)));

  Pair pair{};
  double last = 0;

  template <class T>
  static Row load(const T* data) {
    return {Pair{data[0], data[1]}, Side == 3 ? data[Side - 1] : 0.0};
  }
  template <class T>
  void store(T* data) const {
    data[0] = pair[0];
    data[1] = pair[1];
    if (Side == 3) data[Side - 1] = last;
  }
  void add(const Row& a, const Row& b) {
    pair += a.pair * b.pair;
    if (Side == 3) last += a.last * b.last;
  }
  Row all(int index) const {
    const double value = index < 2 ? pair[index] : last;
    return {Pair{value, value}, value};
  }
  double sum() const { return Side == 3 ? pair[0] + pair[1] + last : pair[0] + pair[1]; }
};

template <class T, int Side>
class Blocks final : public Layout<T> {
 public:
  Blocks(const Csr<T>& matrix, Index part_count, int threads)
      : size_(matrix.rows / Side),
        parts_(size_, part_count, [&](Index node) { return matrix.starts[node * Side]; }),
        nodes_(size_),
        part_starts_(part_count + 1) {
    parts_.each(threads, [&](Index part, Index begin, Index end) {
      part_starts_[part + 1] = count(matrix, begin, end);
    });
    std::partial_sum(part_starts_.begin(), part_starts_.end(), part_starts_.begin());
    blocks_ = Buffer<Block>(part_starts_.back());
    others_ = Buffer<Column>(part_starts_.back());
    parts_.each(threads, [&](Index part, Index begin, Index end) {
      fill(matrix, part_starts_[part], begin, end);
    });
  }

  double multiply(T* y, const T* x, int threads) override {
    return parts_.sum(threads, [&](Index part, Index begin, Index end) {
      return multiply_part(y, x, part_starts_[part], begin, end);
    });
  }

  std::string_view name() const override { return "blocks"; }
  double cost() const override { return blocks_cost<T, Side>(size_, part_starts_.back()); }

 private:
  using Block = std::array<T, Side * Side>;
  using Values = Row<Side>;

  // Nodes are taken in order of their counts within windows of this many, so that the ends of their
  // loops can be predicted.
  static constexpr Index kWindow = 256;

  // Its blocks are stored as: those that serve both sides, its own, and those between parts.
  struct Node {
    Column index;
    Column mirrored;
    Column between;
  };

  // Lists the part's nodes, and returns the number of their blocks.
  Index count(const Csr<T>& matrix, Index begin, Index end) const {
    Index total = 0;
    for (Index index = begin; index < end; ++index) {
      Node& node = nodes_[index] = {Column(index), 0, 0};
      for_node_blocks<Side>(matrix, index, [&](Index other, const Block&) {
        node.mirrored += other >= begin && other < index;
        node.between += other < begin || other >= end;
      });
      total += node.mirrored + 1 + node.between;
    }
    for (Index first = begin; first < end; first += kWindow) {
      std::ranges::sort(&nodes_[first], nodes_.data() + std::min(first + kWindow, end), {},
                        [](const Node& node) { return Index{node.mirrored} << 32 | node.index; });
    }
    return total;
  }

  void fill(const Csr<T>& matrix, Index next, Index begin, Index end) const {
    for (const Node& node : std::span(nodes_.data() + begin, end - begin)) {
      const Index own = next + node.mirrored;
      Index next_between = own + 1;
      blocks_[own] = {};
      for_node_blocks<Side>(matrix, node.index, [&](Index other, const Block& block) {
        if (other > node.index && other < end) return;
        const Index k = other == node.index             ? own
                        : other < begin || other >= end ? next_between++
                                                        : next++;
        others_[k] = other;
        blocks_[k] = block;
      });
      next = next_between;
    }
  }

  [[gnu::flatten]] double multiply_part(T* __restrict y, const T* __restrict x, Index k,
                                        Index begin, Index end) const {
    const Block* const blocks = blocks_.data();
    const Column* const others = others_.data();
    double dot = 0;
    for (Index i = begin; i < end; ++i) {
      if ((i - begin) % kWindow == 0)
        std::fill_n(y + i * Side, std::min(kWindow, end - i) * Side, 0);
      const Node node = nodes_[i];
      const Index row = Index{node.index} * Side;
      const Values own = Values::load(x + row);
      std::array<Values, Side> sums{};
      const auto gather = [&](const Block& block, const Values& entries) {
        for (int a = 0; a < Side; ++a) sums[a].add(Values::load(&block[a * Side]), entries);
      };
      const auto times_own = [&] {
        double total = 0;
        for (int a = 0; a < Side; ++a) total += own.all(a).last * sums[a].sum();
        return total;
      };
      for (const Index last = k + node.mirrored; k < last; ++k) {
        const Index other = Index{others[k]} * Side;
        Whole<>{0}.prefetch(&blocks[k]);
        gather(blocks[k], Values::load(x + other));
        Values mirrored = Values::load(y + other);
        for (int a = 0; a < Side; ++a) mirrored.add(Values::load(&blocks[k][a * Side]), own.all(a));
        mirrored.store(y + other);
      }
      const double mirrored_dot = times_own();
      Whole<>{0}.prefetch(&blocks[k]);
      gather(blocks[k++], own);
      for (const Index last = k + node.between; k < last; ++k) {
        gather(blocks[k], Values::load(x + Index{others[k]} * Side));
      }
      for (int a = 0; a < Side; ++a) y[row + a] += sums[a].sum();
      dot += mirrored_dot + times_own();
    }
    return dot;
  }

  Index size_;  // in nodes
  Parts parts_;
  Buffer<Node> nodes_;
  std::vector<Index> part_starts_;
  Buffer<Block> blocks_;
  Buffer<Column> others_;
};

}  // namespace

template <class T, int Side>
Plan<T> plan_blocks(const Csr<T>& matrix) {
  if (matrix.rows % Side != 0) return {};
  // From a sample: the blocks for each entry, and how far from the diagonal they lie.
  const Index nodes = matrix.rows / Side;
  double blocks = 0, entries = 0, distance = 0;
  for (Index node = 0; node < nodes; node += (nodes / 200) | 1) {
    entries += matrix.starts[(node + 1) * Side] - matrix.starts[node * Side];
    for_node_blocks<Side>(matrix, node, [&](Index other, const auto&) {
      blocks += 1;
      distance += std::abs(other - node);
    });
  }
  if (blocks == 0) return {};
  const Sharing sharing(matrix.entries(), (distance + 1) / blocks / nodes);
  const double stored = (blocks / entries * matrix.entries() * (1 + sharing.between) + nodes) / 2;
  return {blocks_cost<T, Side>(nodes, stored), [=](int threads) {
            return std::make_unique<Blocks<T, Side>>(matrix, sharing.parts, threads);
          }};
}

#define INSTANTIATE(T)                               \
  template Plan<T> plan_blocks<T, 2>(const Csr<T>&); \
  template Plan<T> plan_blocks<T, 3>(const Csr<T>&);
CONJGRAD_FOR_REAL(INSTANTIATE)
#undef INSTANTIATE

}  // namespace conjgrad
