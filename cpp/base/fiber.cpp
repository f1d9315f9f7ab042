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

#ifdef __SANITIZE_ADDRESS__
#include <sanitizer/common_interface_defs.h>
#endif

#include <optional>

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

// swapcontext makes a system call for the signal mask, which would take a third of fit_many's time.
#ifdef __x86_64__
using Resumption = void* [5];

[[gnu::noinline]] static void jump(Resumption& to) { __builtin_longjmp(to, 1); }

[[gnu::noinline]] static void transfer(Resumption& from, Resumption& to, ucontext_t* entry) {
  if (__builtin_setjmp(from)) return;
  if (entry) setcontext(entry);
  jump(to);
}
#else
using Resumption = ucontext_t;

static void transfer(Resumption& from, Resumption& to, ucontext_t* entry) {
  swapcontext(&from, entry ? entry : &to);
}
#endif

struct Fiber::State {
  // makecontext passes only ints.
  static void start(unsigned high, unsigned low) {
    State& state = *reinterpret_cast<State*>(std::uint64_t{high} << 32 | low);
    for (state.arrived();; state.cross(state.inside, state.outside)) state.body();
  }

  void cross(Resumption& from, Resumption& to, ucontext_t* first = nullptr) {
#ifdef __SANITIZE_ADDRESS__
    void* frames;
    __sanitizer_start_switch_fiber(&frames, other_stack, other_bytes);
    transfer(from, to, first);
    arrived(frames);
#else
    transfer(from, to, first);
#endif
  }

  // AddressSanitizer must be told of each change of stack.
  void arrived([[maybe_unused]] void* frames = nullptr) {
#ifdef __SANITIZE_ADDRESS__
    __sanitizer_finish_switch_fiber(frames, &other_stack, &other_bytes);
#endif
  }

  // On the thread that enters it, which so keeps its signal mask and rounding mode.
  ucontext_t* make_entry() {
    getcontext(&entry.emplace());
    entry->uc_stack.ss_sp = stack.data();
    entry->uc_stack.ss_size = kStackBytes;
    const auto address = reinterpret_cast<std::uint64_t>(this);
    makecontext(&*entry, reinterpret_cast<void (*)()>(start), 2, unsigned(address >> 32),
                unsigned(address));
    return &*entry;
  }

  std::function<void()> body;
  Buffer<char> stack{kStackBytes};
  const void* other_stack = stack.data();  // the one that is not running
  std::size_t other_bytes = kStackBytes;
  std::optional<ucontext_t> entry = {};
  Resumption inside = {}, outside = {};
};

Fiber::Fiber(std::function<void()> body) : state_(new State{std::move(body)}) {}

Fiber::~Fiber() = default;

void Fiber::resume() {
  state_->cross(state_->outside, state_->inside, state_->entry ? nullptr : state_->make_entry());
}

void Fiber::yield() { state_->cross(state_->inside, state_->outside); }

#endif

}  // namespace conjgrad
