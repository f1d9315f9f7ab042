// A network's passes over many rows. This file is compiled once for each instruction set.
#include <atomic>
#include <numeric>

#ifdef __SSE__
#include <xmmintrin.h>
#endif

#include "base/pool.hpp"
#include "network/block.hpp"

namespace conjgrad::CONJGRAD_ISA {
namespace {

// The weights of dead units decay to subnormal numbers, on which x86 cores are slow.
class FlushSubnormals {
#ifdef __SSE__
 public:
  FlushSubnormals() { _mm_setcsr(saved_ | 0x8040); }
  ~FlushSubnormals() { _mm_setcsr(saved_); }

 private:
  unsigned saved_ = _mm_getcsr();
#endif
};

// The multiply-adds of one row's forward pass, with an activation counted as eight.
double work_per_row(const Architecture& net, const Table& inputs) {
  double work = net.size() + 8.0 * std::reduce(net.widths.begin(), net.widths.end());
  if (inputs.sparse()) {
    const double entries =
        static_cast<double>(inputs.starts[inputs.rows]) / std::max<Index>(inputs.rows, 1);
    work += (4 * entries - net.widths[0]) * net.widths[1] - 8.0 * net.widths[0];
  }
  return work;
}

template <class T>
class Passes final : public Network<T> {
 public:
  Passes(const Architecture& architecture, const Table& inputs, int threads,
         std::function<void()> interrupt)
      : architecture_(architecture),
        inputs_(inputs),
        work_per_row_(work_per_row(architecture, inputs)),
        threads_(threads),
        interrupt_(std::move(interrupt)) {}

  double loss(const T* weights, const Targets& targets, Selection rows, T* gradient) override {
    const Index parts = count_parts(rows.count), size = architecture_.size();
    while (std::ssize(sums_) < parts) sums_.emplace_back(size + 1);
    begun_.assign(parts, false);
    for_blocks(rows, parts, [&](Block<T>& block, Index part, Selection some) {
      double* const sums = sums_[part].data();
      if (!std::exchange(begun_[part], true)) std::fill_n(sums, size + 1, 0.0);
      block.forward(weights, inputs_, some);
      const double loss = block.backward(weights, inputs_, targets, sums);
      sums[size] += loss;
    });
    return average(gradient, weights, parts, rows.count, targets.l2);
  }

  void outputs(const T* weights, std::span<T* const> out) override {
    for_blocks({0, inputs_.rows}, count_parts(inputs_.rows),
               [&](Block<T>& block, Index, Selection some) {
                 block.forward(weights, inputs_, some);
                 block.write(out);
               });
  }

 private:
  struct Workspace {
    Workspace(const Architecture& net, bool sparse) : block(net, sparse) {}

    Block<T> block;
    alignas(64) std::atomic<bool> taken = false;
  };

  // A power of two. Each part must outweigh handing it to a thread, and summing its own gradient.
  Index count_parts(Index rows) const {
    const double work = rows * work_per_row_, size = architecture_.size();
    const double worthwhile = std::min(work / 1e5, std::max(work / (256 * size), 2.0));
    const double affordable = std::max(0x1p23 / size, 2.0);
    const double parts =
        std::min({worthwhile, affordable, double(rows / Sheet<T>::kStripRows), 64.0});
    return std::bit_floor(static_cast<unsigned>(std::max(parts, 1.0)));
  }

