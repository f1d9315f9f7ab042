// Approximate elimination on the matrix's graph (Kyng and Sachdeva, FOCS 2016; Gao, Kyng and
// Spielman, 2023). The clique that a vertex would leave among its neighbours is replaced by a
// random tree with the same expectation, so the edges never grow in number.
//
// An entry is an edge of weight |Aᵢⱼ|, with a sign. What is left of a diagonal ties its vertex to
// the ground, and where less than nothing is left, M has a larger diagonal than A.
#include <random>

#include "matrix/real_form.hpp"
#include "precond/preconditioner.hpp"
#include "precond/sample.hpp"
#include "vector/host_space.hpp"

namespace conjgrad {
namespace {

// LDLᵀ, in the order of elimination.
struct SampledFactor {
  struct Entry {
    Column row;
    float value;  // of -L
  };
  struct Pivot {
    Column vertex, length;
    double inverse;
  };
  std::vector<Pivot> pivots;
  Buffer<Entry> entries;
  Index size = 0;  // of the entries
};

// Each stage takes the vertices of least degree, which is nearly the order of minimum degree. It
// numbers those that are left in that order, so that they stay close in memory.
class SampledElimination {
 public:
  SampledElimination(const Csr<double>& A, double unit)
      : vertices_(A.rows), edges_(A.entries() + 1), neighbours_(A.rows, 1) {
    for (Column i = 0; i < A.rows; ++i) {
      double ground = 0;
      for (Index k = A.starts[i]; k < A.starts[i + 1]; ++k) {
        const double weight = -unit * A.values[k];
        ground -= A.indices[k] == i ? weight : std::abs(weight);
        if (A.indices[k] < i && weight != 0) edges_[edge_count_++] = {i, A.indices[k], weight};
      }
      vertices_[i] = {std::max(ground, 0.0), i};
    }
    listed_ = Buffer<Link>(edge_count_ + 1);
    factor.pivots.reserve(A.rows);
  }

  void run(const Executor& executor) {
    while (!vertices_.empty()) {
      begin_stage();
      for (Column v = 0; v < stage_; ++v) {
        eliminate(v);
        if (v % 8192 == 0) executor.poll();
      }
    }
    std::vector<Column> rank(factor.pivots.size());
    for (Column k = 0; const auto& pivot : factor.pivots) rank[pivot.vertex] = k++;
    for (auto& entry : std::span(factor.entries.data(), factor.size)) entry.row = rank[entry.row];
  }

  SampledFactor factor;

 private:
  struct Vertex {
    double ground;
    Column row;  // of the matrix
  };
  struct Edge {
    Column a, b;
    double weight;  // -Aᵢⱼ
  };
  // An edge, at the end that goes first.
  struct Link {
    Column other, next;
    double weight;
  };
  struct Neighbour {
    double size, weight;
    Column vertex;
  };

  void begin_stage() {
    constexpr Column kBuckets = 1024;
    const Column size = vertices_.size(), first = stage_;
    const std::span edges(edges_.data(), edge_count_);
    std::vector<Column> number(size), places(kBuckets + 1), shuffled(size - first);
    for (const Edge& edge : edges) ++number[edge.a], ++number[edge.b];
    // Ties are broken at random.
    std::iota(shuffled.begin(), shuffled.end(), first);
    if (first == 0) std::shuffle(shuffled.begin(), shuffled.end(), random_);
    for (const Column v : shuffled) ++places[(number[v] = std::min(number[v], kBuckets - 1)) + 1];
    std::partial_sum(places.begin(), places.end(), places.begin());
    std::vector<Vertex> sorted(size - first);
    for (const Column v : shuffled) sorted[number[v] = places[number[v]]++] = vertices_[v];
    vertices_ = std::move(sorted);
    stage_ = (vertices_.size() + 2) / 3;

    // The last list is that of the edges that wait for a later stage.
    starts_.assign(stage_ + 3, 0);
    for (Edge& edge : edges) {
      std::tie(edge.a, edge.b) = std::minmax({number[edge.a], number[edge.b]});
      ++starts_[std::min(edge.a, stage_) + 2];
    }
    std::partial_sum(starts_.begin(), starts_.end(), starts_.begin());
    edge_count_ = 0;
    for (const Edge edge : edges) {
      const bool now = edge.a < stage_;
      Index& place = starts_[std::min(edge.a, stage_) + 1];
      listed_[place] = {edge.b, -1, edge.weight}, place += now;
      edges_[edge_count_] = edge, edge_count_ += !now;
    }
    heads_.assign(stage_, -1);
    added_.clear();
  }

  void add_edge(Column a, Column b, double weight) {
    if (std::min(a, b) >= stage_) return void(edges_[edge_count_++] = {a, b, weight});
    added_.push_back(
        {std::max(a, b), std::exchange(heads_[std::min(a, b)], added_.size()), weight});
  }

  void gather_neighbours(Column v) {
    Accumulator::Cursor sums(neighbours_);
    const auto add = [&](const Link& link) {
      double& sum = *sums.at(link.other, 1);
      // Edges of opposite signs cancel, and leave both ends tied to the ground.
      if (sum * link.weight < 0) {
        const double lost = 2 * std::min(std::abs(sum), std::abs(link.weight));
        vertices_[v].ground += lost, vertices_[link.other].ground += lost;
      }
      sum += link.weight;
      __builtin_prefetch(&vertices_[link.other]);
    };
    std::for_each(&listed_[starts_[v]], &listed_[starts_[v + 1]], add);
    for (Column k = heads_[v]; k >= 0; k = added_[k].next) add(added_[k]);
    sorted_.clear();
    sums.drain(1, [&](Column other, const double* weight) {
      sorted_.push_back({std::abs(*weight), *weight, other});
    });
    std::ranges::sort(sorted_, {}, &Neighbour::size);
  }

