// Python residuals, and one Gauss-Newton run as an object that the Python layer runs and reads.
#include <array>

#include "bindings/callbacks.hpp"
#include "bindings/source.hpp"
#include "fit/fit.hpp"

namespace conjgrad {
namespace {

using Doubles = py::array_t<double, py::array::c_style>;

Doubles copy_of(Numbers values) { return Doubles(values.size(), values.data()); }

JacobianView::Product product_with(py::object function) {
  return [function = std::move(function)](Numbers in, std::span<double> out) {
    pool::park();
    const auto result = function(copy_of(in)).cast<Doubles>();
    require(result.size() == std::ssize(out), "the operator's result has the wrong size");
    std::copy_n(result.data(), out.size(), out.begin());
  };
}

class PythonResiduals final : public Residuals, public Source {
 public:
  // `jac(x, count, *args)` is None, or returns a checked private Jacobian in the form of `view`.
  PythonResiduals(const py::array& like, py::object fun, py::object jac, Arguments arguments,
                  int loss_kind, double loss_scale)
      : loss{RobustLoss{loss_kind}, loss_scale},
        shape_(like.shape(), like.shape() + like.ndim()),
        size_(like.size()),
        fun_(std::move(fun)),
        jac_(std::move(jac)),
        arguments_(std::move(arguments)) {
    single_x = like.itemsize() == sizeof(float);
  }

  Numbers evaluate(Numbers x) override {
    lent_ = py::object();
    ++budget->values;
    py::object returned = call_with(fun_, as_array(x), arguments_.present());
    if (!Doubles::check_(returned) || !is_plain(returned)) {
      const py::tuple converted = converter("as_residuals")(returned);
      returned = converted[0];
      single_values |= converted[1].cast<bool>();
    }
    const auto array = py::reinterpret_borrow<Doubles>(lent_ = std::move(returned));
    if (count_ == 0) {
      require(array.size() > 0, "fun returned no residuals");
      count_ = array.size();
      shape.assign(array.shape(), array.shape() + array.ndim());
    } else if (array.size() != count_) {
      throw py::value_error("fun returned " + std::to_string(array.size()) +
                            " residuals, after returning " + std::to_string(count_));
    }
    return {array.data(), static_cast<std::size_t>(count_)};
  }

  bool has_jacobian() const override { return !jac_.is_none(); }

  JacobianView jacobian(Numbers x) override {
    pool::park();
    const py::tuple parts = jac_(as_array(x), count_, *arguments_.present());
    JacobianView view{.owner = std::make_shared<py::tuple>(parts)};
    if (parts.size() == 3) {
      view.times = product_with(parts[1]);
      view.transposed_times = product_with(parts[2]);
      return view;
    }
    view.values = static_cast<const double*>(parts[1].cast<py::array>().data());
    if (parts.size() == 4) {
      view.starts = static_cast<const Index*>(parts[2].cast<py::array>().data());
      view.columns = static_cast<const std::int32_t*>(parts[3].cast<py::array>().data());
    }
    return view;
  }

  void select(std::span<const Index> rows) override {
    arguments_.select(rows);
    count_ = 0;
  }

  std::unique_ptr<Objective> objective(const Arrays& arrays, Budget& run_budget, int) override {
    budget = &run_budget;
    return sum_of_squares(arrays.space(), *this, run_budget, loss);
  }
  bool interpreted() const override { return true; }

  // A fresh array like x0, which user code may edit or keep.
  py::array as_array(Numbers x) const {
    require(std::ssize(x) == size_, "x has the wrong size");
    const auto filled = [&]<class T>(py::array_t<T> array) -> py::array {
      std::ranges::copy(x, array.mutable_data());
      return array;
    };
    return single_x ? filled(py::array_t<float>(shape_)) : filled(py::array_t<double>(shape_));
  }

  LossOptions loss;
  Budget* budget = nullptr;
  std::vector<py::ssize_t> shape;  // of the residuals

 private:
  std::vector<py::ssize_t> shape_;
  Index size_;
  py::object fun_, jac_;
  Arguments arguments_;
  py::object lent_;
  Index count_ = 0;  // of the residuals, once it is known
};

class Fitter {
 public:
  Fitter(const py::array_t<double, py::array::c_style | py::array::forcecast>& x0,
         PythonResiduals& function, std::optional<double> gtol, Limits limits, int threads)
      : residuals(function), budget(limits, check_signals) {
    function.budget = &budget;
    fit = gauss_newton(function, budget, {x0.data(), static_cast<std::size_t>(x0.size())},
                       {function.loss, gtol, threads});
  }

  int run(const py::object& observer, bool history) {
    const RecyclingScope recycling(fit->residuals().size_bytes());
    const Status status =
        observed_run(*fit, budget, observer, history ? &history_ : nullptr, [&] { return row(); });
    pool::park();
    return static_cast<int>(status);
  }

  double gradient_norm() const {
    double largest = 0;
    for (const double entry : fit->gradient()) largest = std::max(largest, std::abs(entry));
    return largest;
  }

  // What `jac` returned, or else the differences.
  py::object jacobian() const {
    const JacobianView& view = fit->jacobian();
    if (residuals.has_jacobian()) return (*static_cast<py::tuple*>(view.owner.get()))[0];
    return py::array_t<double, py::array::f_style>({fit->residuals().size(), fit->x().size()},
                                                   view.values, keeper(view.owner));
  }

  py::array history() const { return as_table(history_); }

  PythonResiduals& residuals;
  Budget budget;
  std::unique_ptr<Fit> fit;

 private:
  std::array<double, 6> row() const {
    return {fit->cost(),       gradient_norm(),       fit->last_step,
            fit->last_damping, double(budget.values), budget.seconds()};
  }

  std::vector<std::array<double, 6>> history_;
};

}  // namespace

void register_least_squares(py::module_& module) {
  py::class_<PythonResiduals, Source>(module, "Residuals", py::module_local(),
                                      py::multiple_inheritance())
      .def(py::init<const py::array&, py::object, py::object, Arguments, int, double>());

  using Self = const Fitter&;
  py::class_<Fitter>(module, "Fitter", py::module_local())
      .def(py::init<const py::array&, PythonResiduals&, std::optional<double>, Limits, int>(),
           py::keep_alive<1, 3>())
      .def("run", &Fitter::run)
      .def("history", &Fitter::history)
      .def("jacobian", &Fitter::jacobian)
      .def("copy_x", [](Self self) { return self.residuals.as_array(self.fit->x()); })
      .def("copy_gradient", [](Self self) { return self.residuals.as_array(self.fit->gradient()); })
      .def("copy_residuals",
           [](Self self) { return Doubles(self.residuals.shape, self.fit->residuals().data()); })
      .def("accuracy", [](Self self) { return copy_of(self.fit->jacobian_accuracy()); })
      .def("row_factors", [](Self self) { return copy_of(self.fit->row_factors()); })
      .def("full_rank", [](Self self) { return self.fit->full_rank(); })
      .def_property_readonly("value", [](Self self) { return self.fit->cost(); })
      .def_property_readonly("gradient_norm", &Fitter::gradient_norm)
      .def_property_readonly("evaluated", [](Self) { return true; })
      .def_property_readonly("nit", [](Self self) { return self.budget.iterations; })
      .def_property_readonly("nfev", [](Self self) { return self.budget.values; })
      .def_property_readonly("njev", [](Self self) { return self.budget.gradients; });
}

}  // namespace conjgrad
