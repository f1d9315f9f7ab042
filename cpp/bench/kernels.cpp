// The vector kernels in GB/s, beside the rate at which this machine streams memory.
//
// Bytes count each vector read and each vector written once, as STREAM does.
#include <benchmark/benchmark.h>

#include <array>
#include <vector>

#include "bench/support.hpp"

namespace conjgrad::bench {
namespace {

template <class T>
struct Vectors {
  explicit Vectors(const benchmark::State& state, int count) : space(state.range(0), kThreads) {
    for (int j = 0; j < count; ++j) space.fill(v.emplace_back(space.allocate()), 1 + 0.125 * j);
  }

  HostSpace<T> space;
  std::vector<Vector> v;
};

// Times `kernel`, which reads or writes `streams` vectors.
template <class T, class Kernel>
void measure(benchmark::State& state, int streams, const Kernel& kernel) {
  for (auto _ : state) {
    kernel();
    benchmark::ClobberMemory();
  }
  report_traffic(state, double(streams) * state.range(0) * sizeof(T));
}

template <class T>
void dot(benchmark::State& state) {
  Vectors<T> on(state, 2);
  measure<T>(state, 2, [&] { benchmark::DoNotOptimize(on.space.dot(on.v[0], on.v[1])); });
}

template <class T>
void place(benchmark::State& state) {
  Vectors<T> on(state, 3);
  measure<T>(state, 3, [&] { on.space.place(on.v[0], on.v[1], 0.5, on.v[2]); });
}

// A beta's direction, formed in place.
template <class T>
void combine_two(benchmark::State& state) {
  Vectors<T> on(state, 2);
  const std::array terms{Term{-1, &on.v[0]}, Term{0.5, &on.v[1]}};
  measure<T>(state, 3, [&] { on.space.combine(on.v[1], terms, on.v[0]); });
}

template <class T, int Memory>
void combine_memory(benchmark::State& state) {
  Vectors<T> on(state, Memory + 2);
  std::vector<Term> terms;
  for (int j = 0; j <= Memory; ++j) terms.push_back({0.25, &on.v[j]});
  measure<T>(state, Memory + 3, [&] { on.space.combine(on.v[0], terms, on.v.back()); });
}

// With no memory, the step of a named beta; with some, that of the default CG or L-BFGS.
template <class T, int Memory>
void advance(benchmark::State& state) {
  Vectors<T> on(state, 5 + Memory);
  std::array<double, Memory + 1> past_g, past_y;
  Move move{on.v[0], on.v[1], on.v[2], on.v[3], on.v[4], 1e-3, 0.5};
  if (Memory > 0) {
    move.scaling = on.v[5];
    move.past = {std::span(on.v).subspan(6), past_g, past_y};
  }
  measure<T>(state, 7 + Memory, [&] { on.space.advance(move); });
}

template <class T, int Memory>
void rescale(benchmark::State& state) {
  Vectors<T> on(state, 3 + Memory);
  std::array<double, Memory> weights, products;
  weights.fill(0.125);
  const Rescale job{on.v[3], on.v[0], true, on.v[1], on.v[2], std::span(on.v).subspan(3),
                    weights, 1,       1e-9, 1e-9,    products};
  measure<T>(state, 5 + Memory, [&] { on.space.rescale(job); });
}

// The two vector passes of a Jacobi-preconditioned linear step.
template <class T>
void update_direction(benchmark::State& state) {
  Vectors<T> on(state, 4);
  measure<T>(state, 6, [&] {
    on.space.update_direction({on.v[0], 1e-3, on.v[1], 0.5, 1, on.v[2], on.v[3]});
  });
}

template <class T>
void update_residual(benchmark::State& state) {
  Vectors<T> on(state, 3);
  measure<T>(state, 4, [&] { on.space.update_residual(on.v[0], 1e-3, on.v[1], on.v[2]); });
}

#define KERNEL(name, ...)                                           \
  BENCHMARK(name<double __VA_OPT__(, ) __VA_ARGS__>)->Apply(sizes); \
  BENCHMARK(name<float __VA_OPT__(, ) __VA_ARGS__>)->Apply(sizes)

KERNEL(dot);
KERNEL(place);
KERNEL(combine_two);
KERNEL(combine_memory, 3);
KERNEL(combine_memory, 10);
KERNEL(advance, 0);
KERNEL(advance, 3);
KERNEL(advance, 10);
KERNEL(rescale, 3);
KERNEL(rescale, 10);
KERNEL(update_direction);
KERNEL(update_residual);

}  // namespace
}  // namespace conjgrad::bench
