#include "base/pool.hpp"

#include <array>
#include <atomic>
#include <chrono>
#include <condition_variable>
#include <mutex>
#include <system_error>
#include <vector>

#include "base/cores.hpp"

#ifndef _WIN32
#include <pthread.h>
#endif

namespace conjgrad::pool {
namespace {

using Clock = std::chrono::steady_clock;

constexpr int kMaxThreads = 256;

// Each thread wakes this many more, so that 64 are up after three rounds of system calls.
constexpr int kFanOut = 4;

// Long enough to bridge the scalar work between two kernels of one step.
constexpr std::chrono::microseconds kSpinTime{100};

// A worker that holds its last block for longer than this has probably been preempted.
constexpr std::chrono::microseconds kPatience{200};

constexpr std::chrono::milliseconds kBetweenCounts{100};  // of the cores

void relax() {
#if defined(__x86_64__)
  __builtin_ia32_pause();
#elif defined(__aarch64__)
  asm volatile("yield");
#endif
}

// Each thread starts on its own run of blocks, which its cache may still hold, then helps others.
struct alignas(128) Seat {
  std::atomic<Index> next = 0;
  Index end = 0;
  std::atomic<bool> inside = false;  // whether this thread may hold a block

  std::atomic<bool> asleep = false;
  std::mutex mutex;
  std::condition_variable alarm;
};

class Pool {
 public:
  // Returns false, having done nothing, if the pool is in use or there is only one core.
  bool try_run(Index blocks, int threads, BlockFunction function, const void* context) {
    const std::unique_lock owner(owner_, std::try_to_lock);
    if (!owner) return false;
    if (!oversubscribe) threads = std::min(threads, cores());
    threads = spawn(threads);
    if (threads == 1) return false;

    // While BLAS's threads spin no core looks idle, and Linux wakes a worker on its waker's core.
    if (const int core = current_core(); core != std::exchange(caller_core_, core) && core >= 0)
      keep_off_core(workers_, core);

    function_ = function;
    context_ = context;
    for (int thread = 0; thread < threads; ++thread) {
      seats_[thread].next.store(blocks * thread / threads, std::memory_order_relaxed);
      seats_[thread].end = blocks * (thread + 1) / threads;
    }
    claimed_ = false, spinning_ = true;
    open_to_ = threads;
    ++job_;
    work(0, threads);
    close(threads);
    return true;
  }

  void park() { spinning_.store(false, std::memory_order_relaxed); }

 private:
  int cores() {
    if (const auto now = Clock::now(); now > counted_at_ + kBetweenCounts || cores_ == 0)
      cores_ = usable_cores(), counted_at_ = now;
    return cores_;
  }

  // Returns the threads that there are, up to those wanted.
  int spawn(int wanted) {
    try {
      while (std::ssize(workers_) + 1 < wanted) {
        workers_.emplace_back(&Pool::serve, this, static_cast<int>(workers_.size()) + 1);
        caller_core_ = -1;
      }
    } catch (const std::system_error&) {
      return workers_.size() + 1;
    }
    return wanted;
  }

  // A worker marks itself inside before it looks for a job, so none can enter once this returns.
  void close(int threads) {
    open_to_ = 0;
    const auto deadline = Clock::now() + kPatience;
    bool lent = false;
    for (int thread = 1; thread < threads; ++thread) {
      const std::atomic<bool>& inside = seats_[thread].inside;
      while (inside && Clock::now() < deadline) relax();
      // Rather than wait out another thread's time slice on the worker's own core.
      if (inside && !std::exchange(lent, true) && current_core() >= 0) {
        move_to_core(workers_[thread - 1], current_core());
        caller_core_ = -1;
      }
      while (inside) std::this_thread::yield();
    }
  }

  void work(int thread, int threads) {
    const int last = std::min(kFanOut * (thread + 1), threads - 1);
    for (int child = kFanOut * thread + 1; child <= last && !claimed_; ++child) wake(seats_[child]);

    // Looking at a seat does not take its cache line, and one full round ends all the others.
    for (int offset = 0; offset < threads && !claimed_.load(std::memory_order_relaxed); ++offset) {
      Seat& seat = seats_[(thread + offset) % threads];
      while (seat.next.load(std::memory_order_relaxed) < seat.end) {
        if (const Index block = seat.next++; block < seat.end) function_(context_, block);
      }
    }
    if (!claimed_) claimed_ = true;
  }

  void wake(Seat& seat) {
    if (!seat.asleep) return;
    (void)std::unique_lock(seat.mutex);  // so that it is waiting, or has yet to look at the job
    seat.alarm.notify_one();
  }

  [[noreturn]] void serve(int thread) {
    Seat& seat = seats_[thread];
    for (;;) {
      const std::uint64_t job = job_;
      seat.inside = true;
      const int threads = open_to_;
      if (thread < threads) work(thread, threads);
      seat.inside = false;

      // A thread that this job had no use for does not wait up for the next.
      const auto deadline = Clock::now() + kSpinTime;
      while (job_ == job && (thread < threads || threads == 0) && spinning_ &&
             Clock::now() < deadline)
        relax();
      if (job_ != job) continue;
      std::unique_lock lock(seat.mutex);
      seat.asleep = true;
      seat.alarm.wait(lock, [&] { return job_ != job; });
      seat.asleep = false;
    }
  }

  std::mutex owner_;
  std::vector<std::thread> workers_;
  int caller_core_ = -1, cores_ = 0;
  Clock::time_point counted_at_;

  BlockFunction function_ = nullptr;
  const void* context_ = nullptr;
  std::array<Seat, kMaxThreads> seats_;

  alignas(128) std::atomic<std::uint64_t> job_ = 0;
  std::atomic<int> open_to_ = 0;
  std::atomic<bool> spinning_ = false;
  alignas(128) std::atomic<bool> claimed_ = false;  // whether every block is
};

// Never destroyed, since its workers sleep in it. A forked child has none of those workers,
// and perhaps locked mutexes, so it starts a pool of its own.
Pool* the_pool = [] {
#ifndef _WIN32
  pthread_atfork(nullptr, nullptr, [] { the_pool = new Pool; });
#endif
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
