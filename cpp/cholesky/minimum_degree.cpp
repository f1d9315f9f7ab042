// Approximate minimum degree (Amestoy, Davis and Duff, SIAM J. Matrix Anal. Appl. 17, 1996).
//
// An eliminated node becomes an element, which stands for the clique of its neighbours. A variable
// lists its elements, and then the variables that it meets through no element.
#include "cholesky/graph.hpp"

namespace conjgrad {
namespace {

class MinimumDegree {
 public:
  explicit MinimumDegree(const Graph& graph)
      : nodes_(graph.size()),
        lists_(graph.edges.indices, graph.edges.indices + graph.edges.entries()),
        end_(lists_.size()),
        heads_(graph.first_row.back() + 1, -1),
        buckets_(std::bit_ceil<unsigned>(graph.size()), -1) {
    for (Column i = 0; i < graph.size(); ++i) {
      nodes_[i] = {.start = graph.edges.starts[i],
                   .length = Column(graph.neighbours(i).size()),
                   .weight = graph.weight(i),
                   .last_member = i};
    }
    ordering_.order.reserve(graph.size());
    remove_leaves_and_hubs(graph);
  }

  std::optional<Ordering> run(double most_flops, const Executor& executor) {
    double flops = 0;
    for (Index pivots = 1; remaining_ > 0; ++pivots) {
      while (heads_[least_] < 0) ++least_;
      const Column pivot = heads_[least_];
      const Index before = remaining_;
      eliminate(pivot);
      const double k = before - remaining_, m = nodes_[pivot].degree;
      flops += k * (m * m + k * m + k * k / 3);
      // The new clique is yet to be factored.
      if (flops + m * m * m / 3 + kFlopsPerScan * scanned_ > most_flops) return std::nullopt;
      if (pivots % 256 == 0) executor.poll();
    }
    for (const Column hub : hubs_) emit(hub);
    if (!hubs_.empty()) close_group();
    return std::move(ordering_);
  }

 private:
  static constexpr Index kAbsorbed = 0;
  // The ordering's own time counts too.
  static constexpr double kFlopsPerScan = 250;

  struct Node {
    Index start;          // of its list
    Column length;        // of the same
    Column elements = 0;  // at the front of it
    Column weight;        // its rows; negated while in the new element, and 0 if it is no variable
    Column degree = 0;    // a variable's bound on its neighbours' weight, or an element's weight
    Column next = -1, previous = -1;  // among those of its degree; or its bucket, and its hash
    Column member = -1, last_member;  // the chain of nodes that have merged with it
    Index mark = 1;                   // for an element, stamp + its weight outside of the new one
  };

  std::span<Column> list(const Node& node) {
    return {lists_.data() + node.start, std::size_t(node.length)};
  }

  // Each elimination scans its neighbours' lists, which is quadratic around a hub. So nodes with
  // far larger neighbours begin as elements, and what is still a hub without them goes last.
  void remove_leaves_and_hubs(const Graph& graph) {
    std::vector<bool> leaf(graph.size());
    for (Column i = 0; i < graph.size(); ++i) {
      leaf[i] = std::ranges::all_of(graph.neighbours(i), [&](Column j) {
        return nodes_[j].length >= 8 * Index{nodes_[i].length};
      });
      if (leaf[i]) emit(i), close_group(), nodes_[i].weight = 0;
    }
    const double most = 16 + 10 * std::sqrt(graph.size());
    for (Column i = 0; i < graph.size(); ++i) {
      if (leaf[i]) continue;
      Node& node = nodes_[i];
      node.elements = node.length -
                      std::ranges::partition(list(node), [&](Column j) { return leaf[j]; }).size();
      if (node.length - node.elements > most) hubs_.push_back(i), node.weight = 0;
      remaining_ += node.weight;
    }
    std::vector<Column> seen_by(graph.size(), -1);
    for (Column i = 0; i < graph.size(); ++i) {
      Node& node = nodes_[i];
      seen_by[i] = i;
      const auto count = [&](Column j) {
        if (std::exchange(seen_by[j], i) != i) node.degree += nodes_[j].weight;
      };
      std::ranges::for_each(list(node), count);
      if (node.weight == 0) continue;
      for (const Column e : list(node).first(node.elements))
        std::ranges::for_each(list(nodes_[e]), count);
      link(i);
    }
  }

  void link(Column i) {
    Node& node = nodes_[i];
    node.previous = -1;
    node.next = std::exchange(heads_[node.degree], i);
    if (node.next >= 0) nodes_[node.next].previous = i;
    least_ = std::min(least_, node.degree);
  }

  void unlink(const Node& node) {
    if (node.next >= 0) nodes_[node.next].previous = node.previous;
    (node.previous >= 0 ? nodes_[node.previous].next : heads_[node.degree]) = node.next;
  }

  void emit(Column i) {
    for (; i >= 0; i = nodes_[i].member) ordering_.order.push_back(i);
  }
  void close_group() { ordering_.starts.push_back(ordering_.order.size()); }

