// The thread pool. CI runs these under ThreadSanitizer too.
#include "base/pool.hpp"

#include <atomic>
#include <thread>

#include "driver/executor.hpp"
#include "tests/check.hpp"

namespace conjgrad::tests {
namespace {

// With plain writes, so that a block run twice or finished late is a data race.
bool runs_each_block_once(Index blocks, int threads) {
  std::vector<int> runs(blocks);
  pool::for_blocks(blocks, threads, [&](Index block) { ++runs[block]; });
  return std::ranges::count(runs, 1) == blocks;
}

TEST(each_block_runs_once_whether_workers_spin_or_sleep) {
  for (int round = 0; round < 3000; ++round) {
    CHECK(runs_each_block_once(random() % 40, 1 + random() % 8));
    if (round % 3 == 0) pool::park();
  }
}

TEST(callers_on_several_threads_and_inside_a_block) {
  std::atomic<int> wrong = 0;
  std::vector<std::jthread> callers(4);
  for (std::jthread& caller : callers) {
    caller = std::jthread([&] {
      for (int round = 0; round < 300; ++round) {
        pool::for_blocks(6, 3, [&](Index) { wrong += !runs_each_block_once(5, 3); });
      }
    });
  }
  callers.clear();
  CHECK(wrong == 0);
}

TEST(an_exception_in_a_block_reaches_the_caller) {
  const auto body = [](Index block) {
    if (block == 13) throw std::invalid_argument("mine");
  };
  CHECK(is_refused([&] { Executor{3}.each(20, body); }, "mine"));
  CHECK(runs_each_block_once(20, 3));
}

}  // namespace
}  // namespace conjgrad::tests
