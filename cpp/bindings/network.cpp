// Networks on NumPy arrays. The Python layer has checked the indices of sparse ones.
#include "network/network.hpp"

#include "bindings/callbacks.hpp"
#include "bindings/source.hpp"

namespace conjgrad {
namespace {

using Optional = std::optional<py::array_t<double, py::array::c_style>>;

// A Table, with the arrays that it reads.
struct HeldTable {
  HeldTable(const py::array& dense, const Optional& shift, const Optional& scale)
      : arrays(py::make_tuple(dense, shift, scale)) {
    require(dense.ndim() == 2, "expected a matrix");
    table = {dense.data(),
             entry_type(dense),
             dense.shape(0),
             dense.shape(1),
             dense.strides(0) / dense.itemsize(),
             dense.strides(1) / dense.itemsize()};
    rescale(shift, scale);
  }

  HeldTable(const Indices<Index>& starts, const Indices<std::int32_t>& indices,
            const py::array& values, Index columns, const Optional& scale)
      : arrays(py::make_tuple(starts, indices, values, scale)) {
    require(is_plain(values), "expected contiguous values");
    table = {values.data(), entry_type(values), starts.size() - 1, columns};
    table.starts = starts.data();
    table.indices = indices.data();
    rescale(scale, scale);
  }

  static EntryType entry_type(const py::array& array) {
    for (int code = 0; code <= static_cast<int>(EntryType::u8); ++code) {
      bool matches;
      visit_entry_type(EntryType{code},
                       [&]<class S>(S) { matches = array.dtype().equal(py::dtype::of<S>()); });
      if (matches) return EntryType{code};
    }
    throw py::type_error("this dtype cannot be read in place");
  }

  void rescale(const Optional& shift, const Optional& scale) {
    if (!scale) return;
    require(shift && shift->size() == table.columns && scale->size() == table.columns,
            "expected a shift and a scale for each column");
    table.shift = shift->data();
    table.scale = scale->data();
  }

  py::tuple arrays;
  Table table;
};

template <class T>
class NetworkObjective final : public Objective {
 public:
  NetworkObjective(Space& space, Budget& budget, const Architecture& architecture,
                   const Table& inputs, const Targets& targets, int threads)
      : space_(space),
        budget_(budget),
        network_(architecture, inputs, threads, [&budget] { budget.poll(); }),
        targets_(targets),
        x_(space.allocate()) {}

  Evaluation evaluate(const Point& point, const Vector& spare) override {
    if (point.direction) point.write(space_, x_);
    ++budget_.values;
    ++budget_.gradients;
    const T* const weights = entries<T>(point.direction ? x_ : point.x);
    const Selection rows = rows_.count > 0 ? rows_ : Selection{0, targets_.values.rows};
    const double loss = network_.loss(weights, targets_, rows, entries<T>(spare));
    return {loss, std::isfinite(loss) ? spare : nullptr};
  }

  double value(const Point& point, const Vector& spare) override {
    return evaluate(point, spare).value;
  }
  void select(std::span<const Index> rows) override { rows_ = {0, std::ssize(rows), rows.data()}; }

 private:
  Space& space_;
  Budget& budget_;
  Network<T> network_;
  Targets targets_;
  Vector x_;
  Selection rows_;
};

// Calls visit with a value of the weights' type.
template <class Visit>
auto visit_weights(const Architecture& net, const py::dtype& dtype, Index size,
                   const Visit& visit) {
  require(size == net.size() && dtype.kind() == 'f', "the weights do not suit the network");
  return dtype.itemsize() == sizeof(float) ? visit(float{}) : visit(double{});
}

class Training final : public Source {
 public:
  Training(Architecture architecture, HeldTable inputs, HeldTable targets,
           std::optional<HeldTable> weights, double l2)
      : net_(std::move(architecture)),
        inputs_(std::move(inputs)),
        values_(std::move(targets)),
        weights_(std::move(weights)),
        targets_{values_.table, weights_ ? weights_->table : Table{}, l2} {
    const Table &x = inputs_.table, &y = targets_.values, &w = targets_.weights;
    const bool numbered = net_.loss == Loss::softmax && y.columns == 1;
    require(x.rows > 0 && x.columns == net_.widths.front() && y.rows == x.rows && !y.sparse() &&
                (numbered || y.columns == net_.widths.back()) &&
                (!weights_ || (w.rows == x.rows && w.columns == 1 && !w.sparse())),
            "the data do not suit the network");
  }

  std::unique_ptr<Objective> objective(const Arrays& arrays, Budget& budget, int threads) override {
    return visit_weights(net_, HostArrays::of(arrays).dtype(), arrays.space().size(),
                         [&]<class T>(T) -> std::unique_ptr<Objective> {
                           return std::make_unique<NetworkObjective<T>>(
                               arrays.space(), budget, net_, inputs_.table, targets_, threads);
                         });
  }

  std::pair<double, py::object> evaluate(const py::array& weights, int threads) {
    const HostArrays arrays(weights, threads);
    Budget budget({}, check_signals);
    const auto function = objective(arrays, budget, threads);
    const Vector x = arrays.lend(weights), gradient = arrays.space().allocate();
    double loss;
    {
      const py::gil_scoped_release unlocked;
      loss = function->evaluate({x}, gradient).value;
    }
    return {loss, arrays.view(gradient)};
  }

 private:
  Architecture net_;
  HeldTable inputs_, values_;
  std::optional<HeldTable> weights_;
  Targets targets_;
};

// The outputs of each hidden layer, or else the predictions.
std::vector<py::array> outputs(const Architecture& net, const py::array& weights,
                               const HeldTable& inputs, bool hidden, int threads) {
  require(is_plain(weights) && inputs.table.columns == net.widths.front(),
          "the data do not suit the network");
  std::vector<py::array> arrays;
  visit_weights(net, weights.dtype(), weights.size(), [&]<class T>(T) {
    std::vector<T*> places(net.layers());
    for (int layer = 0; layer < net.layers(); ++layer) {
      if (hidden != (layer + 1 < net.layers())) continue;
      py::array_t<T> array({inputs.table.rows, net.widths[layer + 1]});
      places[layer] = array.mutable_data();
      arrays.push_back(std::move(array));
    }
    const T* const data = static_cast<const T*>(weights.data());
    const py::gil_scoped_release unlocked;
    Network<T>(net, inputs.table, threads, check_signals).outputs(data, places);
    pool::park();
  });
  return arrays;
}

}  // namespace

void register_network(py::module_& module) {
  py::class_<Architecture>(module, "Architecture", py::module_local())
      .def(py::init([](std::vector<Index> widths, int activation, int loss) {
        require(widths.size() > 1 && std::ranges::min(widths) > 0, "the widths are out of range");
        return Architecture{std::move(widths), Activation{activation}, Loss{loss}};
      }))
      .def("outputs", &outputs);
  py::class_<HeldTable>(module, "Table", py::module_local())
      .def(py::init<const py::array&, const Optional&, const Optional&>())
      .def(py::init<const Indices<Index>&, const Indices<std::int32_t>&, const py::array&, Index,
                    const Optional&>());
  py::class_<Training, Source>(module, "Training", py::module_local())
      .def(py::init<Architecture, HeldTable, HeldTable, std::optional<HeldTable>, double>())
      .def("evaluate", &Training::evaluate);
}

}  // namespace conjgrad
