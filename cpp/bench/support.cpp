#include "bench/support.hpp"

#include <chrono>
#include <vector>

namespace conjgrad::bench {
namespace {

constexpr Index kInMemory = 10'000'000;

// STREAM's triad in bytes a second, at its best of several tries: a plain loop on plain threads,
// over arrays far larger than any cache. It is measured anew beside each kernel, as it drifts.
double streaming_rate() {
  constexpr Index size = 40'000'000;
  static std::vector<double> storage(3 * size, 1.0);
  double *const a = storage.data(), *const b = a + size, *const c = b + size;
  double best = 0;
  for (int attempt = 0; attempt < 3; ++attempt) {
    const auto start = std::chrono::steady_clock::now();
    std::vector<std::thread> threads;
    for (int thread = 0; thread < kThreads; ++thread) {
      threads.emplace_back([=] {
        const Index end = size * (thread + 1) / kThreads;
        for (Index i = size * thread / kThreads; i < end; ++i) a[i] = b[i] + 3 * c[i];
      });
    }
    for (std::thread& thread : threads) thread.join();
    const std::chrono::duration<double> taken = std::chrono::steady_clock::now() - start;
    best = std::max(best, 3 * size * sizeof(double) / taken.count());
  }
  return best;
}

}  // namespace

void sizes(benchmark::internal::Benchmark* benchmark) {
  benchmark->Arg(1'000)->Arg(100'000)->Arg(kInMemory)->UseRealTime();
  benchmark->Unit(benchmark::kMicrosecond);
}

void report_traffic(benchmark::State& state, double bytes) {
  using benchmark::Counter;
  state.counters["GB"] = Counter(bytes / 1e9, Counter::kIsIterationInvariantRate);
  if (state.range(0) < kInMemory) return;
  const double rate = streaming_rate();
  state.counters["streaming_GB/s"] = rate / 1e9;
  state.counters["%_of_streaming"] =
      Counter(100 * bytes / rate, Counter::kIsIterationInvariantRate);
}

}  // namespace conjgrad::bench
