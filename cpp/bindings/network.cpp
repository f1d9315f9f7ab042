#include "bindings/network.hpp"

#include "bindings/callbacks.hpp"

namespace conjgrad {
namespace {

// From (widths, activation, loss).
Architecture architecture_of(const py::tuple& parts) {
  const auto widths = parts[0].cast<std::vector<Index>>();
  require(widths.size() > 1 && std::ranges::min(widths) > 0, "the widths are out of range");
  return {widths, parts[1].cast<Activation>(), parts[2].cast<Loss>()};
}

EntryType entry_type(const py::array& array) {
  for (int code = 0; code <= static_cast<int>(EntryType::u8); ++code) {
    bool matches = false;
    visit_entry_type(EntryType{code},
                     [&]<class S>(S) { matches = array.dtype().equal(py::dtype::of<S>()); });
    if (matches) return EntryType{code};
  }
  throw py::type_error("this dtype cannot be read in place");
}

// From (values, shift, scale), and if it is sparse (starts, indices, columns) after those.
Table table_of(const py::tuple& parts) {
  const auto values = parts[0].cast<py::array>();
  Table table{{}, values.data(), entry_type(values)};
  if (parts.size() > 3) {
    require(is_plain(values), "expected contiguous values");
    static_cast<CsrPattern&>(table) = csr_pattern(parts[3], parts[4], parts[5].cast<Index>());
  } else {
    require(values.ndim() == 2, "expected a matrix");
    table.rows = values.shape(0);
    table.columns = values.shape(1);
    table.row_stride = values.strides(0) / values.itemsize();
    table.column_stride = values.strides(1) / values.itemsize();
  }
  if (parts[2].is_none()) return table;
  table.shift = data_of<double>(parts[1], table.columns);
  table.scale = data_of<double>(parts[2], table.columns);
  return table;
}

py::tuple evaluate(const Training& training, const py::array& weights) {
  const HostArrays arrays(weights, default_threads());
  Budget budget({}, check_signals);
  const auto objective = training.objective(arrays.space(), budget, default_threads());
  const Vector x = arrays.lend(weights), gradient = arrays.space().allocate();
  const double loss = [&] {
    const py::gil_scoped_release unlocked;
    return objective->evaluate({x}, gradient).value;
  }();
  return py::make_tuple(loss, arrays.view(gradient));
}

// The outputs of each hidden layer, or else the predictions.
py::list outputs(const py::tuple& architecture, const py::array& weights, const py::tuple& table,
                 bool hidden) {
  const Architecture net = architecture_of(architecture);
  const Table inputs = table_of(table);
  require(inputs.columns == net.widths.front(), "the data do not suit the network");
  py::list arrays;
  const auto compute = [&]<class T>(T) {
    std::vector<T*> places(net.layers());
    for (int layer = 0; layer < net.layers(); ++layer) {
      if (hidden != (layer + 1 < net.layers())) continue;
      py::array_t<T> array({inputs.rows, net.widths[layer + 1]});
      places[layer] = array.mutable_data();
      arrays.append(array);
    }
    const T* const data = data_of<T>(weights, net.size());
    const int threads = default_threads();
    const py::gil_scoped_release unlocked;
    Network<T>::on(net, inputs, threads, check_signals)->outputs(data, places);
    pool::park();
  };
  weights.itemsize() == sizeof(float) ? compute(float{}) : compute(double{});
  return arrays;
}

}  // namespace

void register_network(py::module_& module) {
  module.def("network_outputs", &outputs);
  py::class_<Training>(module, "Training")
      .def(py::init([](const py::tuple& net, const py::tuple& inputs, const py::tuple& targets,
                       const py::tuple& weights, double l2) {
        return Training{architecture_of(net),
                        table_of(inputs),
                        {table_of(targets), weights.empty() ? Table{} : table_of(weights), l2},
                        py::make_tuple(inputs, targets, weights)};
      }))
      .def("evaluate", &evaluate);
}

}  // namespace conjgrad
