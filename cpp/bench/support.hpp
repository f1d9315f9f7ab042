#pragma once

#include <benchmark/benchmark.h>

#include <thread>

#include "api/conjgrad.hpp"
#include "vector/host_space.hpp"

namespace conjgrad::bench {

inline const int kThreads = default_threads();
inline constexpr Index kInMemory = 10'000'000;

// STREAM's triad in bytes a second, at its best of several tries: a plain loop on plain threads,
// over arrays far larger than any cache. It is measured anew beside each kernel, as it drifts.
inline double streaming_rate() {
  constexpr Index size = 40'000'000;
  static std::vector<double> storage(3 * size, 1.0);
  double *const a = storage.data(), *const b = a + size, *const c = b + size;
  double best = 0;
  for (int attempt = 0; attempt < 3; ++attempt) {
    const Budget clock;
    std::vector<std::jthread> threads;
    for (int thread = 0; thread < kThreads; ++thread) {
      threads.emplace_back([=] {
        const Index end = size * (thread + 1) / kThreads;
        for (Index i = size * thread / kThreads; i < end; ++i) a[i] = b[i] + 3 * c[i];
      });
    }
    threads.clear();
    best = std::max(best, 3 * size * sizeof(double) / clock.seconds());
  }
  return best;
}

// In a core's cache, in the shared cache, and in memory.
inline void sizes(benchmark::internal::Benchmark* benchmark) {
  benchmark->Arg(1'000)->Arg(100'000)->Arg(kInMemory)->UseRealTime();
  benchmark->Unit(benchmark::kMicrosecond);
}

// Adds GB/s, and its share of the streaming rate, given the bytes that one iteration moves.
inline void report_traffic(benchmark::State& state, double bytes) {
  using benchmark::Counter;
  state.counters["GB"] = Counter(bytes / 1e9, Counter::kIsIterationInvariantRate);
  if (state.range(0) < kInMemory) return;
  const double rate = streaming_rate();
  state.counters["streaming_GB/s"] = rate / 1e9;
  state.counters["%_of_streaming"] =
      Counter(100 * bytes / rate, Counter::kIsIterationInvariantRate);
}

}  // namespace conjgrad::bench
