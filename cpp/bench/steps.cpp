// The line searches on their own, and whole steps on a compiled objective.
#include <benchmark/benchmark.h>

#include "bench/support.hpp"
#include "linesearch/slope_search.hpp"
#include "linesearch/value_search.hpp"
#include "minimize/conjugate_direction.hpp"
#include "minimize/lbfgs_direction.hpp"
#include "minimize/line_descent.hpp"
#include "problem/compiled_objective.hpp"

namespace conjgrad::bench {
namespace {

// t⁴/4 + t²/2 - 3t
struct Quartic final : Line {
  Sample sample(double t) override { return {t, value(t), t * t * t + t - 3}; }
  double value(double t) override {
    ++evaluations;
    return t * (t * t * t / 4 + t / 2 - 3);
  }
  bool affordable() override { return true; }

  double evaluations = 0;
};

template <class Searcher>
void search(benchmark::State& state, Searcher searcher) {
  Quartic line;
  const Search search{.origin = {0, 0, -3}, .first_step = 0.3, .x_size = 1, .epsilon = 0x1p-52};
  for (auto _ : state) {
    Noise noise{.relative = 0x1p-49};
    benchmark::DoNotOptimize(searcher(line, search, noise));
  }
  state.counters["evaluations"] = {line.evaluations, benchmark::Counter::kAvgIterations};
}

BENCHMARK_CAPTURE(search, exact, exact_search);
BENCHMARK_CAPTURE(search, values, value_search);
BENCHMARK_CAPTURE(search, wolfe, [](Line& line, const Search& search, Noise& noise) {
  return wolfe_search(line, search, noise, 0.1);
});

// A string pulled at one end. CG needs a step for each link, so the run outlasts the timing.
double string_energy(Index size, const double* x, double* gradient, void*) {
  gradient[0] = 2 * x[0] - x[1] - 1;
  gradient[size - 1] = 2 * x[size - 1] - x[size - 2];
  for (Index i = 1; i < size - 1; ++i) gradient[i] = 2 * x[i] - x[i - 1] - x[i + 1];
  double twice = -x[0];
  for (Index i = 0; i < size; ++i) twice += x[i] * gradient[i];
  return twice / 2;
}

// Counts the seconds that the objective takes.
struct Meter {
  static double timed(Index size, const double* x, double* gradient, void* meter) {
    const Budget clock;
    const double value = string_energy(size, x, gradient, nullptr);
    static_cast<Meter*>(meter)->objective_seconds += clock.seconds();
    return value;
  }

  double objective_seconds = 0;
};

// The time is the solver's own, without the objective's. Memory 0 stands for a named beta, whose
// step moves 16 vectors: 3 for the direction, 3 for the point, 2 for the slope, 8 to advance.
void step(benchmark::State& state, int memory) {
  constexpr int kSteps = 40;
  HostSpace<double> space(state.range(0), kThreads);
  Budget budget;
  Meter meter;
  CompiledObjective objective(space, budget, Meter::timed, &meter);
  const Vector start = space.allocate();
  space.fill(start, 0);
  Iterate here(space, objective, budget, start);
  here.start();
  std::unique_ptr<Direction> direction;
  if (memory == 0) {
    direction = std::make_unique<ConjugateDirection>(here, nullptr, Beta::hager_zhang, Restarts{});
  } else {
    direction = std::make_unique<LbfgsDirection>(here, nullptr, memory, Restarts{});
  }
  LineDescent descent(here, {}, std::move(direction), LineSearch::automatic);
  for (int k = 0; k < kSteps; ++k) descent.step();  // fills the memory, and faults its pages in

  for (auto _ : state) {
    const double before = budget.seconds() - meter.objective_seconds;
    if (!descent.step()) return state.SkipWithError("the run ended");
    state.SetIterationTime(budget.seconds() - meter.objective_seconds - before);
  }
  if (memory == 0) report_traffic(state, 16.0 * space.size() * sizeof(double));
}

void step_sizes(benchmark::internal::Benchmark* benchmark) {
  benchmark->Arg(1'000)->Arg(100'000)->Arg(10'000'000)->UseManualTime()->Iterations(80);
  benchmark->Unit(benchmark::kMicrosecond);
}

BENCHMARK_CAPTURE(step, hager_zhang, 0)->Apply(step_sizes);
BENCHMARK_CAPTURE(step, default_cg, 3)->Apply(step_sizes);
BENCHMARK_CAPTURE(step, lbfgs, 10)->Apply(step_sizes);

}  // namespace
}  // namespace conjgrad::bench
