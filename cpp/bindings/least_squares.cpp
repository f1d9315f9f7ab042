#include "api/fit_many.hpp"
#include "bindings/convert.hpp"

namespace conjgrad {
namespace {

Doubles copy_of(Numbers values) { return Doubles(values.size(), values.data()); }
Numbers numbers_of(const Doubles& array) { return {array.data(), std::size_t(array.size())}; }

VectorFunction product_with(py::object function, Index from, Index to) {
  return [=, lent = py::object()](const Vector& v) mutable {
    pool::park();
    const auto result = function(Doubles(from, entries<double>(v))).cast<Doubles>();
    require(result.size() == to, "the operator's result has the wrong size");
    lent = result;
    return borrow(result.data());
  };
}

// From a checked Jacobian, followed by its two products, or its values and any pattern.
JacobianView view_of(const py::tuple& parts) {
  const auto [rows, columns] = parts[0].attr("shape").cast<std::pair<Index, Index>>();
  JacobianView view{.rows = rows, .columns = columns, .owner = std::make_shared<py::tuple>(parts)};
  if (parts.size() == 3) {
    view.products = std::make_shared<FunctionOperator>(product_with(parts[1], columns, rows),
                                                       product_with(parts[2], rows, columns));
    return view;
  }
  const auto* const values = static_cast<const double*>(parts[1].cast<py::array>().data());
  if (parts.size() == 2) view.dense = values;
  if (parts.size() == 4) view.sparse = {csr_pattern(parts[2], parts[3], columns), values};
  return view;
}

class PythonResiduals final : public Residuals {
 public:
  // (fun, jac, args, cut, convert). `jac(x, count, *args)` is None, or returns what `view_of`
  // takes.
  PythonResiduals(const Arrays& arrays, const py::tuple& source)
      : arrays_(arrays),
        fun_(source[0]),
        jac_(source[1]),
        convert_(source[4]),
        arguments_(source[2], source[3]) {}

  Numbers evaluate(Numbers x) override {
    lent_ = py::object();
    py::object returned = call_with(fun_, as_array(x), arguments_.present());
    if (!is_ndarray(returned) || !Doubles::check_(returned) || !is_plain(returned)) {
      const py::tuple converted = convert_(returned);
      returned = converted[0];
      single_values |= converted[1].cast<bool>();
    }
    const auto array = py::reinterpret_borrow<Doubles>(lent_ = std::move(returned));
    if (count_ == 0) {
      require(array.size() > 0, "fun returned no residuals");
      count_ = array.size();
      shape_.assign(array.shape(), array.shape() + array.ndim());
      if (!recycling_) recycling_.emplace(array.nbytes());
    } else if (array.size() != count_) {
      throw py::value_error("fun returned " + std::to_string(array.size()) +
                            " residuals, after returning " + std::to_string(count_));
    }
    return numbers_of(array);
  }

  bool has_jacobian() const override { return !jac_.is_none(); }

  JacobianView jacobian(Numbers x) override {
    pool::park();
    return view_of(jac_(as_array(x), count_, *arguments_.present()));
  }

  void select(std::span<const Index> rows) override {
    arguments_.select(rows);
    count_ = 0;
  }

  void attempt(const std::function<void()>& run) override {
    const py::object quiet = py::module_::import("numpy").attr("errstate")("all"_a = "ignore");
    quiet.attr("__enter__")();
    const std::shared_ptr<void> leave(nullptr, [&](void*) { quiet.attr("__exit__")(); });
    try {
      Residuals::attempt(run);
    } catch (const py::error_already_set& error) {
      if (!error.matches(PyExc_Exception)) throw;
    } catch (const py::value_error&) {  // another number of residuals
    }
  }

  // The residuals in their shape; and what `jac` returned, or else the differences, or their
  // entries.
  py::object residuals_of(const Fit& fit) const { return Doubles(shape_, fit.residuals().data()); }
  py::object jacobian_of(const Fit& fit) const {
    const JacobianView& view = fit.jacobian();
    if (has_jacobian()) return (*static_cast<py::tuple*>(view.owner.get()))[0];
    if (view.sparse)
      return Doubles(view.sparse->entries(), view.sparse->values, keeper(view.owner));
    return py::array_t<double, py::array::f_style>({view.rows, view.columns}, view.dense,
                                                   keeper(view.owner));
  }

 private:
  // A fresh array like x0, which user code may edit or keep.
  py::object as_array(Numbers x) const {
    const Vector copy = arrays_.space().allocate();
    HostEntries(arrays_.space(), copy).write(x);
    return arrays_.view(copy);
  }

