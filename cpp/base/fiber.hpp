// A function on a stack of its own, which can stop in mid-call and be resumed, on any thread.
#pragma once

#include <functional>
#include <memory>

namespace conjgrad {

class Fiber {
 public:
  // `body` must not throw, nor be left in mid-call when this is destroyed.
  explicit Fiber(std::function<void()> body);
  ~Fiber();

  // Runs it until it yields or returns. After it has returned, it begins again.
  void resume();
  void yield();

 private:
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace conjgrad
