"""`solve` and `LinearSystem`."""

import threading
import time
from collections.abc import Callable
from typing import Any, Literal

import numpy as np
from numpy.typing import ArrayLike

from conjgrad._arguments import (
    Array,
    choice,
    count,
    finite,
    number,
    numeric_array,
    plain_array,
    thread_count,
    time_limit,
    working_dtype,
)
from conjgrad._isa import core
from conjgrad._matrices import CheckedMatrix, check_square
from conjgrad._messages import explain_solve
from conjgrad._methods import CG, SteepestDescent
from conjgrad._observers import Observers
from conjgrad._results import History, SolveResult, SolveState, Status
from conjgrad._sparse import is_sparse

# In the order of the core's enumeration.
_PRECONDITIONERS = (None, "jacobi", "ic", "auto")


class LinearSystem:
    """A symmetric positive definite matrix, checked once and then solved with many times.

    It keeps its own copy of a dense or sparse `A`, and the layout and factor that solves build.
    The arguments are those of `solve`. Solves on one system take turns.
    """

    def __init__(self, A: Any, *, preconditioner: Any = "auto") -> None:
        self._set_up(A, preconditioner)
        if self._matrix is not None:
            self._check(working_dtype(self._matrix.dtype), thread_count(None), private=True)

    def _set_up(self, A: Any, preconditioner: Any) -> None:
        self._lock = threading.RLock()
        self._matrix: Any = None  # the caller's, until it has been checked
        self._checked: dict[np.dtype[Any], CheckedMatrix] = {}
        if is_sparse(A) or not (callable(A) or hasattr(A, "matvec")):
            A = self._matrix = A if is_sparse(A) else numeric_array(A, "A")
            self._operator = None
        else:
            self._operator = getattr(A, "matvec", A)
        self._dtype = getattr(A, "dtype", None)
        self._size = None
        if hasattr(A, "shape"):
            check_square(tuple(A.shape), "A")
            self._size = A.shape[0]
        self._preconditioner = self._read_preconditioner(preconditioner)

    def _read_preconditioner(self, given: Any) -> int | Callable[[Array], Any]:
        if given is None or isinstance(given, str):
            name = given and choice(given, "preconditioner", ("auto", "jacobi", "ic"))
            if self._operator is not None and name not in (None, "auto"):
                raise ValueError(f"preconditioner={name!r} needs A's entries, but A is an operator")
            return _PRECONDITIONERS.index(name or None)
        if isinstance(given, list) or hasattr(given, "__array__"):
            given = given if hasattr(given, "matvec") else numeric_array(given, "preconditioner")
        if hasattr(given, "shape"):
            check_square(tuple(given.shape), "preconditioner")
            if self._size not in (None, given.shape[0]):
                raise ValueError(
                    f"preconditioner has shape {given.shape}, but A has {self._size} rows"
                )
        if is_sparse(given) or isinstance(given, np.ndarray):
            return lambda r: given @ r
        apply: Callable[[Array], Any] = getattr(given, "matvec", given)
        if not callable(apply):
            raise TypeError(
                'preconditioner must be "auto", "jacobi", "ic", None, or an operator or callable '
                f"that applies its inverse, not {type(given).__name__}"
            )
        return apply

    def _check(self, dtype: np.dtype[Any], threads: int, *, private: bool) -> CheckedMatrix:
        if dtype not in self._checked:
            sparse = self._preconditioner == _PRECONDITIONERS.index("ic")
            if self._matrix is None:
                checked = next(iter(self._checked.values())).promoted(dtype, sparse=sparse)
            else:
                checked = CheckedMatrix(
                    self._matrix, dtype, threads, private=private, sparse=sparse
                )
            self._checked[dtype], self._matrix = checked, None
        return self._checked[dtype]

    def solve(
        self,
        b: ArrayLike,
        x0: ArrayLike | None = None,
        *,
        method: str | CG | SteepestDescent = "cg",
        rtol: float | None = None,
        atol: float = 0.0,
        maxiter: int | None = None,
        maxtime: float | None = None,
        callback: Callable[[SolveState], object] | None = None,
        history: bool | Literal["path"] = False,
        progress: bool = False,
        threads: int | None = None,
    ) -> SolveResult:
        """Solve Ax = b. See `conjgrad.solve`."""
        deadline = time.perf_counter() + time_limit(maxtime)
        observers = Observers(callback, history, progress)
        rhs, start = self._vectors(b, x0)
        several = self._size is not None and rhs.ndim == 2
        single = rhs.dtype.char in "fF"
        settings = (
            _is_conjugate(method),
            False,
            (1e-4 if single else 1e-8) if rtol is None else number(rtol, "rtol"),
            number(atol, "atol"),
        )
        default_steps = max(10 * (self._size or rhs.size), 10_000)
        most_steps = default_steps if maxiter is None else count(maxiter, "maxiter")
        endings: set[int] = set()
        threads = thread_count(threads)

        def solve_column(rhs: Array, start: Array | None, column: int) -> SolveResult:
            seconds = max(deadline - time.perf_counter(), 0)
            # Once the callback has stopped one column, the rest are left at their starts.
            steps = 0 if Status.STOPPED in endings else most_steps
            solver = core.Solver(
                system, rhs, start, self._preconditioner, *settings, steps, seconds, threads
            )
            ending, record = observers.run(
                solver,
                ("residual_norm", "step", "beta", "time"),
                lambda: SolveState(solver.copy_x(), solver.updated_norm, solver.nit, column),
                lambda: f"residual={solver.updated_norm:.2g}",
                None if maxiter is None else most_steps,
            )
            endings.add(ending)
            stored = isinstance(system, core.Matrix)
            used = _PRECONDITIONERS[system.preconditioner] if stored else None
            return SolveResult(
                Status(ending),
                explain_solve(Status(ending), solver, system.bad_diagonal if stored else -1),
                solver.view_x(),
                solver.nit,
                solver.confirmed_norm,
                solver.condition(),
                "user" if callable(self._preconditioner) else used,
                record,
            )

        with self._lock:
            # User code could change the caller's indices while the kernels follow them.
            exposed = callback is not None or callable(self._preconditioner)
            private = exposed and is_sparse(self._matrix)
            system: Any = self._operator
            if system is None:
                system = self._check(rhs.dtype, threads, private=private).core
            if not several:
                return solve_column(rhs, start, 0)
            return _solve_columns(solve_column, rhs, start)

    def _vectors(self, b: ArrayLike, x0: ArrayLike | None) -> tuple[Array, Array | None]:
        rhs = finite(numeric_array(_densified(b), "b"), "b")
        if self._size is not None and (rhs.ndim not in (1, 2) or len(rhs) != self._size):
            n = self._size
            raise ValueError(f"b must have shape ({n},) or ({n}, k), not {rhs.shape}")
        dtype = rhs.dtype if self._dtype is None else np.promote_types(self._dtype, rhs.dtype)
        if x0 is None:
            return plain_array(rhs, working_dtype(dtype)), None
        start = finite(numeric_array(_densified(x0), "x0"), "x0")
        if start.shape != rhs.shape:
            raise ValueError(f"x0 has shape {start.shape}, but b has shape {rhs.shape}")
        # A guess does not set the precision, but a complex one cannot be held in a real x.
        dtype = working_dtype(dtype)
        dtype = np.promote_types(dtype, np.complex64) if start.dtype.kind == "c" else dtype
        return plain_array(rhs, dtype), plain_array(start, dtype)


