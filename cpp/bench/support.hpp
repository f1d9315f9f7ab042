#pragma once

#include <benchmark/benchmark.h>

#include <thread>

#include "vector/host_space.hpp"

namespace conjgrad::bench {

inline const int kThreads = static_cast<int>(std::thread::hardware_concurrency());

// In a core's cache, in the shared cache, and in memory.
void sizes(benchmark::internal::Benchmark* benchmark);

// Adds GB/s, and its share of the streaming rate, given the bytes that one iteration moves.
void report_traffic(benchmark::State& state, double bytes);

}  // namespace conjgrad::bench
