#include "multigrid/coarsening.hpp"

namespace conjgrad {
namespace {

// Around a hub, smoothing would join every aggregate to every other.
constexpr int kLongestRow = 24;

// For each aggregate, the R of its rows of B = QR. A mode that depends on others gets a row of 0.
Buffer<double> local_factors(const Grid& grid, const Aggregates& aggregates, auto modes,
                             const Executor& executor) {
  const Index square = modes * modes;
  const Buffer<double> factors = zeros<double>(aggregates.count * square);
  for (Index node = 0; node < grid.nodes(); ++node) {
    if (aggregates.of_node[node] < 0) continue;
    double* const gram = &factors[aggregates.of_node[node] * square];
    for (Index i = node * grid.unknowns; i < (node + 1) * grid.unknowns; ++i) {
      const double* const b = &grid.near_null[i * modes];
      for (int r = 0; r < modes; ++r) {
        for (int c = 0; c < modes; ++c) gram[r * modes + c] += b[r] * b[c];
      }
    }
  }
  executor.ranges(aggregates.count, 4096, [&](Index begin, Index end) {
    for (double* R = &factors[begin * square]; R < &factors[end * square]; R += square) {
      for (int r = 0; r < modes; ++r) {
        double* const row = R + r * modes;
        const double whole = row[r];
        for (int above = 0; above < r; ++above) {
          for (int c = r; c < modes; ++c) row[c] -= R[above * modes + r] * R[above * modes + c];
        }
        const double inverse = row[r] > 1e-12 * whole ? 1 / std::sqrt(row[r]) : 0;
        for (int c = 0; c < modes; ++c) row[c] *= c < r ? 0 : inverse;
      }
    }
  });
  return factors;
}

template <class Modes>
class RowSmoother {
 public:
  RowSmoother(const Grid& grid, const Aggregates& aggregates, const Column* of_row,
              const double* factors, Modes modes, double weight)
      : grid_(grid),
        aggregates_(aggregates),
        of_row_(of_row),
        factors_(factors),
        modes_(modes),
        weight_(weight) {}

  // `places` is 0 for each aggregate, and so is the entry before those.
  void write(Index node, std::uint8_t* places, RowWriter<float>& writer) const {
    const Column own = aggregates_.of_node[node];
    Column columns[kLongestRow + 1];
    const int count = own < 0 ? 0 : find_columns(node, places, columns);
    // Sums for the aggregates outside of the pattern go to the node's own, which keeps P B_c = B.
    for (Index i = node * grid_.unknowns; i < (node + 1) * grid_.unknowns; ++i) {
      auto [indices, values] = writer.add_row(count);
      if (count == 0) continue;
      double sums[(kLongestRow + 1) * kMostModes];
      for (int c = 0; c < modes_; ++c) sums[c] = grid_.near_null[i * modes_ + c];
      std::fill_n(sums + modes_, count * modes_, 0);
      const Sparse<float>& A = grid_.rounded;
      for (Index k = A.starts[i]; k < A.starts[i + 1]; ++k) {
        const Index j = A.indices[k];
        double* const sum = sums + places[of_row_[j]] * modes_;
        const double factor = of_row_[j] < 0 ? 0 : weight_ * A.values[k];
        for (int c = 0; c < modes_; ++c) sum[c] -= factor * grid_.near_null[j * modes_ + c];
      }
      for (int c = 0; c < modes_; ++c) sums[places[own] * modes_ + c] += sums[c];
      for (int s = 0; s < count; ++s) {
        indices[s] = columns[s];
        divide(sums + places[columns[s]] * modes_, factors_ + Index{columns[s]} * modes_ * modes_,
               values + s * modes_);
      }
    }
    for (int s = 0; s < count; ++s) places[columns[s]] = 0;
  }

 private:
  // The node's own aggregate and those of the neighbours that matter to it.
  int find_columns(Index node, std::uint8_t* places, Column* columns) const {
    const Sparse<float>& links = aggregates_.links;

    int count = places[columns[0] = aggregates_.of_node[node]] = 1;
    for (Index k = links.starts[node];
         k < links.starts[node + 1] && count < kLongestRow && weight_ > 0; ++k) {
      const Column other = columns[count] = aggregates_.of_node[links.indices[k]];
      const bool fresh = (aggregates_.strong(node, k) | aggregates_.follows(node, k)) &
                         (other >= 0) & (places[other] == 0);
      count += fresh;
      places[other] += fresh * count;
    }
    return count;
  }

  // out = row R⁻¹
  void divide(double* row, const double* R, float* out) const {
    for (int r = 0; r < modes_; ++r, R += modes_) {
      const double entry = R[r] > 0 ? row[r] / R[r] : 0;
      for (int c = r + 1; c < modes_; ++c) row[c] -= entry * R[c];
      out[r] = entry;
    }
  }

  const Grid& grid_;
  const Aggregates& aggregates_;
  const Column* of_row_;
  const double* factors_;
  Modes modes_;
  double weight_;
};

}  // namespace

Prolongator smoothed_prolongator(const Grid& grid, const Aggregates& aggregates, double weight,
                                 const Executor& executor) {
  const int side = grid.unknowns;
  const Buffer<Column> of_row = side == 1 ? aggregates.of_node : Buffer<Column>(grid.rows());
  for (Index node = 0; side > 1 && node < grid.nodes(); ++node)
    std::fill_n(&of_row[node * side], side, aggregates.of_node[node]);
  const Parts parts(grid.nodes(), parts_of(grid.rounded).count(),
                    [&](Index node) { return grid.rounded.starts[node * side] + 4 * node; });
  const Index length = std::min<Index>(1 + aggregates.links.entries() / grid.nodes() / 2, 6);
  ScratchPool<Buffer<std::uint8_t>> scratch(
      [&] { return zeros<std::uint8_t>(aggregates.count + 1); });

  Prolongator out{{grid.rows(), aggregates.count, grid.modes}, {}};
  with_modes(grid.modes, [&](auto modes) {
    out.near_null = local_factors(grid, aggregates, modes, executor);
    const RowSmoother smoother(grid, aggregates, of_row.data(), out.near_null.data(), modes,
                               weight);
    build_rows(out.P, parts, side, length, executor, [&](Index begin, Index end, auto& writer) {
      scratch.use([&](const auto& places) {
        for (Index node = begin; node < end; ++node)
          smoother.write(node, places.data() + 1, writer);
      });
    });
  });
  return out;
}

}  // namespace conjgrad