  void eliminate(Column pivot) {
    Node& element = nodes_[pivot];
    unlink(element);
    remaining_ -= std::exchange(element.weight, 0);
    emit(pivot);
    form_element(element);
    measure_other_elements(element);
    for (const Column i : list(element)) prune(i, pivot);
    stamp_ += heads_.size();
    for (const Column i : list(element)) merge_twins(nodes_[i]);
    close_group();

    Column kept = 0;
    for (const Column i : list(element)) {
      Node& node = nodes_[i];
      if (node.weight == 0) continue;
      node.weight = -node.weight;
      node.degree = std::min<Index>(Index{node.degree} + element.degree, remaining_) - node.weight;
      link(i);
      lists_[element.start + kept++] = i;
    }
    element.length = kept;
    end_ = element.start + kept;
  }

  // The union of the pivot's variables and of its elements, which it absorbs.
  void form_element(Node& element) {
    if (end_ + nodes_.size() > lists_.size()) lists_.resize(3 * end_ / 2 + nodes_.size());
    const Index start = end_;
    Column weight = 0;
    const auto add = [&](Column i) {
      Node& node = nodes_[i];
      if (node.weight <= 0) return;
      weight += std::exchange(node.weight, -node.weight);
      lists_[end_++] = i;
      unlink(node);
    };
    for (const Column e : list(element).first(element.elements)) {
      if (std::exchange(nodes_[e].mark, kAbsorbed) != kAbsorbed)
        std::ranges::for_each(list(nodes_[e]), add);
    }
    std::ranges::for_each(list(element).subspan(element.elements), add);
    element.start = start, element.length = end_ - start, element.degree = weight;
  }

  void measure_other_elements(const Node& element) {
    for (const Column i : list(element)) {
      const Node& node = nodes_[i];
      for (const Column e : list(node).first(node.elements)) {
        Node& other = nodes_[e];
        const Index mark = other.mark >= stamp_ ? other.mark : stamp_ + other.degree;
        other.mark = other.mark == kAbsorbed ? kAbsorbed : mark + node.weight;
      }
    }
  }

  // Drops from a variable's list what the new element covers, and bounds its degree outside that.
  void prune(Column i, Column pivot) {
    Node& node = nodes_[i];
    Column* const items = lists_.data() + node.start;
    // In a large graph, a hub's neighbours are out of cache.
    scanned_ += node.length * (node.length > 32 ? 1 + nodes_.size() / 2048 : 1);
    Index outside = 0;
    unsigned hash = 0;
    Column kept = 0;
    for (Column k = 0; k < node.elements; ++k) {
      const Column e = items[kept] = items[k];
      const Index weight = nodes_[e].mark - stamp_;
      const bool keep = weight > 0;
      nodes_[e].mark = keep ? nodes_[e].mark : kAbsorbed;
      outside += keep ? weight : 0, hash += keep ? e : 0, kept += keep;
    }
    const Column elements = kept;
    for (Column k = node.elements; k < node.length; ++k) {
      const Column j = items[kept] = items[k], weight = nodes_[j].weight;
      const bool keep = weight > 0;
      outside += keep ? weight : 0, hash += keep ? j : 0, kept += keep;
    }
    if (kept == 0) {  // mass elimination
      nodes_[pivot].degree += node.weight;
      remaining_ += std::exchange(node.weight, 0);
      return emit(i);
    }
    // There is room, since the pivot or one of its elements has left the list.
    items[kept] = items[elements];
    items[elements] = items[0];
    items[0] = pivot;
    node.length = kept + 1, node.elements = elements + 1;
    node.degree = std::min<Index>(node.degree, outside);
    node.previous = hash & (buckets_.size() - 1);
    node.next = std::exchange(buckets_[node.previous], i);
  }

  // Variables with equal lists become one. Those in this one's bucket are compared.
  void merge_twins(const Node& any) {
    if (any.weight == 0) return;
    for (Column i = std::exchange(buckets_[any.previous], -1); i >= 0; i = nodes_[i].next) {
      Node& node = nodes_[i];
      if (node.next < 0) return;
      if (node.weight == 0) continue;
      const auto own = list(node).subspan(1);
      for (const Column k : own) nodes_[k].mark = stamp_;
      for (Column j = node.next; j >= 0; j = nodes_[j].next) {
        Node& twin = nodes_[j];
        if (twin.weight == 0 || twin.length != node.length ||
            !std::ranges::all_of(list(twin).subspan(1),
                                 [&](Column k) { return nodes_[k].mark == stamp_; }))
          continue;
        node.weight += std::exchange(twin.weight, 0);
        nodes_[std::exchange(node.last_member, twin.last_member)].member = j;
      }
      ++stamp_;
    }
  }

  std::vector<Node> nodes_;
  std::vector<Column> lists_;
  Index end_;                    // of the lists in use
  std::vector<Column> heads_;    // by degree
  std::vector<Column> buckets_;  // by hash
  std::vector<Column> hubs_;
  Column least_ = 0;     // no degree is lower
  Index remaining_ = 0;  // the variables' weight
  Index stamp_ = 2;
  Index scanned_ = 0;  // entries of lists
  Ordering ordering_;
};

}  // namespace

std::optional<Ordering> minimum_degree(const Graph& graph, double most_flops,
                                       const Executor& executor) {
  return MinimumDegree(graph).run(most_flops, executor);
}

}  // namespace conjgrad
