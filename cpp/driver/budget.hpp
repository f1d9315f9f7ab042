// What a run may spend, and what it has spent.
#pragma once

#include <chrono>
#include <functional>
#include <optional>

#include "base/communicator.hpp"
#include "base/status.hpp"

namespace conjgrad {

struct Limits {
  Index iterations = std::numeric_limits<Index>::max();
  Index evaluations = std::numeric_limits<Index>::max();
  double seconds = kInfinity;
};

class Budget {
 public:
  // `interrupt` is called every few hundredths of a second, and throws to abandon the run.
  // A communicator takes over the clock and the interrupts, so that all ranks stop together.
  explicit Budget(Limits limits = {}, std::function<void()> interrupt = {},
                  const Communicator* comm = nullptr)
      : limits_(limits), interrupt_(std::move(interrupt)), comm_(comm) {}

  Index iterations = 0;
  Index values = 0;
  Index gradients = 0;

  void renew(Limits limits) { *this = Budget(limits, interrupt_, comm_); }

  void limit(Limits limits) { limits_ = limits; }
  const Limits& limits() const { return limits_; }
  double seconds() const { return std::chrono::duration<double>(Clock::now() - start_).count(); }
  Index values_left() const { return limits_.evaluations - values; }
  bool out_of_iterations() const { return iterations >= limits_.iterations; }

  // The limit, if any, that forbids more work costing this many evaluations.
  std::optional<Status> refusal(Index cost = 0) {
    if (poll() >= limits_.seconds) return Status::max_time;
    if (values_left() < cost) return Status::max_evaluations;
    return std::nullopt;
  }

  // For long work within a step, which `run` abandons once the time is up. Any thread may call it.
  struct OutOfTime {};
  void check_time() const {
    if (!comm_ && seconds() >= limits_.seconds) throw OutOfTime{};
  }

  // Lets an interrupt through, and returns the seconds so far.
  double poll() {
    if (comm_) return comm_->seconds();
    const double now = seconds();
    if (interrupt_ && now > last_poll_ + kPollSeconds) {
      last_poll_ = now;
      interrupt_();
    }
    return now;
  }

 private:
  using Clock = std::chrono::steady_clock;
  static constexpr double kPollSeconds = 0.02;

  Limits limits_;
  std::function<void()> interrupt_;
  const Communicator* comm_;
  Clock::time_point start_ = Clock::now();
  double last_poll_ = 0;
};

}  // namespace conjgrad
