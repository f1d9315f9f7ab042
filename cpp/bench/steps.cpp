// The line searches on their own, and whole steps on a compiled objective.
#include <numeric>

#include "bench/support.hpp"
#include "linesearch/searches.hpp"
#include "problem/function_objective.hpp"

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
double string_energy(Numbers x, std::span<double> gradient) {
  const Index size = std::ssize(x);
  gradient[0] = 2 * x[0] - x[1] - 1;
  gradient[size - 1] = 2 * x[size - 1] - x[size - 2];
  for (Index i = 1; i < size - 1; ++i) gradient[i] = 2 * x[i] - x[i - 1] - x[i + 1];
  return std::inner_product(x.begin(), x.end(), gradient.begin(), -x[0]) / 2;
}

// The time is the solver's own, without the objective's. A named beta's step moves 16 vectors: 3
// for the direction, 3 for the point, 2 for the slope, and 8 to advance.
void step(benchmark::State& state, const Method& method) {
  const auto space = host_space(state.range(0), kThreads);
  double objective_seconds = 0;
  const auto timed = [&](Numbers x, std::span<double> gradient) {
    const Budget clock;
    const double value = string_energy(x, gradient);
    return objective_seconds += clock.seconds(), value;
  };
  const auto make = [&](Budget& budget) {
    return std::make_unique<FunctionObjective>(*space, space->size(), budget, timed);
  };
  Minimizer run(*space, make, borrow(std::vector(space->size(), 0.0).data()), {method}, {});
  run.start();
  // These steps fill the memory, and fault its pages in.
  run.run([](const Progress& now) { return now.budget->iterations < 40; });
  for (auto _ : state) {
    const Budget clock;
    objective_seconds = 0;
    if (run.run([](auto&) { return false; }) != Status::stopped)
      return state.SkipWithError("ended");
    state.SetIterationTime(clock.seconds() - objective_seconds);
  }
  if (method.beta) report_traffic(state, 16.0 * space->size() * sizeof(double));
}

void step_sizes(benchmark::internal::Benchmark* benchmark) {
  benchmark->Arg(1'000)->Arg(100'000)->Arg(10'000'000)->UseManualTime()->Iterations(80);
  benchmark->Unit(benchmark::kMicrosecond);
}

BENCHMARK_CAPTURE(step, hager_zhang, Method{"cg", Beta::hager_zhang})->Apply(step_sizes);
BENCHMARK_CAPTURE(step, default_cg, Method{})->Apply(step_sizes);
BENCHMARK_CAPTURE(step, lbfgs, Method{"lbfgs"})->Apply(step_sizes);

}  // namespace
}  // namespace conjgrad::bench
