// A multilayer perceptron: its loss and gradient over rows of data, and its outputs.
//
// The weights are one vector. Each layer in turn holds an (inputs + 1) × outputs matrix by rows,
// whose last row is the biases.
#pragma once

#include <functional>

#include "network/table.hpp"
#include "problem/objective.hpp"

namespace conjgrad {

enum class Activation { identity, logistic, tanh, relu };
enum class Loss { squared, softmax, binary, poisson };

struct Architecture {
  std::vector<Index> widths;  // from the inputs to the outputs
  Activation activation;
  Loss loss;

  int layers() const { return static_cast<int>(widths.size()) - 1; }
  // Where the matrix that reads widths[layer] begins.
  Index offset(int layer) const {
    Index before = 0;
    for (int i = 0; i < layer; ++i) before += (widths[i] + 1) * widths[i + 1];
    return before;
  }
  Index size() const { return offset(layers()); }
};

struct Targets {
  Table values;        // a column for each output, or for a softmax just one, of class numbers
  Table weights = {};  // one column, averaging 1; or empty, if rows count alike
  double l2 = 0;       // adds l2 / 2 times the squares of the weights, biases apart
};

// A network on one table of inputs. Its memory does not grow with the rows.
template <class T>
class Network {
 public:
  // With the kernels of the widest instruction set. `interrupt` is called now and then during a
  // long pass, and may throw.
  static std::unique_ptr<Network> on(const Architecture& architecture, const Table& inputs,
                                     int threads, std::function<void()> interrupt);
  virtual ~Network() = default;

  // The mean loss over the selected rows. It has the same bits on any number of threads.
  virtual double loss(const T* weights, const Targets& targets, Selection rows, T* gradient) = 0;
  // Writes each layer's outputs, by rows, to out[layer] unless that is null.
  virtual void outputs(const T* weights, std::span<T* const> out) = 0;
};

// The mean loss, on a host space of the weights' precision. Throws std::invalid_argument unless the
// data and the space suit the architecture.
std::unique_ptr<Objective> network_objective(Space& space, Budget& budget,
                                             const Architecture& architecture, const Table& inputs,
                                             const Targets& targets, int threads);

}  // namespace conjgrad
