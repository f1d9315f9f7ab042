#include "precond/sample.hpp"

#include <array>

namespace conjgrad {
namespace {

constexpr Index kSampled = 256;  // rows

struct Nodes {
  double smooth = 0, dominant = 0;
  double fill = 0;  // the share of their blocks' entries that are stored
};

// If there were `side` unknowns at each node.
template <class S>
Nodes sample_nodes(const Csr<S>& A, const double* diagonal, int side) {
  Nodes found;
  double rows = 0, entries = 0, blocks = 0;
  for (Index k = 0; k < std::min(kSampled, 8 + A.rows / 256) / side + 4; ++k) {
    const Index node = mix(k, 1) % (A.rows / side);
    for (Index i = node * side; i < (node + 1) * side; ++i, ++rows) {
      std::array<Wide<S>, 6> sums{};
      double total = 0;
      for (Index e = A.starts[i], last = -1; e < A.starts[i + 1]; ++e, ++entries) {
        const Column other = A.indices[e] / side;
        sums[A.indices[e] - other * side] += A.values[e];
        total += std::abs(A.values[e]);
        blocks += std::exchange(last, other) != other;
      }
      found.smooth += std::ranges::all_of(
          sums, [&](auto sum) { return magnitude(sum) <= 0.1 * std::abs(diagonal[i]); });
      found.dominant += total <= 2.001 * std::abs(diagonal[i]);
    }
  }
  return {found.smooth / rows, found.dominant / rows, entries / blocks / side};
}

}  // namespace

RowSample sample_rows(const Matrix& matrix) {
  const auto sample = [&]<class View>(const View& A) {
    RowSample found;
    if constexpr (std::is_base_of_v<CsrPattern, View>) {
      const Nodes scalar = sample_nodes(A, matrix.survey.diagonal.data(), 1);
      found = {1, scalar.smooth, scalar.dominant};
      // By the pattern, or by the values where zeros have been dropped from the blocks.
      for (const int side : {2, 3, 6}) {
        if (A.rows % side != 0) continue;
        const Nodes nodes = sample_nodes(A, matrix.survey.diagonal.data(), side);
        if (nodes.fill > 0.95 || nodes.smooth > std::max(0.3, found.smooth / 2))
          found.unknowns = side, found.smooth = nodes.smooth;
      }
      Index longest = 0;
      for (Index i = 0; i < A.rows; ++i) longest = std::max(longest, A.starts[i + 1] - A.starts[i]);
      found.hubs = longest > 100 + 20 * A.entries() / A.rows;
    }
    if (kComplex<typename View::Scalar>) found.unknowns *= 2;
    return found;
  };
  return std::visit(sample, matrix.view);
}

}  // namespace conjgrad
