// Runs a long set-up on the pool, within a run's time limit and interrupts.
#pragma once

#include <atomic>
#include <mutex>
#include <thread>

#include "base/pool.hpp"
#include "driver/budget.hpp"

namespace conjgrad {

struct Executor {
  int threads = 1;
  Budget* budget = nullptr;

  // Throws if the run must end.
  void poll() const {
    if (budget) budget->poll(), budget->check_time();
  }

  // Calls body(block) on each. After an exception, the blocks that have not begun are skipped.
  void each(Index blocks, const auto& body) const {
    const auto caller = std::this_thread::get_id();
    std::atomic<bool> failed = false;
    std::exception_ptr error;
    pool::for_blocks(blocks, threads, [&](Index block) {
      if (failed) return;
      try {
        body(block);
        if (blocks > 1 && std::this_thread::get_id() == caller) poll();
      } catch (...) {
        if (!failed.exchange(true)) error = std::current_exception();
      }
    });
    if (error) std::rethrow_exception(error);
  }

  // Calls body(begin, end) on ranges of this length.
  void ranges(Index size, Index length, const auto& body) const {
    each((size + length - 1) / length,
         [&](Index block) { body(block * length, std::min(size, (block + 1) * length)); });
  }
};

// Scratch space for blocks to borrow, so that there is only as much as there are threads.
template <class Scratch>
class ScratchPool {
 public:
  explicit ScratchPool(std::function<Scratch()> make) : make_(std::move(make)) {}

  void use(const auto& body) {
    std::unique_lock lock(mutex_);
    if (idle_.empty()) idle_.push_back(make_());
    Scratch scratch = std::move(idle_.back());
    idle_.pop_back();
    lock.unlock();
    body(scratch);
    lock.lock();
    idle_.push_back(std::move(scratch));
  }

 private:
  std::function<Scratch()> make_;
  std::vector<Scratch> idle_;
  std::mutex mutex_;
};

}  // namespace conjgrad
