// Matrices, and one linear solve, as objects that the Python layer sets up, runs and reads.
#include <array>

#include "bindings/callbacks.hpp"
#include "krylov/cg.hpp"
#include "precond/stored_matrix.hpp"

namespace conjgrad {
namespace {

// A StoredMatrix, with the arrays that it reads.
struct Matrix {
  Matrix(const py::array& dense, int threads) : values(dense), size(dense.shape(0)) {
    require(dense.ndim() == 2 && dense.shape(1) == size && size > 0 && is_plain(dense),
            "expected a contiguous square array");
    stored = visit_dtype(values.dtype(), [&]<class S>(S) {
      const auto* data = static_cast<const S*>(values.data());
      const py::gil_scoped_release unlocked;
      return StoredMatrix::dense(data, size, threads);
    });
  }

  Matrix(const Indices<Index>& starts, const Indices<Column>& columns, const py::array& entries,
         int threads)
      : values(entries), indices(py::make_tuple(starts, columns)), size(starts.size() - 1) {
    require(size > 0 && size <= std::numeric_limits<Column>::max(), "the size is out of range");
    require(is_plain(starts) && is_plain(columns) && is_plain(values) &&
                columns.size() == values.size(),
            "expected contiguous arrays, with an index for each value");
    stored = visit_dtype(values.dtype(), [&]<class S>(S) {
      const Csr<S> csr{size, starts.data(), columns.data(), static_cast<const S*>(values.data())};
      const Index length = values.size();
      const py::gil_scoped_release unlocked;
      return StoredMatrix::sparse(csr, length, threads);
    });
  }

  // The matrix, ready for vectors like this one.
  StoredMatrix& ready_for(const py::array& vector, int threads) const {
    require(stored->survey().finite && stored->survey().sorted, "the matrix failed its checks");
    require(vector.size() == size && vector.dtype().equal(values.dtype()),
            "the vector does not suit the matrix");
    stored->threads = threads;
    return *stored;
  }

  py::array values;
  py::tuple indices;
  Index size;
  std::unique_ptr<StoredMatrix> stored;
};

class Solver {
 public:
  // `A` is a Matrix or a callable. `preconditioner` is a PreconditionerKind, a callable, or an
  // array of factors.
  Solver(py::object A, const py::object& b, const py::object& x0, const py::object& preconditioner,
         bool conjugate, bool allow_indefinite, double rtol, double atol, Limits limits,
         const Placement& placement)
      : interpreted_(!py::isinstance<Matrix>(A) || !py::isinstance<py::int_>(preconditioner)),
        arrays_(Arrays::like(b, placement, interpreted_ ? Workers::asleep : Workers::awake)),
        budget(limits, check_signals, placement.comm),
        kept_(py::make_tuple(A, b, preconditioner)),
        exchange_(arrays) {
    Space& space = arrays.space();
    LinearOptions options{rtol, atol, conjugate, allow_indefinite};
    const bool built_in = py::isinstance<py::int_>(preconditioner);
    if (!built_in && !PyCallable_Check(preconditioner.ptr())) {
      options.preconditioning.diagonal = arrays.lend(preconditioner);
    } else if (!built_in) {
      options.preconditioning.apply =
          [&space, apply = exchange_.wrap(preconditioner, "the preconditioner's result")](
              const Vector& r, const Vector&) {
            const Vector z = apply(r);
            return Applied{z, space.dot(r, z)};
          };
    }
    LinearSystem* system;
    if (py::isinstance<Matrix>(A)) {
      StoredMatrix& matrix = A.cast<Matrix&>().ready_for(b, placement.threads);
      matrix.wanted = PreconditionerKind{built_in ? preconditioner.cast<int>() : 0};
      matrix.interrupt = check_signals;
      system = &matrix;
    } else {
      system = &operator_.emplace(space, exchange_.wrap(A, "A's result"));
    }
    descent.emplace(space, *system, arrays.lend(b), x0.is_none() ? nullptr : arrays.lend(x0),
                    options);
  }