  const Arrays& arrays_;
  py::object fun_, jac_, convert_;
  Arguments arguments_;
  std::optional<RecyclingScope> recycling_;
  py::object lent_;
  std::vector<py::ssize_t> shape_;  // of the residuals
  Index count_ = 0;                 // of the same, once it is known
};

LossOptions read_loss(const py::dict& options) {
  LossOptions loss;
  read(options, "loss", loss.kind);
  read(options, "f_scale", loss.scale);
  return loss;
}

// `fun` and `jac`, which may be None, are called as (fits, x, tentative). They return an array of
// doubles, and whether it came in single precision. `rows` are x0 and its bounds, which may be
// empty.
py::tuple python_fit_many(const py::object& fun, const py::object& jac,
                          const std::array<Doubles, 3>& rows, const py::dict& options,
                          const py::dict& placement) {
  const Site site(rows[0], placement);
  ManyProblems problems{rows[0].shape(1), numbers_of(rows[0]), numbers_of(rows[1]),
                        numbers_of(rows[2]), read_loss(options)};
  read(options, "absolute_sigma", problems.absolute_sigma);
  ManyResiduals model;
  read(options, "single", model.single_x);
  Doubles lent;
  const auto wrap = [&](const py::object& function) {
    return [&](std::span<const Index> fits, Numbers x, bool tentative) {
      pool::park();
      const py::tuple returned =
          function(py::array_t<Index>(fits.size(), fits.data()), copy_of(x), tentative);
      model.single_values |= returned[1].cast<bool>();
      return numbers_of(lent = returned[0].cast<Doubles>());
    };
  };
  model.residuals = wrap(fun);
  if (!jac.is_none()) model.jacobian = wrap(jac);
  const RecyclingScope recycling(1 << 17);
  const ManyOutcomes out =
      fit_many(model, problems, read_options(options, *site.arrays), site.context);
  const auto counts = [](const std::vector<Index>& all) {
    return py::array_t<Index>(all.size(), all.data());
  };
  return py::make_tuple(copy_of(out.x), copy_of(out.standard_errors), copy_of(out.cost),
                        counts(out.status), counts(out.iterations), counts(out.evaluations));
}

py::dict python_least_squares(const py::object& x0, const py::tuple& source,
                              const py::dict& options, const py::dict& placement,
                              const py::object& report) {
  const Site site(x0, placement);
  const Arrays& arrays = *site.arrays;
  PythonResiduals residuals(arrays, source);
  const LossOptions loss = read_loss(options);
  read(options, "central", residuals.central);
  if (const py::handle pattern = item(options, "sparsity"))
    residuals.sparsity =
        csr_pattern(pattern[py::int_(0)], pattern[py::int_(1)], arrays.space().size());
  const auto to_report = [&](const Fit& fit, bool first) {
    report(first, residuals.residuals_of(fit), residuals.jacobian_of(fit),
           copy_of(fit.jacobian_accuracy()),
           loss.kind == RobustLoss::linear ? py::object(py::none()) : copy_of(fit.row_factors()));
  };
  return to_python(
      least_squares(arrays.space(), residuals, arrays.lend(x0), loss, read_options(options, arrays),
                    site.context, to_report, read_observer(options, arrays)),
      arrays);
}

}  // namespace

void register_least_squares(py::module_& module) {
  module.def("least_squares", &python_least_squares);
  module.def("fit_many", &python_fit_many);
  module.def("variances", [](const py::tuple& jacobian, const Doubles& accuracy,
                             const Doubles& residuals, std::optional<double> cost) {
    return copy_of(variances(view_of(jacobian), numbers_of(accuracy), numbers_of(residuals), cost,
                             default_threads(), check_signals));
  });
  // These two return their matrix flat, by columns.
  module.def("triangular_factor", [](const py::tuple& jacobian) {
    return copy_of(triangular_factor(view_of(jacobian), default_threads()));
  });
  module.def("covariance", [](const py::tuple& jacobian, const Doubles& accuracy,
                              const Doubles& residuals, std::optional<double> cost) {
    const JacobianView view = view_of(jacobian);
    require(accuracy.size() == view.columns, "expected an accuracy for each column");
    return copy_of(covariance(view, numbers_of(accuracy), numbers_of(residuals), cost,
                              default_threads(), check_signals));
  });
}

}  // namespace conjgrad
