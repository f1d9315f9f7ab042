#include "api/lstsq.hpp"

#include "bindings/convert.hpp"
#include "matrix/rectangular.hpp"

namespace conjgrad {
namespace {

// `A` is the values, starts and indices of checked rows; or its two products, and its columns'
// norms or None. Returns whether the columns were scaled, and a tuple like that of `solve`.
py::tuple python_lstsq(const py::tuple& A, const py::object& b, const py::array& x0,
                       const py::dict& options, const py::dict& placement) {
  const bool interpreted = PyCallable_Check(A[0].ptr());
  const Workers workers = interpreted ? Workers::asleep : Workers::awake;
  const Site rows(b, placement, workers), columns(x0, placement, workers);
  Exchange by_row(*rows.arrays), by_column(*columns.arrays);
  std::unique_ptr<LinearOperator> matrix;
  Vector norms;
  if (interpreted) {
    const auto product = [](py::handle function, Exchange& from, Exchange& to) {
      return [=, &from, &to](const Vector& v) {
        return to.lend(from.call(py::reinterpret_borrow<py::object>(function), {v}), "A's result");
      };
    };
    matrix = std::make_unique<FunctionOperator>(product(A[0], by_column, by_row),
                                                product(A[1], by_row, by_column));
    if (!A[2].is_none()) norms = columns.arrays->lend(A[2]);
  } else {
    with_precision(rows.arrays->space(), [&]<class T>(T) {
      const Csr<T> view{csr_pattern(A[1], A[2], x0.size()), data_of<T>(A[0], py::len(A[2]))};
      const py::gil_scoped_release unlocked;
      auto made = std::make_unique<Rectangular<T>>(view, rows.context.threads);
      norms = made->norms.vector(), matrix = std::move(made);
    });
  }
  const std::optional<Box> box = read_options(options, *columns.arrays).bounds;
  const LinearFit problem{rows.arrays->space(),
                          columns.arrays->space(),
                          *matrix,
                          rows.arrays->lend(b),
                          columns.arrays->lend(x0),
                          options["damp"].cast<double>(),
                          box ? &*box : nullptr,
                          norms};
  const auto outcome = [&, settings = read_solve_options(options),
                        callback = read_observer(options, *columns.arrays)] {
    const Scope scope(*rows.arrays, interpreted);
    return lstsq(problem, settings, rows.context, callback);
  }();
  return py::make_tuple(outcome.scaled, to_python(outcome, outcome.condition, *columns.arrays));
}

}  // namespace

void register_lstsq(py::module_& module) { module.def("lstsq", &python_lstsq); }

}  // namespace conjgrad
