#include "cholesky/supernodes.hpp"

#include "cholesky/graph.hpp"

namespace conjgrad {
namespace {

constexpr Column kWidestPanel = 192;
constexpr double kForests = 32;
constexpr double kLeastForest = 2e6;  // flops, or work that takes as long

// Nodes that are eliminated together, in the assembly tree.
struct Group {
  Index list = 0;  // the nodes below it in the factor, by their places in the ordering
  Column length = 0;
  Column width = 0, below = 0;  // in rows
  Column parent = -1, child = -1, sibling = -1;
  Column owner = -1;        // the group that it has merged into, or itself
  Column subtree_rows = 0;  // those at the top excluded
  Column first = 0;         // its first column
  double subtree_work = 0;
  double zeros = 0;  // that it stores
};

class Symbolic {
 public:
  Symbolic(const Graph& graph, const Ordering& ordering, const Executor& executor)
      : graph_(graph),
        ordering_(ordering),
        executor_(executor),
        groups_(ordering.starts.size() - 1) {
    find_structure();
    amalgamate();
  }

  Supernodes supernodes() {
    Supernodes out;
    const std::vector<Column> forest_ends = place_groups();
    list_rows(out);
    for (Column p = 0; const Column end : forest_ends) {
      while (p < std::ssize(out.panels) && out.panels[p].first < end) ++p;
      out.forests.push_back(p);
    }
    return out;
  }

 private:
  std::span<const Column> members(Column g) const {
    return {&ordering_.order[ordering_.starts[g]],
            std::size_t(ordering_.starts[g + 1] - ordering_.starts[g])};
  }

  // A group's rows are those of its nodes and of its children. The first is in its parent.
  void find_structure() {
    const Column size = graph_.size();
    std::vector<Column> place(size), group_at(size), weight_at(size), seen_by(size, -1);
    for (Column g = 0, next = 0; g < std::ssize(groups_); ++g) {
      for (const Column node : members(g)) {
        group_at[next] = g, groups_[g].width += weight_at[next] = graph_.weight(node);
        place[node] = next++;
      }
    }
    Index end = 0;
    for (Column g = 0; g < std::ssize(groups_); ++g) {
      Group& group = groups_[g];
      if (end + size >= std::ssize(lists_)) lists_.resize(2 * end + size + 1);
      group.list = end;
      const auto add = [&, own_end = ordering_.starts[g + 1]](Column at) {
        lists_[end] = at;
        end += (at >= own_end) & (std::exchange(seen_by[at], g) != g);
      };
      for (const Column node : members(g)) {
        for (const Column other : graph_.neighbours(node)) add(place[other]);
      }
      for (Column c = group.child; c >= 0; c = groups_[c].sibling) {
        std::for_each_n(&lists_[groups_[c].list], groups_[c].length, add);
      }
      group.length = end - group.list;
      Column first = size;
      for (Index k = group.list; k < end; ++k)
        group.below += weight_at[lists_[k]], first = std::min(first, lists_[k]);
      if (first < size)
        group.sibling = std::exchange(groups_[group.parent = group_at[first]].child, g);
      if (g % 1024 == 0) executor_.poll();
    }
  }

  // A child joins its parent if that stores few more zeros: wide panels are far faster.
  void amalgamate() {
    for (Column g = 0; g < std::ssize(groups_); ++g) {
      Group& group = groups_[g];
      for (Column c = group.child; c >= 0; c = groups_[c].sibling) {
        Group& child = groups_[c];
        const double zeros =
            child.zeros + double(child.width) * (group.width + group.below - child.below);
        if (zeros > 48 + 0.15 * child.width * (child.width / 2 + child.below)) continue;
        group.zeros += zeros;
        group.width += child.width;
        child.owner = g;
      }
    }
    for (Column g = groups_.size(); g-- > 0;) {
      Group& group = groups_[g];
      group.owner = group.owner < 0 ? g : groups_[group.owner].owner;
      if (group.parent >= 0) group.parent = groups_[group.parent].owner;
      if (group.owner == g) kept_.push_back(g);
    }
  }

  // Small subtrees in postorder, and then the top. Returns the column at which each forest ends.
  std::vector<Column> place_groups() {
    double total = 0;
    for (auto g = kept_.rbegin(); g != kept_.rend(); ++g) {
      Group& group = groups_[*g];
      const double height = group.below + group.width / 2.0;
      const double work = (group.width + 16.0) * height * height + 1e4;
      total += work, group.subtree_work += work, group.subtree_rows += group.width;
      if (group.parent < 0) continue;
      groups_[group.parent].subtree_work += group.subtree_work;
      groups_[group.parent].subtree_rows += group.subtree_rows;
    }
    const double share = std::max(total / kForests, kLeastForest);
    const auto at_top = [&](Column g) { return g < 0 || groups_[g].subtree_work > share; };
    std::vector<Column> ends, free(groups_.size());  // where each group's next child begins
    Column next = 0;
    double work = kInfinity;
    for (const Column g : kept_) {
      Group& group = groups_[g];
      if (at_top(g)) continue;
      Column& from = at_top(group.parent) ? next : free[group.parent];
      free[g] = std::exchange(from, from + group.subtree_rows);
      group.first = from - group.width;
      if (!at_top(group.parent)) continue;
      if ((work += group.subtree_work) > share) ends.push_back(0), work = group.subtree_work;
      ends.back() = next;
    }
    for (auto g = kept_.rbegin(); g != kept_.rend(); ++g) {
      if (at_top(*g)) groups_[*g].first = std::exchange(next, next + groups_[*g].width);
    }
    return ends;
  }