  void eliminate(Column v) {
    gather_neighbours(v);
    const Column count = sorted_.size();
    totals_.assign(1, 0);
    for (const Neighbour& neighbour : sorted_) totals_.push_back(totals_.back() + neighbour.size);
    if (factor.size + count > capacity_) {
      const auto old = std::exchange(
          factor.entries,
          Buffer<SampledFactor::Entry>(capacity_ = 2 * capacity_ + 4 * starts_.back() + count));
      std::copy_n(old.data(), factor.size, factor.entries.data());
    }

    // A last vertex with no ground is a null vector's, for which any pivot will do.
    const double total = totals_.back(), ground = vertices_[v].ground;
    const double inverse =
        total + ground > 0 && (count > 0 || ground > null_ground_) ? 1 / (total + ground) : 1;
    if (count > 0) null_ground_ = std::min(1e-15 * (8 + factor.pivots.size()), 1e-9) * total;
    factor.pivots.push_back({vertices_[v].row, count, inverse});
    for (Column k = 0; k < count; ++k) {
      const auto [size, weight, vertex] = sorted_[k];
      factor.entries[factor.size++] = {vertices_[vertex].row, float(weight * inverse)};
      vertices_[vertex].ground += size * inverse * ground;
      if (k + 1 == count) break;
      // One edge to a heavier neighbour, drawn by weight, stands for the edges to all of them.
      const double rest = total - totals_[k + 1],
                   drawn = totals_[k + 1] + rest * 0x1p-31 * random_();
      Column at = k + 1;
      for (Column span = count - at; span > 1; span -= span / 2)
        at += (totals_[at + span / 2] <= drawn) * (span / 2);
      add_edge(vertex, sorted_[at].vertex,
               std::copysign(rest * inverse, sorted_[at].weight) * weight);
    }
  }

  std::vector<Vertex> vertices_;
  Column stage_ = 0;    // the vertices that go in this one, which come first
  Buffer<Edge> edges_;  // among the rest
  Index edge_count_ = 0, capacity_ = 0;
  // This stage's edges: those that it began with, by vertex, and linked lists of new ones.
  Buffer<Link> listed_;
  std::vector<Index> starts_;
  std::vector<Link> added_;
  std::vector<Column> heads_;

  Accumulator neighbours_;
  std::vector<Neighbour> sorted_;
  std::vector<double> totals_;
  double null_ground_ = 0;
  std::minstd_rand random_;
};

class ApproximateCholesky final : public Preconditioner {
 public:
  Product apply(Space& space, const Vector& r, const Vector& spare) override {
    double* const x = work_.data();
    const auto& pivots = factor_.pivots;
    const auto for_rows = [&](const auto& visit) {
      Executor{threads}.ranges(space.size(), 16'384, [&](Index begin, Index end) {
        with_precision(space, [&]<class T>(T) {
          for (Index k = begin; k < end; ++k)
            visit(x[k], entries<T>(r)[pivots[k].vertex], entries<T>(spare)[pivots[k].vertex]);
        });
      });
    };
    for_rows([](double& own, auto& given, auto&) { own = given; });
    const SampledFactor::Entry* entry = factor_.entries.data();
    double dot = 0;
    for (Index k = 0; k < std::ssize(pivots); ++k) {
      const double known = x[k];
      for (const auto* const end = entry + pivots[k].length; entry < end; ++entry)
        x[entry->row] += entry->value * known;
      dot += known * (x[k] = known * pivots[k].inverse);
    }
    for (Index k = pivots.size(); k-- > 0;) {
      double sum = x[k];
      for (const auto* const begin = entry - pivots[k].length; entry > begin; --entry)
        sum += entry[-1].value * x[entry[-1].row];
      x[k] = sum;
    }
    for_rows([](double& own, auto&, auto& result) { result = own; });
    return {spare, dot};
  }

  bool analyze(const Matrix& A, const Executor&, double) override {
    sample_ = sample_rows(A);
    return true;
  }

  void factor(const Matrix& A, const Executor& executor) override {
    scale = A.survey.sign * A.survey.typical_diagonal();
    factor_ = {};
    SampledElimination elimination(real_rows(A, executor), 1 / scale);
    elimination.run(executor);
    factor_ = std::move(elimination.factor);
    work_ = Buffer<double>(factor_.pivots.size());
  }

  Cost cost(const Matrix& A, Workload) const override {
    const auto [rows, entries, dense] = real_shape(A);
    if (dense || (sample_ && sample_->dominant < 0.9)) return {};
    return {2e4, 5e4 + 60.0 * entries + 100.0 * rows, 1.2 * entries + 8.0 * rows, 25,
            40.0 * entries + 70.0 * rows};
  }

 private:
  std::optional<RowSample> sample_;
  SampledFactor factor_;
  Buffer<double> work_;
};

}  // namespace

std::unique_ptr<Preconditioner> approximate_cholesky() {
  return std::make_unique<ApproximateCholesky>();
}

}  // namespace conjgrad
