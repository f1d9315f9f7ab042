// Export and import of a solver's state, as named numbers and vectors.
//
// A class lists its fields once, in `serialize`; the archive decides which way they are copied.
#pragma once

#include <span>
#include <string>

#include "vector/space.hpp"

namespace conjgrad {

class Archive {
 public:
  virtual ~Archive() = default;
  virtual void numbers(const std::string& name, std::span<double> values) = 0;
  virtual void vector(const std::string& name, const Vector& vector) = 0;

  // A double, a count, a flag or an enumerator.
  template <class Scalar>
  void number(const std::string& name, Scalar& field) {
    double value = static_cast<double>(field);
    numbers(name, {&value, 1});
    field = static_cast<Scalar>(value);
  }
};

}  // namespace conjgrad
