// One product in each layout, and one solve with the incomplete factor.
//
// Bytes are those that the CSR product moves, so a compact layout can pass the streaming rate.
#include "api/catalogue.hpp"
#include "bench/support.hpp"
#include "matrix/matrix.hpp"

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

  Index side;
  std::vector<Index> starts{0};
  std::vector<Column> columns;
  std::vector<double> values;
};

void measure(benchmark::State& state, Index rows, double bytes, Matrix& A,
             Preconditioner* M = nullptr) {
  const auto space = host_space(rows, kThreads);
  const Vector x = space->allocate(), y = space->allocate();
  space->fill(x, 1);
  for (auto _ : state) M ? M->apply(*space, x, y) : A.apply(x, y);
  report_traffic(state, bytes);
}

void sparse(benchmark::State& state, std::string_view layout, int unknowns) {
  const Cube cube(state.range(0), unknowns);
  const Index rows = std::ssize(cube.starts) - 1;
  const auto A = Matrix::of(
      Csr<double>{{rows, rows, cube.starts.data(), cube.columns.data()}, cube.values.data()},
      kThreads);
  const auto M = layout == "cholesky" ? make_preconditioner("ic") : nullptr;
  if (!M && layout != "csr" && !A->convert(layout)) return state.SkipWithError("does not suit");
  measure(state, rows, 12.0 * cube.values.size() + 24.0 * rows, *A, M ? &M->prepare(*A) : nullptr);
}

void dense(benchmark::State& state) {
  const Index rows = state.range(0);
  const std::vector<double> values(rows * rows, 1.0);
  measure(state, rows, 8.0 * rows * rows,
          *Matrix::of(DenseView<double>{rows, values.data()}, kThreads));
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
