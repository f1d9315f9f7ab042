// The vector kernels in GB/s, beside the rate at which this machine streams memory.
//
// Bytes count each vector read and each vector written once, as STREAM does.
#include "bench/support.hpp"

namespace conjgrad::bench {
namespace {

using Vectors = std::span<const Vector>;

// Times kernel(space, count vectors) in both precisions. It reads or writes `streams` vectors.
void add(const std::string& name, int count, int streams, auto kernel) {
  for (const int bytes : {8, 4}) {
    const auto measure = [=](benchmark::State& state) {
      const auto space = host_space(state.range(0), kThreads, Workers::asleep, nullptr, bytes == 4);
      const std::vector<Vector> v = space->allocate_together(count, false);
      for (int j = 0; j < count; ++j) space->fill(v[j], 1 + 0.125 * j);
      for (auto _ : state) kernel(*space, v);
      report_traffic(state, double(streams) * space->size() * bytes);
    };
    const std::string label = name + (bytes == 8 ? "<double>" : "<float>");
    benchmark::RegisterBenchmark(label.c_str(), measure)->Apply(sizes);
  }
}

// The three passes of an L-BFGS step.
void add_with_memory(int memory) {
  const std::string suffix = "_" + std::to_string(memory);
  static std::array<double, kMaxMemory> first, second;
  add("combine" + suffix, memory + 2, memory + 3, [](Space& space, Vectors v) {
    std::vector<Term> terms;
    for (const Vector& vector : v.first(v.size() - 1)) terms.push_back({0.25, &vector});
    space.combine(v[0], terms, v.back());
  });
  add("advance" + suffix, memory + 5, memory + 7, [](Space& space, Vectors v) {
    space.advance({v[0],
                   v[1],
                   v[2],
                   v[3],
                   v[4],
                   1e-3,
                   0.5,
                   1,
                   v[5],
                   false,
                   {},
                   0,
                   {v.subspan(6), first, second}});
  });
  add("rescale" + suffix, memory + 3, memory + 5,
      [weights = std::vector(memory, 0.125)](Space& space, Vectors v) {
        space.rescale({v[3], v[0], true, v[1], v[2], v.subspan(3), weights, 1, 1e-9, 1e-9, first});
      });
}

[[maybe_unused]] const bool kAdded = [] {
  add("dot", 2, 2, [](Space& space, Vectors v) { space.dot(v[0], v[1]); });
  add("place", 3, 3, [](Space& space, Vectors v) { space.place(v[0], v[1], 0.5, v[2]); });
  // Those of a named beta.
  add("combine", 2, 3,
      [](Space& space, Vectors v) { space.combine(v[1], {{{-1, &v[0]}, {0.5, &v[1]}}}, v[0]); });
  add("advance", 5, 7,
      [](Space& space, Vectors v) { space.advance({v[0], v[1], v[2], v[3], v[4], 1e-3, 0.5}); });
  for (const int memory : {3, 10}) add_with_memory(memory);
  // Those of a Jacobi-preconditioned linear step.
  add("update_direction", 4, 6, [](Space& space, Vectors v) {
    space.update_direction({v[0], 1e-3, v[1], 0.5, 1, v[2], v[3]});
  });
  add("update_residual", 3, 4,
      [](Space& space, Vectors v) { space.update_residual(v[0], 1e-3, v[1], v[2]); });
  return true;
}();

}  // namespace
}  // namespace conjgrad::bench
