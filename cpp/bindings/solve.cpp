#include "api/solve.hpp"

#include "api/catalogue.hpp"
#include "bindings/convert.hpp"
#include "matrix/matrix.hpp"

namespace conjgrad {
namespace {

// A Matrix, with the arrays that it reads and the preconditioners that solves have built for it.
struct HeldMatrix {
  // `pattern` is empty for a dense matrix, or else the starts and the indices of its rows.
  HeldMatrix(const py::array& values, py::tuple given, int threads)
      : values(values), pattern(std::move(given)) {
    require(is_plain(values), "expected contiguous values");
    const Matrix::View view = visit_dtype(values.dtype(), [&]<class S>(S) -> Matrix::View {
      const auto* const data = static_cast<const S*>(values.data());
      if (pattern.empty()) {
        require(values.ndim() == 2 && values.shape(0) == values.shape(1),
                "expected a square array");
        return DenseView<S>{size = values.shape(0), data};
      }
      size = py::len(pattern[0]) - 1;
      const CsrPattern rows = csr_pattern(pattern[0], pattern[1], size);
      require(rows.entries() <= values.size(),
              "A's indptr must rise to at most the number of entries");
      return Csr<S>{rows, data};
    });
    const py::gil_scoped_release unlocked;
    core = Matrix::of(view, threads);
  }

  py::array values;
  py::tuple pattern;
  Index size;
  std::unique_ptr<Matrix> core;
  std::map<std::string, std::unique_ptr<Preconditioner>> preconditioners;
};

SolveOptions read_solve_options(const py::dict& dict) {
  SolveOptions options;
  read(dict, "method", options.method);
  read(dict, "rtol", options.rtol);
  read(dict, "atol", options.atol);
  read(dict, "maxiter", options.maxiter);
  read(dict, "maxtime", options.maxtime);
  read(dict, "allow_indefinite", options.allow_indefinite);
  read(dict, "test_error", options.test_error);
  read(dict, "history", options.history);
  return options;
}

// `A` is a Matrix or a callable. `M` is None, a name, a callable, or the diagonal of M⁻¹. Returns
// the name of the preconditioner used, and a tuple for each column.
py::tuple python_solve(const py::object& A, const py::object& M, Index rows, const py::list& b,
                       const py::list& x0, const py::dict& options, const py::dict& placement) {
  HeldMatrix* const held = py::isinstance<HeldMatrix>(A) ? A.cast<HeldMatrix*>() : nullptr;
  const bool interpreted = !held || PyCallable_Check(M.ptr());
  const Site site(b[0], placement, interpreted ? Workers::asleep : Workers::awake);
  const Arrays& arrays = *site.arrays;
  Exchange exchange(arrays);

  std::optional<FunctionOperator> function;
  if (held) {
    require(held->core->survey.finite && held->core->survey.sorted, "the matrix failed its checks");
    const auto first = b[0].cast<py::array>();
    require(first.size() == held->size && first.dtype().equal(held->values.dtype()),
            "b does not suit the matrix");
    held->core->threads = site.context.threads;
  } else {
    function.emplace(exchange.wrap(A, "A's result"));
  }
  std::unique_ptr<Preconditioner> own;
  auto& inverse =
      held && py::isinstance<py::str>(M) ? held->preconditioners[M.cast<std::string>()] : own;
  if (py::isinstance<py::str>(M)) {
    if (!inverse) inverse = make_preconditioner(M.cast<std::string>());
  } else if (PyCallable_Check(M.ptr())) {
    inverse =
        std::make_unique<FunctionPreconditioner>(exchange.wrap(M, "the preconditioner's result"));
  } else {
    inverse = std::make_unique<DiagonalPreconditioner>(M.is_none() ? nullptr : arrays.lend(M));
  }

  Columns columns{rows, {}};
  for (const py::handle column : b) columns.b.push_back(arrays.lend(column));
  for (const py::handle column : x0) columns.x0.push_back(arrays.lend(column));
  const auto outcomes = [&, settings = read_solve_options(options),
                         callback = read_observer(options, arrays)] {
    const Scope scope(arrays, interpreted);
    LinearOperator& system = held ? static_cast<LinearOperator&>(*held->core) : *function;
    return solve(arrays.space(), system, *inverse, columns, settings, site.context, callback);
  }();

  py::list results;
  for (const ColumnOutcome& column : outcomes) {
    const double condition = item(options, "condition") ? column.spectrum.condition() : kNaN;
    results.append(py::make_tuple(static_cast<int>(column.status), arrays.view(column.x),
                                  column.iterations, column.residual_norm, column.tolerance,
                                  condition, to_python(column.history, arrays)));
  }
  return py::make_tuple(inverse->name, results);
}

}  // namespace

void register_solve(py::module_& module) {
  using Self = const HeldMatrix&;
  py::class_<HeldMatrix>(module, "Matrix")
      .def(py::init<const py::array&, py::tuple, int>())
      .def("symmetric",
           [](Self self, double epsilon) { return self.core->survey.symmetric(epsilon); })
      .def("survey", [](Self self) {
        const Survey& survey = self.core->survey;
        const auto [size, row, column] = survey.asymmetry;
        return py::make_tuple(survey.finite, survey.sorted, size, row, column, survey.bad_diagonal);
      });
  module.def("default_rtol", &SolveOptions::default_rtol);
  module.def("solve", &python_solve);
}

}  // namespace conjgrad
