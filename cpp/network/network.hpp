// A multilayer perceptron: its loss and gradient over rows of data, and its outputs.
//
// The weights are one vector. Each layer in turn holds an (inputs + 1) × outputs matrix by rows,
// whose last row is the biases.
#pragma once

#include <functional>
#include <memory>
#include <vector>

#include "base/memory.hpp"
#include "network/table.hpp"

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
  // `interrupt` is called now and then during a long pass, and may throw.
  Network(Architecture architecture, const Table& inputs, int threads,
          std::function<void()> interrupt);
  ~Network();

  // The mean loss over the selected rows. It has the same bits on any number of threads.
  double loss(const T* weights, const Targets& targets, Selection rows, T* gradient);
  // Writes each layer's outputs, by rows, to out[layer] unless that is null.
  void outputs(const T* weights, std::span<T* const> out);

 private:
  class Block;
  struct Workspace;

  Index count_parts(Index rows) const;
  template <class Visit>
  void for_blocks(Selection rows, Index parts, const Visit& visit);
  Workspace& take_workspace();
  double average(T* gradient, const T* weights, Index parts, double rows, double l2);

  Architecture architecture_;
  Table inputs_;
  double work_per_row_;
  int threads_;
  std::function<void()> interrupt_;
  std::vector<std::unique_ptr<Workspace>> workspaces_;  // a block's memory, for each thread at work

  // The rows are summed in parts that depend on the problem alone.
  std::vector<Buffer<double>> sums_;  // each part's gradient, and then its loss
  std::vector<char> begun_;
  std::vector<double> squares_;
};

extern template class Network<float>;
extern template class Network<double>;

}  // namespace conjgrad
