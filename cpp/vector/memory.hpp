#pragma once

#include <cstddef>

#include "vector/space.hpp"

namespace conjgrad {

// Uninitialised storage, aligned to a cache line. Throws std::bad_alloc.
Vector allocate_bytes(std::size_t bytes);

}  // namespace conjgrad
