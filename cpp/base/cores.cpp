#include "base/cores.hpp"

#include <algorithm>
#include <array>
#include <atomic>
#include <cmath>
#include <cstdlib>
#include <fstream>
#include <vector>

#include "base/scalar.hpp"

#ifdef __linux__
#include <dlfcn.h>
#include <link.h>
#include <pthread.h>
#include <sched.h>
#endif

namespace conjgrad {
namespace {

std::atomic<double> thread_limit = kInfinity;

#ifdef __linux__

// An OpenMP runtime that binds its threads confines the main one to a single core as it loads. Its
// places are the cores that the process had.
void add_openmp_places(cpu_set_t& mask) {
  std::vector<std::string> runtimes;
  dl_iterate_phdr(
      [](dl_phdr_info* library, std::size_t, void* found) {
        const std::string name = library->dlpi_name;
        for (const char* const kind : {"/libgomp", "/libomp", "/libiomp"}) {
          if (name.find(kind) != name.npos)
            static_cast<decltype(runtimes)*>(found)->push_back(name);
        }
        return 0;
      },
      &runtimes);
  for (const std::string& name : runtimes) {
    void* const runtime = dlopen(name.c_str(), RTLD_LAZY | RTLD_NOLOAD);
    if (!runtime) continue;
    const auto places = reinterpret_cast<int (*)()>(dlsym(runtime, "omp_get_num_places"));
    const auto size = reinterpret_cast<int (*)(int)>(dlsym(runtime, "omp_get_place_num_procs"));
    const auto list =
        reinterpret_cast<void (*)(int, int*)>(dlsym(runtime, "omp_get_place_proc_ids"));
    for (int place = 0; places && size && list && place < places(); ++place) {
      std::vector<int> cores(size(place));
      list(place, cores.data());
      for (const int core : cores) CPU_SET(core, &mask);
    }
    dlclose(runtime);
  }
}

cpu_set_t allowed() {
  cpu_set_t mask;
  if (sched_getaffinity(0, sizeof mask, &mask) != 0) {
    CPU_ZERO(&mask);
    for (unsigned core = 0; core < std::thread::hardware_concurrency(); ++core)
      CPU_SET(core, &mask);
  }
  if (std::ranges::any_of(std::array{"OMP_PROC_BIND", "OMP_PLACES", "GOMP_CPU_AFFINITY"},
                          std::getenv))
    add_openmp_places(mask);
  return mask;
}

#endif

}  // namespace

#ifdef __linux__

int usable_cores() {
  const cpu_set_t mask = allowed();
  return std::max(CPU_COUNT(&mask), 1);
}

int current_core() { return sched_getcpu(); }

void keep_off_core(std::span<std::thread> threads, int core) {
  cpu_set_t others = allowed();
  if (CPU_COUNT(&others) > 1) CPU_CLR(core, &others);
  for (std::thread& thread : threads)
    pthread_setaffinity_np(thread.native_handle(), sizeof others, &others);
}

void move_to_core(std::thread& thread, int core) {
  cpu_set_t one;
  CPU_ZERO(&one);
  CPU_SET(core, &one);
  pthread_setaffinity_np(thread.native_handle(), sizeof one, &one);
}

#else

int usable_cores() { return std::max<int>(std::thread::hardware_concurrency(), 1); }
int current_core() { return 0; }
void keep_off_core(std::span<std::thread>, int) {}
void move_to_core(std::thread&, int) {}

#endif

double cpu_quota(const std::string& root) {
  const auto ratio = [](std::istream&& quotas, std::istream* periods = nullptr) {
    double quota, period;
    return quotas >> quota && (periods ? *periods : quotas) >> period && quota > 0 ? quota / period
                                                                                   : kInfinity;
  };
  const std::string groups = root + "/sys/fs/cgroup";
  std::ifstream period(groups + "/cpu/cpu.cfs_period_us");
  double least = ratio(std::ifstream(groups + "/cpu/cpu.cfs_quota_us"), &period);  // version 1

  std::ifstream memberships(root + "/proc/self/cgroup");
  std::string group = "/";
  for (std::string line; std::getline(memberships, line);) {
    if (line.starts_with("0::/")) group = line.substr(3) + "/";
  }
  for (auto end = group.find('/'); end != group.npos; end = group.find('/', end + 1))
    least = std::min(least, ratio(std::ifstream(groups + group.substr(0, end) + "/cpu.max")));
  return least;
}

int default_threads() {
  static const double quota = std::ceil(cpu_quota(""));
  // The variable may list a count for each level of nesting; the first is the outermost.
  const char* const setting = std::getenv("OMP_NUM_THREADS");
  const double most = setting ? std::strtol(setting, nullptr, 10) : 0;
  return std::min<double>({most > 0 ? most : quota, quota, thread_limit, double(usable_cores())});
}

void limit_default_threads(int most) { thread_limit = std::max(most, 1); }

}  // namespace conjgrad
