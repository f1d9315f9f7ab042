// Cuts a pass over vectors into blocks, and adds up what the blocks return.
//
// The blocks depend on the length alone and are summed in order, so the result has the same bits
// on any number of threads.
#pragma once

#include <span>

#include "base/pool.hpp"
#include "vector/host_space.hpp"

namespace conjgrad {

class Sweep {
 public:
  Sweep(Index size, int threads, Workers workers, Communicator* comm)
      : comm_(comm),
        size_(size),
        block_(workers == Workers::awake && size < 16 * kBlock ? kBlock / 4 : kBlock),
        blocks_((size + block_ - 1) / block_) {
    // With fewer blocks than this, a thread costs more to start than it saves.
    const Index blocks_per_thread = workers == Workers::awake ? 2 : 4;
    threads_ = static_cast<int>(std::clamp<Index>(blocks_ / blocks_per_thread, 1, threads));
  }

  // Calls kernel(begin, end) on each block.
  template <class Kernel>
  void apply(const Kernel& kernel) const {
    pool::for_blocks(blocks_, threads_, [&](Index block) {
      kernel(block * block_, std::min(size_, (block + 1) * block_));
    });
  }

  // kernel(begin, end, out) writes `maxima` numbers and then `sums` numbers to out.
  // The totals are valid until the next call.
  template <class Kernel>
  std::span<const double> reduce(std::size_t maxima, std::size_t sums, const Kernel& kernel) {
    const std::size_t width = maxima + sums;
    partials_.resize(std::max<std::size_t>(partials_.size(), std::max<Index>(blocks_, 1) * width));
    double* totals = partials_.data();
    if (blocks_ == 0) std::fill_n(totals, width, 0.0);
    apply([&](Index begin, Index end) { kernel(begin, end, totals + begin / block_ * width); });
    for (Index block = 1; block < blocks_; ++block) {
      const double* row = totals + block * width;
      for (std::size_t i = 0; i < maxima; ++i) totals[i] = std::max(totals[i], row[i]);
      for (std::size_t i = maxima; i < width; ++i) totals[i] += row[i];
    }
    if (comm_) comm_->reduce({totals, maxima}, {totals + maxima, sums});
    return {totals, width};
  }

 private:
  static constexpr Index kBlock = 8192;

  Communicator* comm_;
  Index size_;
  Index block_;
  Index blocks_;
  int threads_;
  std::vector<double> partials_;
};

}  // namespace conjgrad
