// Networks on NumPy arrays. The Python layer has checked the indices of sparse ones.
#pragma once

#include "bindings/arrays.hpp"
#include "network/network.hpp"

namespace conjgrad {

// An architecture and its data, with the arrays that they read.
struct Training {
  std::unique_ptr<Objective> objective(Space& space, Budget& budget, int threads) const {
    return network_objective(space, budget, architecture, inputs, targets, threads);
  }

  Architecture architecture;
  Table inputs;
  Targets targets;
  py::tuple arrays;
};

}  // namespace conjgrad
