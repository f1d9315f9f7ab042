#include "network/network.hpp"

#include <atomic>
#include <numeric>

#ifdef __SSE__
#include <xmmintrin.h>
#endif

#include "base/pool.hpp"
#include "network/block.hpp"

namespace conjgrad {
namespace {

// The weights of dead units decay to subnormal numbers, on which x86 cores crawl.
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

}  // namespace

template <class T>
struct Network<T>::Workspace {
  Workspace(const Architecture& net, bool sparse) : block(net, sparse) {}

  Block block;
  alignas(64) std::atomic<bool> taken = false;
};

template <class T>
Network<T>::Network(Architecture architecture, const Table& inputs, int threads,
                    std::function<void()> interrupt)
    : architecture_(std::move(architecture)),
      inputs_(inputs),
      work_per_row_(work_per_row(architecture_, inputs)),
      threads_(threads),
      interrupt_(std::move(interrupt)) {}

template <class T>
Network<T>::~Network() = default;

// A power of two. Each part must outweigh handing it to a thread, and summing its own gradient.
template <class T>
Index Network<T>::count_parts(Index rows) const {
  const double work = rows * work_per_row_, size = architecture_.size();
  const double worthwhile = std::min(work / 1e5, std::max(work / (256 * size), 2.0));
  const double affordable = std::max(0x1p23 / size, 2.0);
  const double parts =
      std::min({worthwhile, affordable, double(rows / Sheet<T>::kStripRows), 64.0});
  return std::bit_floor(static_cast<unsigned>(std::max(parts, 1.0)));
}

// Calls visit(block, part, its rows) so that each part sees its rows in order.
template <class T>
template <class Visit>
void Network<T>::for_blocks(Selection rows, Index parts, const Visit& visit) {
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
    pool::for_blocks(parts, threads_, [&](Index part) {
      [[maybe_unused]] const FlushSubnormals flushing;
      Workspace& workspace = take_workspace();
      for (Index begin = bound(part), end = bound(part + 1); begin < end; begin += kBlockRows) {
        visit(workspace.block, part, round.part(begin, std::min(begin + kBlockRows, end)));
      }
      workspace.taken.store(false, std::memory_order_release);
    });
  }
}

// A thread tries the seat that it had last, which its cache still holds.
template <class T>
Network<T>::Workspace& Network<T>::take_workspace() {
  static thread_local std::size_t last = 0;
  while (workspaces_[last %= workspaces_.size()]->taken.exchange(true, std::memory_order_acquire))
    ++last;
  return *workspaces_[last];
}

template <class T>
double Network<T>::loss(const T* weights, const Targets& targets, Selection rows, T* gradient) {
  const Index parts = count_parts(rows.count), size = architecture_.size();
  while (std::ssize(sums_) < parts) sums_.emplace_back(size + 1);
  begun_.assign(parts, false);
  for_blocks(rows, parts, [&](Block& block, Index part, Selection some) {
    double* const sums = sums_[part].data();
    if (!std::exchange(begun_[part], true)) std::fill_n(sums, size + 1, 0.0);
    block.forward(weights, inputs_, some);
    const double loss = block.backward(weights, inputs_, targets, sums);
    sums[size] += loss;
  });
  return average(gradient, weights, parts, rows.count, targets.l2);
}

// Adds up the parts in order, and adds the penalty.
template <class T>
double Network<T>::average(T* gradient, const T* weights, Index parts, double rows, double l2) {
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

template <class T>
void Network<T>::outputs(const T* weights, std::span<T* const> out) {
  for_blocks({0, inputs_.rows}, count_parts(inputs_.rows),
             [&](Block& block, Index, Selection some) {
               block.forward(weights, inputs_, some);
               block.write(out);
             });
}

template class Network<float>;
template class Network<double>;

}  // namespace conjgrad
