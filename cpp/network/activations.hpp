// Each activation, and an error passed back through it, given its output.
#pragma once

#include "network/lanes.hpp"
#include "network/network.hpp"

namespace conjgrad::CONJGRAD_ISA {

struct Identity {
  static auto value(auto z) { return z; }
  static auto back(auto error, auto) { return error; }
};

struct Logistic {
  static auto value(auto z) { return lanes::logistic(z); }
  static auto back(auto error, auto a) { return error * (a - a * a); }
};

struct Tanh {
  static auto value(auto z) { return lanes::tanh(z); }
  static auto back(auto error, auto a) { return error * (1 - a * a); }
};

struct Relu {
  static auto value(auto z) { return lanes::at_least(z, decltype(z){}); }
  static auto back(auto error, auto a) { return a > 0 ? error : decltype(a){}; }
};

template <class Visit>
void visit_activation(Activation activation, const Visit& visit) {
  switch (activation) {
    case Activation::identity: return visit(Identity{});
    case Activation::logistic: return visit(Logistic{});
    case Activation::tanh: return visit(Tanh{});
    case Activation::relu: return visit(Relu{});
  }
}

}  // namespace conjgrad::CONJGRAD_ISA