  // Calls visit(block, part, its rows) so that each part sees its rows in order.
  template <class Visit>
  void for_blocks(Selection rows, Index parts, const Visit& visit) {
    while (std::ssize(workspaces_) < std::min<Index>(threads_, parts)) {
      workspaces_.push_back(std::make_unique<Workspace>(architecture_, inputs_.sparse()));
    }
    // Rounds of some hundredths of a second, between which an interrupt gets through.
    constexpr int strip_rows = Sheet<T>::kStripRows;
    const Index round_rows =
        parts * kBlockRows * (1 + Index(2e8 / work_per_row_) / parts / kBlockRows);
    for (Index first = 0; first < rows.count; first += round_rows) {
      if (first > 0) interrupt_();
      const Selection round = rows.part(first, std::min(first + round_rows, rows.count));
      const Index strips = (round.count + strip_rows - 1) / strip_rows;
      const auto bound = [&](Index part) {
        return std::min(strips * part / parts * strip_rows, round.count);
      };
      const auto visit_part = [&](Index part) {
        [[maybe_unused]] const FlushSubnormals flushing;
        Workspace& workspace = take_workspace();
        for (Index begin = bound(part), end = bound(part + 1); begin < end; begin += kBlockRows) {
          visit(workspace.block, part, round.part(begin, std::min(begin + kBlockRows, end)));
        }
        workspace.taken.store(false, std::memory_order_release);
      };
      // In a wide network even one block of each part is too long to wait for.
      const Index group =
          std::max<Index>(2 * threads_, parts * 4e8 / (round.count * work_per_row_));
      for (Index done = 0; done < parts; done += group) {
        if (done > 0) interrupt_();
        pool::for_blocks(std::min(group, parts - done), threads_,
                         [&](Index k) { visit_part(done + k); });
      }
    }
  }

  // A thread tries the workspace that it had last, which its cache still holds.
  Workspace& take_workspace() {
    static thread_local std::size_t last = 0;
    while (workspaces_[last %= workspaces_.size()]->taken.exchange(true, std::memory_order_acquire))
      ++last;
    return *workspaces_[last];
  }

  // Adds up the parts in order, and adds the penalty.
  double average(T* gradient, const T* weights, Index parts, double rows, double l2) {
    constexpr Index chunk = 8192;
    const Architecture& net = architecture_;
    const Index size = net.size();
    double* const total = sums_[0].data();
    squares_.assign(size / chunk + 1, 0);
    pool::for_blocks(std::ssize(squares_), threads_, [&](Index index) {
      const Index begin = index * chunk, end = std::min(begin + chunk, size);
      for (Index part = 1; part < parts; ++part) {
        const double* const sums = sums_[part].data();
        for (Index i = begin; i < end; ++i) total[i] += sums[i];
      }
      double squares = 0;
      for (int layer = 0; l2 != 0 && layer < net.layers(); ++layer) {
        const Index first = std::max(begin, net.offset(layer));
        const Index biases = std::min(end, net.offset(layer + 1) - net.widths[layer + 1]);
#pragma omp simd reduction(+ : squares)
        for (Index i = first; i < biases; ++i) {
          total[i] += l2 * rows * weights[i];
          squares += double{weights[i]} * weights[i];
        }
      }
      squares_[index] = squares;
      for (Index i = begin; i < end; ++i) gradient[i] = T(total[i] * (1 / rows));
    });
    for (Index part = 1; part < parts; ++part) total[size] += sums_[part][size];
    return total[size] / rows + l2 / 2 * std::accumulate(squares_.begin(), squares_.end(), 0.0);
  }

  Architecture architecture_;
  Table inputs_;
  double work_per_row_;
  int threads_;
  std::function<void()> interrupt_;
  std::vector<std::unique_ptr<Workspace>> workspaces_;  // a block's memory, for each thread at work

  // The rows are summed in parts that depend on the problem alone.
  std::vector<Buffer<double>> sums_;  // each part's gradient, and then its loss
  std::vector<char> begun_;
  std::vector<double> squares_;
};

}  // namespace

template <class T>
std::unique_ptr<Network<T>> passes(const Architecture& architecture, const Table& inputs,
                                   int threads, std::function<void()> interrupt) {
  return std::make_unique<Passes<T>>(architecture, inputs, threads, std::move(interrupt));
}

#define INSTANTIATE(T)                                                                \
  template std::unique_ptr<Network<T>> passes(const Architecture&, const Table&, int, \
                                              std::function<void()>);
CONJGRAD_FOR_REAL(INSTANTIATE)
#undef INSTANTIATE

}  // namespace conjgrad::CONJGRAD_ISA
