// The forward and backward passes over a block of rows that stays in cache.
#pragma once

#include "network/activations.hpp"
#include "network/loading.hpp"
#include "network/losses.hpp"

namespace conjgrad::CONJGRAD_ISA {

template <class T>
class Block {
  using V = lanes::Of<T>;
  static constexpr int kStripRows = Sheet<T>::kStripRows;

 public:
  Block(const Architecture& net, bool sparse) : net_(net), last_(net.layers()) {
    for (int layer = 0; layer <= last_; ++layer) {
      sheets_.push_back(new_sheet(layer == 0 && sparse ? 0 : net.widths[layer]));
    }
    targets_ = new_sheet(net.widths.back());
    row_weights_ = new_sheet(1);
    if (sparse) one_row_.resize(net.widths[1]);
  }

  void forward(const T* weights, const Table& inputs, Selection rows) {
    rows_ = rows;
    strips_ = (rows.count + kStripRows - 1) / kStripRows;
    if (!inputs.sparse()) load(sheets_[0], inputs, rows);
    for (int layer = 0; layer < last_; ++layer) {
      const T* const matrix = weights + net_.offset(layer);
      const Sheet<T> in = sheets_[layer], out = sheets_[layer + 1];
      visit_activation(layer + 1 < last_ ? net_.activation : Activation::identity, [&](auto f) {
        const auto activate = [f](V sum, V& value) { value = f.value(sum); };
        if (layer == 0 && inputs.sparse()) {
          multiply_sparse(out, inputs, rows, matrix, one_row_.data());
          for_registers(out, [&](Outputs<V> z, Index) {
            for (Index j = 0; j < z.count; ++j) activate(z[j], z[j]);
          });
        } else {
          const auto weight = [=](Index j, Index i) { return matrix[i * out.units + j]; };
          propagate(out, in, in.units + 1, strips_, weight, activate);
        }
      });
    }
  }

  // After `forward`: returns the summed loss, and adds its gradient. Errors replace the values.
  double backward(const T* weights, const Table& inputs, const Targets& targets, double* gradient) {
    const double loss = score_outputs(targets);
    for (int layer = last_ - 1; layer > 0; --layer) {
      const T* const matrix = weights + net_.offset(layer);
      const Sheet<T> values = sheets_[layer], errors = sheets_[layer + 1];
      correlate(gradient + net_.offset(layer), values, errors, strips_);
      visit_activation(net_.activation, [&](auto f) {
        const auto weight = [=](Index i, Index j) { return matrix[i * errors.units + j]; };
        propagate(values, errors, errors.units, strips_, weight,
                  [f](V error, V& value) { value = f.back(error, value); });
      });
    }
    if (inputs.sparse()) {
      correlate_sparse(gradient, inputs, rows_, sheets_[1], one_row_.data());
    } else {
      correlate(gradient, sheets_[0], sheets_[1], strips_);
    }
    return loss;
  }

  // After `forward`. Row r goes to row r of each array.
  void write(std::span<T* const> out) {
    for_registers(sheets_[last_], [&](Outputs<V> z, Index) { predict(net_.loss, z); });
    for (int layer = 0; layer < last_; ++layer) {
      if (out[layer]) unload(out[layer], sheets_[layer + 1], rows_);
    }
  }

 private:
  Sheet<T> new_sheet(Index units) {
    const Index strips = kBlockRows / kStripRows;
    const Sheet<T> sheet{storage_.emplace_back(2 * strips * (units + 1)).data(), units};
    for (Index strip = 0; strip < strips; ++strip) {
      std::fill_n(sheet.strip(strip) + 2 * units, 2, lanes::all<V>(1));
    }
    return sheet;
  }

  static Outputs<V> register_of(Sheet<T> sheet, Index index) {
    return {sheet.strip(index / 2) + index % 2, sheet.units};
  }

  template <class Visit>
  void for_registers(Sheet<T> sheet, const Visit& visit) const {
    for (Index index = 0; index < 2 * strips_; ++index) visit(register_of(sheet, index), index);
  }

  // The rows that only fill up the last strip get no weight.
  double score_outputs(const Targets& targets) {
    const bool numbered = targets.values.columns < targets_.units;
    (numbered ? load_classes<T> : load<T>)(targets_, targets.values, rows_);
    if (targets.weights.values) {
      load(row_weights_, targets.weights, rows_);
    } else {
      for_registers(row_weights_, [](Outputs<V> weight, Index) { weight[0] = lanes::all<V>(1); });
      pad(row_weights_, rows_.count);
    }
    V total{};
    for_registers(sheets_[last_], [&](Outputs<V> z, Index index) {
      total +=
          score(net_.loss, z, register_of(targets_, index), register_of(row_weights_, index)[0]);
    });
    return lanes::sum(total);
  }

  const Architecture& net_;
  const int last_;
  std::vector<Buffer<V>> storage_;
  std::vector<Sheet<T>> sheets_;  // from the inputs to the outputs
  Sheet<T> targets_, row_weights_;
  std::vector<T> one_row_;  // of the first layer, for sparse inputs
  Selection rows_;
  Index strips_ = 0;
};

}  // namespace conjgrad::CONJGRAD_ISA
