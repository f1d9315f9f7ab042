#include "base/fiber.hpp"

#include <ucontext.h>

#include "base/memory.hpp"

namespace conjgrad {

struct Fiber::State {
  static constexpr Index kStackBytes = 1 << 20;  // Eigen puts up to 128 KB at a time there

  // makecontext passes only ints.
  static void start(unsigned high, unsigned low) {
    State& state = *reinterpret_cast<State*>(std::uint64_t{high} << 32 | low);
    for (;; swapcontext(&state.inside, &state.outside)) state.body();
  }

  std::function<void()> body;
  Buffer<char> stack{kStackBytes};
  ucontext_t inside = {}, outside = {};
};

Fiber::Fiber(std::function<void()> body) : state_(new State{std::move(body)}) {
  getcontext(&state_->inside);
  state_->inside.uc_stack.ss_sp = state_->stack.data();
  state_->inside.uc_stack.ss_size = State::kStackBytes;
  const auto address = reinterpret_cast<std::uint64_t>(state_.get());
  makecontext(&state_->inside, reinterpret_cast<void (*)()>(State::start), 2,
              unsigned(address >> 32), unsigned(address));
}

Fiber::~Fiber() = default;

void Fiber::resume() { swapcontext(&state_->outside, &state_->inside); }
void Fiber::yield() { swapcontext(&state_->inside, &state_->outside); }

}  // namespace conjgrad
