// Something that can be minimised, as an object that Python can hold and pass on.
#pragma once

#include "bindings/arrays.hpp"
#include "problem/objective.hpp"

namespace conjgrad {

class Source {
 public:
  virtual ~Source() = default;
  // For one run. The source must outlive it.
  virtual std::unique_ptr<Objective> objective(const Arrays& arrays, Budget& budget,
                                               int threads) = 0;
  // Whether it calls Python.
  virtual bool interpreted() const { return false; }
};

}  // namespace conjgrad
