#pragma once

#include <stdexcept>

namespace conjgrad {

// Why a run ended. The numbers are those of conjgrad.Status, and are stored in users' pickles.
enum class Status {
  converged = 0,
  max_iterations = 1,
  max_evaluations = 2,
  max_time = 3,
  stopped = 4,
  precision_limit = 5,
  gradient_mismatch = 6,
  unbounded = 7,
  not_finite = 8,
  diverged = 9,
  indefinite_preconditioner = 10,
  indefinite_matrix = 11,
  inconsistent = 12,
  stagnation = 13,
  max_epochs = 14,
  no_minimum = 15,
  degenerate = 16,
};

// Thrown by a factorisation that finds its matrix not to be positive semidefinite.
struct Breakdown {};

// Input that cannot be right has no status.
inline void require(bool condition, const char* message) {
  if (!condition) throw std::invalid_argument(message);
}

}  // namespace conjgrad
