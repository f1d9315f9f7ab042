// Processes that take every decision together.
//
// Each all-reduce carries an operation's maxima and sums, and with them the clock and an error
// flag. All have the same length, so a process that fails anywhere can answer whichever comes next.
#pragma once

#include <array>
#include <chrono>
#include <functional>
#include <span>
#include <stdexcept>
#include <vector>

#include "base/scalar.hpp"

namespace conjgrad {

struct RankFailed : std::runtime_error {
  RankFailed() : std::runtime_error("another process failed") {}
};

class Communicator {
 public:
  // Self-contained, so the reduction is right however the transport cuts up the message.
  struct Slot {
    double sum = 0;
    double max = 0;

    void merge(const Slot& other) {
      sum += other.sum;
      max = std::fmax(max, other.max);
    }
  };

  // `all_reduce` merges the slots of all processes, and leaves the result with each. `interrupt` is
  // called before it, and may throw.
  Communicator(std::function<void(std::span<Slot>)> all_reduce, std::function<void()> interrupt)
      : all_reduce_(std::move(all_reduce)), interrupt_(std::move(interrupt)) {}

  // Where a process's slice lies, if the vectors are cut up.
  Index whole_size = 0;
  Index offset = 0;

  // Maxima must not be negative. Throws RankFailed if another process has called `fail`.
  void reduce(std::span<double> maxima, std::span<double> sums) {
    if (const std::size_t needed = kHeader + std::max(maxima.size(), sums.size());
        needed > slots_.size()) {
      exchange({}, {});  // the last of the old length
      slots_.resize(needed + needed / 2);
    }
    exchange(maxima, sums);
  }

  bool any(bool vote) {
    double votes = vote;
    reduce({}, {&votes, 1});
    return votes > 0;
  }

  // Runs an operation that reduces once, and returns the sums of two numbers that ride along.
  std::array<double, 2> sum_during(std::array<double, 2> riders, const auto& operation) {
    riders_ = riders;
    operation();
    return {slots_[0].sum, slots_[1].sum};
  }

  // Ends the others' next reduction, unless all have already heard of a failure.
  void fail() {
    if (std::exchange(failed_, true)) return;
    std::ranges::fill(slots_, Slot{0, 1});
    all_reduce_(slots_);
  }

  // Since the start, by the slowest clock, at the last reduction.
  double seconds() const { return slots_[1].max; }

 private:
  using Clock = std::chrono::steady_clock;
  static constexpr std::size_t kHeader = 2;

  void exchange(std::span<double> maxima, std::span<double> sums) {
    interrupt_();
    std::ranges::fill(slots_, Slot{});
    slots_[0].sum = riders_[0];
    slots_[1].sum = riders_[1];
    slots_[1].max = std::chrono::duration<double>(Clock::now() - start_).count();
    for (std::size_t i = 0; i < maxima.size(); ++i) slots_[kHeader + i].max = maxima[i];
    for (std::size_t i = 0; i < sums.size(); ++i) slots_[kHeader + i].sum = sums[i];
    all_reduce_(slots_);
    if ((failed_ = slots_[0].max > 0)) throw RankFailed();
    for (std::size_t i = 0; i < maxima.size(); ++i) maxima[i] = slots_[kHeader + i].max;
    for (std::size_t i = 0; i < sums.size(); ++i) sums[i] = slots_[kHeader + i].sum;
  }

  std::function<void(std::span<Slot>)> all_reduce_;
  std::function<void()> interrupt_;
  std::vector<Slot> slots_ = std::vector<Slot>(16);  // enough for the default method
  Clock::time_point start_ = Clock::now();
  std::array<double, 2> riders_ = {};
  bool failed_ = false;
};

}  // namespace conjgrad