  int run(const py::object& observer, bool history) {
    const Scope scope(arrays, interpreted_);
    const Status status = descent->finish(observed_run(
        *descent, budget, observer, history ? &history_ : nullptr, [&] { return row(); }));
    pool::park();
    return static_cast<int>(status);
  }

  py::object copy_x() {
    const Vector x = arrays.space().allocate();
    descent->write_x(x);
    return arrays.view(x);
  }

  py::array history() const { return as_table(history_); }

 private:
  bool interpreted_;
  std::unique_ptr<Arrays> arrays_;

 public:
  Arrays& arrays = *arrays_;
  Budget budget;
  std::optional<LinearDescent> descent;

 private:
  std::array<double, 4> row() const {
    return {descent->residual_norm(), descent->last_step, descent->last_beta, budget.seconds()};
  }

  py::tuple kept_;
  Exchange exchange_;
  std::optional<OperatorSystem> operator_;
  std::vector<std::array<double, 4>> history_;
};

void register_matrix(py::module_& module) {
  using Self = const Matrix&;
  py::class_<Matrix>(module, "Matrix", py::module_local())
      .def(py::init<const py::array&, int>())
      .def(py::init<const Indices<Index>&, const Indices<Column>&, const py::array&, int>())
      .def_property_readonly("finite", [](Self self) { return self.stored->survey().finite; })
      .def_property_readonly("sorted", [](Self self) { return self.stored->survey().sorted; })
      .def_property_readonly("asymmetry",
                             [](Self self) {
                               const auto [size, row, column] = self.stored->survey().asymmetry;
                               return std::tuple(size, row, column);
                             })
      .def_property_readonly("bad_diagonal", [](Self self) { return self.stored->bad_diagonal(); })
      .def_property_readonly("layout", [](Self self) { return self.stored->layout(); })
      .def_property_readonly(
          "preconditioner",
          [](Self self) { return static_cast<int>(self.stored->preconditioner()); })
      // These two let tests and benchmarks reach each layout.
      .def("convert", [](Self self, std::string_view layout, const py::array& like,
                         int threads) { return self.ready_for(like, threads).convert(layout); })
      .def("multiply", [](Self self, const py::array& x, int threads) {
        const HostArrays arrays(x, threads);
        const auto [y, dot] =
            self.ready_for(x, threads).multiply(arrays.lend(x), arrays.space().allocate());
        return std::pair(arrays.view(y), dot);
      });
}

}  // namespace

void register_solve(py::module_& module) {
  register_matrix(module);
  using Self = const Solver&;
  py::class_<Solver>(module, "Solver", py::module_local())
      .def(py::init<py::object, const py::object&, const py::object&, const py::object&, bool, bool,
                    double, double, Limits, const Placement&>(),
           py::arg("A"), py::arg("b"), py::arg("x0"), py::arg("preconditioner"),
           py::arg("conjugate"), py::arg("allow_indefinite"), py::arg("rtol"), py::arg("atol"),
           py::arg("limits"), py::arg("placement"), py::keep_alive<1, 11>())
      .def("run", &Solver::run)
      .def("history", &Solver::history)
      .def("copy_x", &Solver::copy_x)
      .def("view_x", [](Self self) { return self.arrays.view(self.descent->x()); })
      .def("condition", [](Self self) { return self.descent->condition(); })
      .def_property_readonly("updated_norm",
                             [](Self self) { return self.descent->residual_norm(); })
      .def_property_readonly("confirmed_norm",
                             [](Self self) { return self.descent->confirmed_norm(); })
      .def_property_readonly("tolerance", [](Self self) { return self.descent->tolerance(); })
      .def_property_readonly("nit", [](Self self) { return self.budget.iterations; });
}

}  // namespace conjgrad