def _densified(value: Any) -> Any:
    return value.toarray() if is_sparse(value) else value


def _is_conjugate(method: object) -> bool:
    if isinstance(method, str):
        return choice(method, "method", ("cg", "sd")) == "cg"
    # On a quadratic every beta and every line search comes to the same thing.
    if not isinstance(method, CG | SteepestDescent):
        raise ValueError(f"method must be 'cg' or 'sd' for a linear system, not {method!r}")
    if isinstance(method, CG) and isinstance(method.restart, int):
        raise ValueError("method has a restart, which solve does not schedule")
    return isinstance(method, CG)


def _solve_columns(
    solve_column: Callable[[Array, Array | None, int], SolveResult], b: Array, x0: Array | None
) -> SolveResult:
    x, results = np.empty(b.shape, b.dtype, order="F"), []
    for k in range(b.shape[1]):
        results.append(solve_column(b[:, k].copy(), None if x0 is None else x0[:, k].copy(), k))
        x[:, k], results[-1].x = results[-1].x, x[:, k]
    failed = [k for k, result in enumerate(results) if not result.success]
    shown = failed[0] if failed else max(range(len(results)), key=lambda k: results[k].nit)
    return SolveResult(
        results[shown].status,
        f"{len(results) - len(failed)} of {len(results)} columns converged. "
        f"Column {shown}: {results[shown].message}",
        x,
        np.array([result.nit for result in results]),
        np.array([result.residual_norm for result in results]),
        np.array([result.condition_estimate for result in results]),
        results[-1].preconditioner,
        [result.history for result in results if isinstance(result.history, History)] or None,
    )


def solve(
    A: Any,
    b: ArrayLike,
    x0: ArrayLike | None = None,
    *,
    method: str | CG | SteepestDescent = "cg",
    preconditioner: Any = "auto",
    rtol: float | None = None,
    atol: float = 0.0,
    maxiter: int | None = None,
    maxtime: float | None = None,
    callback: Callable[[SolveState], object] | None = None,
    history: bool | Literal["path"] = False,
    progress: bool = False,
    threads: int | None = None,
) -> SolveResult:
    """Solve Ax = b, for a real symmetric or complex Hermitian positive definite A.

    Parameters
    ----------
    A
        A dense array, a SciPy sparse matrix in any format, a LinearOperator, or a callable.
    b
        Of shape (n,) or (n, k). With a plain callable, one vector of any shape.
    x0
        A first guess, in b's shape.
    method
        "cg" or "sd".
    preconditioner
        "jacobi", "ic" (incomplete Cholesky), None, or an operator or callable that applies M⁻¹.
        "auto" starts with Jacobi and goes over to Cholesky if that should take less work.
    rtol, atol
        Success means ``norm(b - A @ x) <= max(rtol * norm(b), atol)``, with the residual
        recomputed. `rtol` defaults to 1e-8, or 1e-4 in single precision.
    maxiter, maxtime
        Limits on the steps for each column, by default 10 n and at least 10,000, and on seconds.
    callback
        Called with a `SolveState` after each step. It may raise StopIteration to end the solve.
    history, progress, threads
        As in `minimize`.
    """
    # Used once, a system has no need of its own copy of A.
    system = LinearSystem.__new__(LinearSystem)
    system._set_up(A, preconditioner)
    return system.solve(
        b,
        x0,
        method=method,
        rtol=rtol,
        atol=atol,
        maxiter=maxiter,
        maxtime=maxtime,
        callback=callback,
        history=history,
        progress=progress,
        threads=threads,
    )
