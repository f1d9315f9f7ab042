// A solver's state, as named numbers and vectors.
#pragma once

#include <map>
#include <stdexcept>
#include <string>

#include "vector/space.hpp"

namespace conjgrad {

struct Fields {
  std::map<std::string, std::vector<double>> numbers;
  std::map<std::string, Vector> vectors;
};

struct Checkpoint {
  // Raise it whenever a field of `exact` changes its name or its meaning.
  static constexpr int kVersion = 3;

  std::string method;
  Index size = 0;
  bool single = false;
  Fields state = {};  // the mathematics, whose names never change
  int version = kVersion;
  Fields exact = {};  // the heuristics: needed to resume to the bit, and ignored in another version
};

// A class lists its fields once, in `serialize`; the archive decides which way they are copied.
class Archive {
 public:
  enum class Mode { save, restore, ignore };

  Archive(Space& space, Fields& fields, Mode mode) : space_(space), fields_(fields), mode_(mode) {}

  bool ignored() const { return mode_ == Mode::ignore; }

  void numbers(const std::string& name, std::span<double> values) {
    if (mode_ == Mode::save) fields_.numbers[name].assign(values.begin(), values.end());
    if (mode_ != Mode::restore) return;
    expect(fields_.numbers.contains(name) && fields_.numbers[name].size() == values.size(), name);
    std::ranges::copy(fields_.numbers[name], values.begin());
  }

  void vector(const std::string& name, const Vector& vector) {
    if (mode_ == Mode::save) fields_.vectors[name] = space_.clone(vector);
    if (mode_ != Mode::restore) return;
    expect(fields_.vectors.contains(name), name);
    space_.copy(vector, fields_.vectors[name]);
  }

  // A double, a count, a flag or an enumerator.
  template <class Scalar>
  void number(const std::string& name, Scalar& field) {
    double value = static_cast<double>(field);
    numbers(name, {&value, 1});
    if constexpr (!std::is_floating_point_v<Scalar>) {
      const double most = sizeof(Scalar) == 8 ? 0x1p62 : 0x1p30;
      expect(value >= (std::is_signed_v<Scalar> ? -most : 0) && value <= most, name);
    }
    field = static_cast<Scalar>(value);
  }

  // Several of those under one name, told apart by their order.
  void scalars(const std::string& name, auto&... fields) {
    int position = 0;
    (number(name + "." + std::to_string(position++), fields), ...);
  }

  // A number that older checkpoints lack. With those it keeps its value.
  void later_number(const std::string& name, auto& field) {
    if (mode_ == Mode::save || fields_.numbers.contains(name)) number(name, field);
  }

  static void expect(bool fits, const std::string& name) {
    if (fits) return;
    throw std::invalid_argument("the state is from another method or problem: see its '" + name +
                                "'");
  }

 private:
  Space& space_;
  Fields& fields_;
  Mode mode_;
};

}  // namespace conjgrad
