// One product in each layout, and the set-up and application of each preconditioner.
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
          values.push_back(column == row ? 7.0 * unknowns - 0.999 : -1);
        }
      }
      starts.push_back(values.size());
    }
  }

  Index rows() const { return std::ssize(starts) - 1; }
  std::unique_ptr<Matrix> matrix() const {
    return Matrix::of(Csr<double>{{rows(), rows(), starts.data(), columns.data()}, values.data()},
                      kThreads);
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
  const Index rows = cube.rows();
  const auto A = cube.matrix();
  if (layout != "csr" && !A->convert(layout)) return state.SkipWithError("does not suit");
  measure(state, rows, 12.0 * cube.values.size() + 24.0 * rows, *A);
}

void set_up(benchmark::State& state, std::string_view name) {
  const Cube cube(state.range(0), 1);
  const auto A = cube.matrix();
  for (auto _ : state) make_preconditioner(name)->prepare(*A, {kThreads});
}

void cycle(benchmark::State& state, std::string_view name) {
  const Cube cube(state.range(0), 1);
  const auto A = cube.matrix();
  const auto M = make_preconditioner(name);
  measure(state, cube.rows(), 12.0 * cube.values.size() + 24.0 * cube.rows(), *A,
          &M->prepare(*A, {kThreads}));
}

void cubes(benchmark::internal::Benchmark* benchmark) {
  benchmark->Arg(1'000)->Arg(50'000)->UseRealTime()->Unit(benchmark::kMicrosecond);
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
BENCHMARK_CAPTURE(set_up, ic, "ic")->Apply(cubes)->Arg(1'000'000);
BENCHMARK_CAPTURE(set_up, amg, "amg")->Apply(cubes)->Arg(1'000'000);
BENCHMARK_CAPTURE(set_up, cholesky, "cholesky")->Apply(cubes);
BENCHMARK_CAPTURE(set_up, approximate_cholesky, "approximate-cholesky")
    ->Apply(cubes)
    ->Arg(1'000'000);
BENCHMARK_CAPTURE(cycle, ic, "ic")->Apply(cubes)->Arg(1'000'000);
BENCHMARK_CAPTURE(cycle, amg, "amg")->Apply(cubes)->Arg(1'000'000);
BENCHMARK_CAPTURE(cycle, cholesky, "cholesky")->Apply(cubes);
BENCHMARK_CAPTURE(cycle, approximate_cholesky, "approximate-cholesky")
    ->Apply(cubes)
    ->Arg(1'000'000);
BENCHMARK(dense)->Arg(100)->Arg(1000)->Arg(8000)->UseRealTime()->Unit(benchmark::kMicrosecond);

}  // namespace
}  // namespace conjgrad::bench
