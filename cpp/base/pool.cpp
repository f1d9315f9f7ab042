#include "base/pool.hpp"

#include <pthread.h>
#include <sched.h>

#include <array>
#include <atomic>
#include <chrono>
#include <condition_variable>
#include <mutex>
#include <system_error>
#include <thread>
#include <vector>

namespace conjgrad::pool {
namespace {

using Clock = std::chrono::steady_clock;

constexpr int kMaxThreads = 256;
// Long enough to bridge the scalar work between two kernels of one step.
constexpr std::chrono::microseconds kSpinTime{100};
// A worker that holds its last block for longer than this has probably been preempted.
constexpr std::chrono::microseconds kPatience{200};

void relax() {
#if defined(__x86_64__)
  __builtin_ia32_pause();
#elif defined(__aarch64__)
  asm volatile("yield");
#endif
}

// Each thread starts on its own run of blocks, which its cache may still hold, then helps others.
struct alignas(64) Share {
  std::atomic<Index> next = 0;
  Index end = 0;
  std::atomic<bool> inside = false;  // whether this thread may hold a block
};

class Pool {
 public:
  // Returns false, having done nothing, if the pool is in use.
  bool try_run(Index blocks, int threads, BlockFunction function, const void* context) {
    const std::unique_lock owner(owner_, std::try_to_lock);
    if (!owner) return false;
    spawn(threads - 1);
    keep_workers_off_this_core();
    function_ = function;
    context_ = context;
    for (int thread = 0; thread < threads; ++thread) {
      shares_[thread].next = blocks * thread / threads;
      shares_[thread].end = blocks * (thread + 1) / threads;
    }
    open(threads);
    work(0, threads);
    close(threads);
    return true;
  }

  void park() { spinning_.store(false, std::memory_order_relaxed); }

 private:
  void spawn(std::size_t wanted) {
    try {
      while (workers_.size() < wanted) {
        workers_.emplace_back(&Pool::serve, this, static_cast<int>(workers_.size()) + 1);
        caller_core_ = -1;
      }
    } catch (const std::system_error&) {
      // Out of threads: those there are, and the caller, take over the blocks.
    }
  }

  // While BLAS's threads spin no core looks idle, and Linux wakes a worker on its waker's core.
  void keep_workers_off_this_core() {
#ifdef __linux__
    const int core = sched_getcpu();
    if (core == std::exchange(caller_core_, core) || core < 0) return;
    cpu_set_t others;
    if (sched_getaffinity(0, sizeof others, &others) != 0) return;
    if (CPU_COUNT(&others) > 1) CPU_CLR(core, &others);
    for (std::thread& worker : workers_) {
      pthread_setaffinity_np(worker.native_handle(), sizeof others, &others);
    }
#endif
  }

  // Rather than wait out another thread's time slice on the worker's own core.
  void lend_this_core([[maybe_unused]] std::thread& worker) {
#ifdef __linux__
    cpu_set_t here;
    CPU_ZERO(&here);
    CPU_SET(sched_getcpu(), &here);
    pthread_setaffinity_np(worker.native_handle(), sizeof here, &here);
    caller_core_ = -1;
#endif
  }

  void open(int threads) {
    open_to_ = threads;
    spinning_ = true;
    {
      const std::lock_guard lock(sleep_);
      ++job_;
    }
    wake_.notify_all();
  }

  // A worker marks itself inside before it looks for a job, so none can enter once this returns.
  void close(int threads) {
    open_to_ = 0;
    const auto deadline = Clock::now() + kPatience;
    for (int thread = 1; thread < threads; ++thread) {
      const std::atomic<bool>& inside = shares_[thread].inside;
      while (inside && Clock::now() < deadline) relax();
      if (inside) lend_this_core(workers_[thread - 1]);
      while (inside) std::this_thread::yield();
    }
  }

  void work(int thread, int threads) {
    for (int offset = 0; offset < threads; ++offset) {
      Share& share = shares_[(thread + offset) % threads];
      for (Index block = share.next++; block < share.end; block = share.next++) {
        function_(context_, block);
      }
    }
  }

  [[noreturn]] void serve(int thread) {
    for (;;) {
      const std::uint64_t job = job_;
      shares_[thread].inside = true;
      const int threads = open_to_;
      if (thread < threads) work(thread, threads);
      shares_[thread].inside = false;
      await_job_after(job);
    }
  }

  void await_job_after(std::uint64_t job) {
    const auto deadline = Clock::now() + kSpinTime;
    while (spinning_ && Clock::now() < deadline) {
      if (job_ != job) return;
      relax();
    }
    std::unique_lock lock(sleep_);
    wake_.wait(lock, [&] { return job_ != job; });
  }

  std::mutex owner_;
  std::vector<std::thread> workers_;
  int caller_core_ = -1;
  BlockFunction function_ = nullptr;
  const void* context_ = nullptr;
  std::array<Share, kMaxThreads> shares_;

  std::atomic<std::uint64_t> job_ = 0;
  std::atomic<int> open_to_ = 0;
  std::atomic<bool> spinning_ = false;
  std::mutex sleep_;
  std::condition_variable wake_;
};

// Never destroyed, since its workers sleep in it. A forked child has none of those workers,
// and perhaps locked mutexes, so it starts a pool of its own.
Pool* the_pool = [] {
  pthread_atfork(nullptr, nullptr, [] { the_pool = new Pool; });
  return new Pool;
}();

}  // namespace

void run(Index blocks, int threads, BlockFunction function, const void* context) {
  threads = static_cast<int>(std::min<Index>({threads, blocks, kMaxThreads}));
  if (threads > 1 && the_pool->try_run(blocks, threads, function, context)) return;
  for (Index block = 0; block < blocks; ++block) function(context, block);
}

void park() { the_pool->park(); }

}  // namespace conjgrad::pool
