// One small pool of threads for the whole process.
//
// The caller claims blocks too, so a worker that sleeps, or has lost its core to BLAS, delays
// nothing. While another thread has the pool, the caller does all of its blocks itself.
#pragma once

#include <exception>
#include <vector>

#include "base/scalar.hpp"

namespace conjgrad::pool {

using BlockFunction = void (*)(const void* context, Index block) noexcept;

// Unless this is set, as tests do, there are no more threads than cores.
inline bool oversubscribe = false;

void run(Index blocks, int threads, BlockFunction function, const void* context);

// Calls body(block) once for each block in [0, blocks), on up to `threads` threads.
template <class Body>
void for_blocks(Index blocks, int threads, const Body& body) {
  const auto call = [](const void* context, Index block) noexcept {
    (*static_cast<const Body*>(context))(block);
  };
  run(blocks, threads, call, &body);
}

// Sends spinning workers to sleep. Call it before user code, which may want the cores.
void park();

}  // namespace conjgrad::pool
