// A solver's state as a dict of plain arrays and floats.
#pragma once

#include "bindings/arrays.hpp"
#include "driver/archive.hpp"

namespace conjgrad {

class StateWriter final : public Archive {
 public:
  explicit StateWriter(const Arrays& arrays) : arrays_(arrays) {}

  void numbers(const std::string& name, std::span<double> values) override {
    state[name.c_str()] = std::vector(values.begin(), values.end());
  }
  void vector(const std::string& name, const Vector& vector) override {
    state[name.c_str()] = arrays_.copy(vector);
  }

  py::dict state;

 private:
  const Arrays& arrays_;
};

class StateReader final : public Archive {
 public:
  StateReader(const Arrays& arrays, py::dict state) : arrays_(arrays), state_(std::move(state)) {}

  void numbers(const std::string& name, std::span<double> values) override {
    const auto stored = field(name).cast<std::vector<double>>();
    if (stored.size() != values.size()) throw mismatch(name);
    std::ranges::copy(stored, values.begin());
  }
  void vector(const std::string& name, const Vector& vector) override {
    const py::object stored = field(name);
    try {
      arrays_.space().copy(vector, arrays_.lend(stored));
    } catch (const py::value_error&) {
      throw mismatch(name);
    }
  }

 private:
  static py::value_error mismatch(const std::string& name) {
    return py::value_error("the state is from another method or problem: see its '" + name + "'");
  }

  py::object field(const std::string& name) const {
    if (!state_.contains(name)) throw mismatch(name);
    return state_[name.c_str()];
  }

  const Arrays& arrays_;
  py::dict state_;
};

}  // namespace conjgrad