  void list_rows(Supernodes& out) {
    const Column size = graph_.first_row.back();
    out.order.resize(size);
    // For each node by its place in the ordering, its first column; and there, its weight.
    std::vector<Column> column_at(graph_.size()), weight_at(size), filled(groups_.size());
    std::vector<Column> group_at(size, -1);
    for (Column g = 0, place = 0; g < std::ssize(groups_); ++g) {
      const Column owner = groups_[g].owner;
      group_at[groups_[owner].first] = owner;
      for (const Column node : members(g)) {
        const Column column = column_at[place++] = groups_[owner].first + filled[owner];
        filled[owner] += weight_at[column] = graph_.weight(node);
        std::iota(&out.order[column], &out.order[column] + weight_at[column],
                  graph_.first_row[node]);
      }
    }
    std::erase(group_at, -1);
    std::vector<Index> starts{0};
    for (const Column g : group_at) {
      const Group& group = groups_[g];
      add_panels(out, group.first, group.width, group.width + group.below, starts.back());
      starts.push_back(starts.back() + group.width + group.below);
    }
    out.rows.resize(starts.back());
    executor_.ranges(group_at.size(), 512, [&](Index begin, Index end) {
      for (Index s = begin; s < end; ++s) {
        const Group& group = groups_[group_at[s]];
        const std::span list(&lists_[group.list], group.length);
        for (Column& item : list) item = column_at[item];
        std::ranges::sort(list);
        Column* row = &out.rows[starts[s]];
        for (Column j = 0; j < group.width; ++j) *row++ = group.first + j;
        for (const Column column : list) {
          for (Column j = 0; j < weight_at[column]; ++j) *row++ = column + j;
        }
      }
    });
  }

 public:
  static void add_panels(Supernodes& out, Column first, Column width, Column height, Index rows) {
    const Column count = (width + kWidestPanel - 1) / kWidestPanel;
    const Column step = ((width + count - 1) / count + 7) / 8 * 8;
    for (Column j = 0; j < width; j += step) {
      const Column k = std::min(step, width - j), m = height - j;
      out.panels.push_back({first + j, k, m, rows + j, out.entries});
      out.entries += Index{m} * k;
      out.flops += double(k) * m * (m - k) + std::pow(k, 3) / 3;
      out.scattered += 0.5 * (m - k) * (m - k);
    }
  }

 private:
  const Graph& graph_;
  const Ordering& ordering_;
  const Executor& executor_;
  std::vector<Group> groups_;
  std::vector<Column> lists_;
  std::vector<Column> kept_;  // the groups that have not merged, parents first
};

void list_sources(Supernodes& out) {
  out.rank.resize(out.size());
  for (Column j = 0; j < out.size(); ++j) out.rank[out.order[j]] = j;
  std::vector<Column> panel_of(out.size());
  for (Column p = 0; const auto& panel : out.panels)
    std::fill_n(&panel_of[panel.first], panel.width, p++);
  const auto for_updates = [&](const auto& visit) {
    for (Column p = 0; const auto& panel : out.panels) {
      const Column* const rows = out.rows_of(panel);
      for (Column begin = panel.width, end = begin; begin < panel.height; begin = end) {
        const Column target = panel_of[rows[begin]];
        const Column beyond = out.panels[target].first + out.panels[target].width;
        while (end < panel.height && rows[end] < beyond) ++end;
        visit(target, Supernodes::Source{p, begin, end});
      }
      ++p;
    }
  };
  auto& starts = out.source_starts;
  starts.resize(out.panels.size() + 2);
  for_updates([&](Column target, auto) { ++starts[target + 2]; });
  std::partial_sum(starts.begin(), starts.end(), starts.begin());
  out.sources.resize(starts.back());
  for_updates([&](Column target, auto source) { out.sources[starts[target + 1]++] = source; });
}

}  // namespace

std::optional<Supernodes> Supernodes::of(const CsrPattern& pattern, double most_flops,
                                         const Executor& executor) {
  const Graph graph(pattern, executor);
  const auto ordering = minimum_degree(graph, most_flops, executor);
  if (!ordering) return std::nullopt;
  Supernodes out = Symbolic(graph, *ordering, executor).supernodes();
  list_sources(out);
  return out;
}

Supernodes Supernodes::dense(Index size) {
  Supernodes out;
  out.order.resize(size);
  std::iota(out.order.begin(), out.order.end(), 0);
  out.rows = out.order;
  Symbolic::add_panels(out, 0, size, size, 0);
  list_sources(out);
  return out;
}

}  // namespace conjgrad
