// The output layer: predictions from its sums z, and the loss against targets y.
//
// Each loss is paired with the prediction that makes its derivative in z just prediction - y.
#pragma once

#include "network/lanes.hpp"
#include "network/network.hpp"

namespace conjgrad::CONJGRAD_ISA {

// One register of rows, across the units of a strip.
template <class V>
struct Outputs {
  V* first;
  Index count;

  V& operator[](Index unit) const { return first[2 * unit]; }
};

// Replaces z by its softmax. Returns the sum of exp(z - largest), less 1.
template <class V>
V softmax(Outputs<V> z, V largest) {
  V others{},
      ties = lanes::all<V>(-1);  // apart from the largest, in whose rounding they would be lost
  for (Index j = 0; j < z.count; ++j) {
    const auto top = z[j] == largest;
    z[j] = lanes::exp(z[j] - largest);
    others += top ? V{} : z[j];
    ties += top ? z[j] : V{};
  }
  const V inverse = 1 / (1 + (others + ties));
  for (Index j = 0; j < z.count; ++j) z[j] *= inverse;
  return others + ties;
}

template <class V>
V largest_of(Outputs<V> z) {
  V largest = z[0];
  for (Index j = 1; j < z.count; ++j) largest = lanes::at_least(largest, z[j]);
  return largest;
}

// Replaces z by the predictions.
template <class V>
void predict(Loss loss, Outputs<V> z) {
  if (loss == Loss::softmax) softmax(z, largest_of(z));
  for (Index j = 0; loss == Loss::binary && j < z.count; ++j) z[j] = lanes::logistic(z[j]);
  for (Index j = 0; loss == Loss::poisson && j < z.count; ++j) z[j] = lanes::exp(z[j]);
}

// Returns the rows' weighted losses, and replaces z by their derivatives.
template <class V>
V score(Loss loss, Outputs<V> z, Outputs<V> y, V weight) {
  V total{};
  const auto each_output = [&](const auto& loss_and_error) {
    for (Index j = 0; j < z.count; ++j) {
      const auto [part, error] = loss_and_error(z[j], y[j]);
      total += part;
      z[j] = weight * error;
    }
  };
  switch (loss) {
    case Loss::squared:
      each_output([](V z, V y) { return std::pair((z - y) * (z - y) / 2, z - y); });
      break;
    case Loss::binary:
      each_output([](V z, V y) {
        const V odds = lanes::exp(z > 0 ? -z : z), unlikelier = odds / (1 + odds);
        const V miss = z > 0 ? 1 - y : -y;
        return std::pair(miss * z + lanes::log1p(odds), miss + (z > 0 ? -unlikelier : unlikelier));
      });
      break;
    case Loss::poisson:
      each_output([](V z, V y) {
        const V tiny = lanes::all<V>(std::numeric_limits<lanes::Element<V>>::min());
        const V error = lanes::exp(z) - y;
        return std::pair(y * (lanes::log(lanes::at_least(y, tiny)) - z) + error, error);
      });
      break;
    case Loss::softmax: {
      const V largest = largest_of(z);
      V mass{};  // 1, but for the rounding of given probabilities
      for (Index j = 0; j < z.count; ++j) {
        total += y[j] * (largest - z[j]);
        mass += y[j];
      }
      total += mass * lanes::log1p(softmax(z, largest));
      each_output([&](V probability, V y) { return std::pair(V{}, mass * probability - y); });
    }
  }
  return weight * total;
}

}  // namespace conjgrad::CONJGRAD_ISA
