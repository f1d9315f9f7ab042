// One product in each layout, and one solve with the incomplete factor.
//
// Bytes are those that the CSR product moves, so a compact layout can pass the streaming rate.
#include <benchmark/benchmark.h>

#include <vector>

#include "bench/support.hpp"
#include "precond/stored_matrix.hpp"

namespace conjgrad::bench {
namespace {

// The 7-point Laplacian on a cube, with `unknowns` fully coupled unknowns at each node.
struct Cube {
  Cube(Index rows, int unknowns) : side(std::lround(std::cbrt(rows / unknowns))) {
    const Index nodes = side * side * side;
    for (Index row = 0; row < nodes * unknowns; ++row) {
      for (const Index offset :
           {-side * side, -side, Index{-1}, Index{0}, Index{1}, side, side * side}) {
        const Index node = row / unknowns + offset;
        if (node < 0 || node >= nodes) continue;
        for (Index column = node * unknowns; column < (node + 1) * unknowns; ++column) {
          columns.push_back(column);
          values.push_back(column == row ? 7.0 * unknowns - 1 : -1);
        }
      }
      starts.push_back(values.size());
    }
  }

  Csr<double> csr() const {
    return {std::ssize(starts) - 1, starts.data(), columns.data(), values.data()};
  }

  Index side;
  std::vector<Index> starts{0};
  std::vector<Column> columns;
  std::vector<double> values;
};

template <class Operation>
void measure(benchmark::State& state, Index rows, double bytes, const Operation& operation) {
  HostSpace<double> space(rows, kThreads);
  const Vector x = space.allocate(), y = space.allocate();
  space.fill(x, 1);
  for (auto _ : state) benchmark::DoNotOptimize(operation(x, y).dot);
  report_traffic(state, bytes);
}

void sparse(benchmark::State& state, std::string_view layout, int unknowns) {
  const Cube cube(state.range(0), unknowns);
  const Csr<double> csr = cube.csr();
  const auto matrix = StoredMatrix::sparse(csr, csr.entries(), kThreads);
  matrix->threads = kThreads;
  const double bytes = 12.0 * csr.entries() + 24.0 * csr.size;
  if (layout == "cholesky") {
    matrix->wanted = PreconditionerKind::cholesky;
    return measure(state, csr.size, bytes, matrix->preconditioning().apply);
  }
  if (layout != "csr" && !matrix->convert(layout)) return state.SkipWithError("does not suit");
  measure(state, csr.size, bytes, [&](auto& x, auto& y) { return matrix->multiply(x, y); });
}

void dense(benchmark::State& state) {
  const Index size = state.range(0);
  const std::vector<double> values(size * size, 1.0);
  const auto matrix = StoredMatrix::dense(values.data(), size, kThreads);
  matrix->threads = kThreads;
  measure(state, size, 8.0 * size * size, [&](auto& x, auto& y) { return matrix->multiply(x, y); });
}

BENCHMARK_CAPTURE(sparse, csr, "csr", 1)->Apply(sizes);
BENCHMARK_CAPTURE(sparse, slices, "slices", 1)->Apply(sizes);
BENCHMARK_CAPTURE(sparse, mirrored_slices, "mirrored slices", 1)->Apply(sizes);
BENCHMARK_CAPTURE(sparse, diagonals, "diagonals", 1)->Apply(sizes);
BENCHMARK_CAPTURE(sparse, blocks2, "blocks2", 2)->Apply(sizes);
BENCHMARK_CAPTURE(sparse, blocks3, "blocks3", 3)->Apply(sizes);
BENCHMARK_CAPTURE(sparse, cholesky, "cholesky", 1)->Apply(sizes);
BENCHMARK(dense)->Arg(100)->Arg(1000)->Arg(8000)->UseRealTime()->Unit(benchmark::kMicrosecond);

}  // namespace
}  // namespace conjgrad::bench
