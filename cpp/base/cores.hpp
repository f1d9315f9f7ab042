// The cores that this process may use. Only on Linux can threads be placed on them.
#pragma once

#include <span>
#include <string>
#include <thread>

namespace conjgrad {

// Those in the affinity mask, as it was before any OpenMP runtime bound this thread.
int usable_cores();

// In cores, of this process's control group and those above it; infinite if there is none. `root`
// is put before each path.
double cpu_quota(const std::string& root);

// The usable cores, up to the quota, OMP_NUM_THREADS and the last limit that was set.
int default_threads();
void limit_default_threads(int most);

int current_core();
void keep_off_core(std::span<std::thread> threads, int core);
void move_to_core(std::thread& thread, int core);

}  // namespace conjgrad
