#include "api/solve.hpp"

#include "api/catalogue.hpp"
#include "bindings/convert.hpp"
#include "precond/multigrid.hpp"
#include "precond/sample.hpp"

namespace conjgrad {
namespace {

// A Matrix, with the arrays that it reads and the preconditioner that solves have built for it.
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

  // `choice` is a name, or the near-null vectors of multigrid. Only the first choice counts.
  AutomaticPreconditioner& preconditioner_for(const py::object& choice) {
    if (preconditioner) return *preconditioner;
    if (py::isinstance<py::str>(choice))
      return *(preconditioner = make_preconditioner(choice.cast<std::string>()));
    const auto modes = choice.cast<Doubles>();
    const auto make = [given = std::vector(modes.data(), modes.data() + modes.size()),
                       count = modes.shape(1)] { return multigrid_with(given, count); };
    return *(preconditioner = make_preconditioner("amg", make));
  }

  // Takes over what was built for an earlier matrix of this size and dtype.
  void succeed(HeldMatrix& earlier, bool same_pattern) {
    require(size == earlier.size && values.dtype().equal(earlier.values.dtype()),
            "the matrices differ");
    if ((preconditioner = std::move(earlier.preconditioner))) preconditioner->update(same_pattern);
    const py::gil_scoped_release unlocked;
    if (earlier.core->layout() != core->layout()) core->convert();
  }

  py::array precondition(const py::object& choice, const py::array& r, int threads) {
    require(r.size() == size && r.dtype().equal(values.dtype()), "r does not suit the matrix");
    const Site site(r, py::dict("threads"_a = threads), Workers::awake);
    const Arrays& arrays = *site.arrays;
    AutomaticPreconditioner& M = preconditioner_for(choice);
    const Vector given = arrays.lend(r);
    return arrays.view([&] {
      const py::gil_scoped_release unlocked;
      return conjgrad::precondition(arrays.space(), *core, M, given, site.context);
    }());
  }

  Doubles multiply(const py::object& x) {
    require(values.dtype().equal(py::dtype::of<double>()), "expected a matrix of doubles");
    if (!std::exchange(multiplied, true)) core->convert();
    Doubles product(size);
    core->apply(borrow(data_of<double>(x, size)), borrow(product.data()));
    return product;
  }

  bool multiplied = false;
  py::array values;
  py::tuple pattern;
  Index size;
  std::unique_ptr<Matrix> core;
  std::unique_ptr<AutomaticPreconditioner> preconditioner;
};

struct HeldLevel {
  HeldLevel(const HeldMatrix& A, const Doubles& near_null, int unknowns, int threads)
      : space(host_space(A.size, threads, Workers::awake)) {
    try {
      level = local_level(*A.core, {near_null.data(), near_null.data() + near_null.size()},
                          near_null.shape(1), unknowns, {threads});
    } catch (const Breakdown&) {
      throw std::invalid_argument("A is not positive definite");
    }
  }

  Doubles smooth(const py::object& r) {
    Doubles z(space->size());
    const Vector out =
        level.smoother->apply(*space, borrow(data_of<double>(r, z.size())), borrow(z.data()))
            .result;
    space->sum(out, {{{1 / level.smoother->scale, &out}}});
    return z;
  }

  // The values, indices and starts of T and of P; the coarse near-null vectors; and P's weight.
  py::tuple transfer() const {
    const auto& [tentative, smoothed, weight] = level.transfer;
    const auto rows = [](const Sparse<float>& P) {
      return py::make_tuple(Doubles(py::array_t<float>(P.entries() * P.width, P.values)),
                            py::array_t<Column>(P.entries(), P.indices),
                            py::array_t<Index>(P.rows + 1, P.starts));
    };
    const Sparse<float>& P = smoothed.P;
    return py::make_tuple(rows(tentative.P), rows(P),
                          Doubles(P.columns * P.width * P.width, smoothed.near_null.data()),
                          weight);
  }

  std::unique_ptr<Space> space;
  LocalLevel level;
};

// `A` is a Matrix or a callable. `M` is None, a callable, a Matrix's choice, or else the diagonal
// of M⁻¹. Returns the name of the preconditioner used, and a tuple for each column.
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
  if (PyCallable_Check(M.ptr())) {
    own = std::make_unique<FunctionPreconditioner>(exchange.wrap(M, "the preconditioner's result"));
  } else if (M.is_none() || !held) {
    own = std::make_unique<DiagonalPreconditioner>(M.is_none() ? nullptr : arrays.lend(M));
  }
  Preconditioner& inverse = own ? *own : held->preconditioner_for(M);

  Columns columns{rows, {}};
  for (const py::handle column : b) columns.b.push_back(arrays.lend(column));
  for (const py::handle column : x0) columns.x0.push_back(arrays.lend(column));
  const auto outcomes = [&, settings = read_solve_options(options),
                         callback = read_observer(options, arrays)] {
    const Scope scope(arrays, interpreted);
    LinearOperator& system = held ? static_cast<LinearOperator&>(*held->core) : *function;
    return solve(arrays.space(), system, inverse, columns, settings, site.context, callback);
  }();

  py::list results;
  for (const ColumnOutcome& column : outcomes) {
    const double condition = item(options, "condition") ? column.spectrum.condition() : kNaN;
    results.append(to_python(column, condition, arrays));
  }
  return py::make_tuple(inverse.name, results);
}

}  // namespace

void register_solve(py::module_& module) {
  using Self = const HeldMatrix&;
  py::class_<HeldMatrix>(module, "Matrix")
      .def(py::init<const py::array&, py::tuple, int>())
      .def("succeed", &HeldMatrix::succeed)
      .def("precondition", &HeldMatrix::precondition)
      .def("multiply", &HeldMatrix::multiply)
      .def("unknowns", [](Self self) { return sample_rows(*self.core).unknowns; })
      .def("symmetric",
           [](Self self, double epsilon) { return self.core->survey.symmetric(epsilon); })
      .def("survey", [](Self self) {
        const Survey& survey = self.core->survey;
        const auto [size, row, column] = survey.asymmetry;
        return py::make_tuple(survey.finite, survey.sorted, size, row, column, survey.bad_diagonal);
      });
  py::class_<HeldLevel>(module, "Level")
      .def(py::init<const HeldMatrix&, const Doubles&, int, int>(), py::keep_alive<1, 2>())
      .def("smooth", &HeldLevel::smooth)
      .def("transfer", &HeldLevel::transfer);

  module.def("default_rtol", &SolveOptions::default_rtol);
  module.def("solve", &python_solve);
}

}  // namespace conjgrad
