#ifdef _WIN32
#include <windows.h>
#elif defined(__APPLE__)
#define _XOPEN_SOURCE 700
#define _DARWIN_C_SOURCE
#pragma clang diagnostic ignored "-Wdeprecated-declarations"
#include <ucontext.h>
#else
#include <ucontext.h>
#endif

#include "base/fiber.hpp"
#include "base/memory.hpp"

namespace conjgrad {

constexpr Index kStackBytes = 1 << 20;  // Eigen puts up to 128 KB at a time there

#ifdef _WIN32

struct Fiber::State {
  static void WINAPI start(void* self) {
    for (State& state = *static_cast<State*>(self);; SwitchToFiber(state.outside)) state.body();
  }

  std::function<void()> body;
  void *inside = nullptr, *outside = nullptr;
};

Fiber::Fiber(std::function<void()> body) : state_(new State{std::move(body)}) {
  state_->inside =
      CreateFiberEx(0, kStackBytes, FIBER_FLAG_FLOAT_SWITCH, State::start, state_.get());
  if (!state_->inside) throw std::bad_alloc();
}

Fiber::~Fiber() { DeleteFiber(state_->inside); }

void Fiber::resume() {
  const bool was_fiber = IsThreadAFiber();
  state_->outside =
      was_fiber ? GetCurrentFiber() : ConvertThreadToFiberEx(nullptr, FIBER_FLAG_FLOAT_SWITCH);
  SwitchToFiber(state_->inside);
  if (!was_fiber) ConvertFiberToThread();
}

void Fiber::yield() { SwitchToFiber(state_->outside); }

#else

struct Fiber::State {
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
  state_->inside.uc_stack.ss_size = kStackBytes;
  const auto address = reinterpret_cast<std::uint64_t>(state_.get());
  makecontext(&state_->inside, reinterpret_cast<void (*)()>(State::start), 2,
              unsigned(address >> 32), unsigned(address));
}

Fiber::~Fiber() = default;

void Fiber::resume() { swapcontext(&state_->outside, &state_->inside); }

void Fiber::yield() { swapcontext(&state_->inside, &state_->outside); }

#endif

}  // namespace conjgrad
