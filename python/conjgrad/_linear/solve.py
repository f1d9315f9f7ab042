"""`solve` and `LinearSystem`."""

import threading
import time
from collections.abc import Callable
from typing import Any, Literal

import numpy as np
from numpy.typing import ArrayLike

from conjgrad._base.arguments import UNLIMITED, choice, count, number, thread_count, time_limit
from conjgrad._base.extension import core
from conjgrad._base.messages import explain_solve
from conjgrad._base.results import History, SolveResult, SolveState, Status
from conjgrad._linear.systems import System, as_system
from conjgrad._minimize.methods import CG, SteepestDescent
from conjgrad._spaces.device import DeviceSpace, is_foreign, namespace
from conjgrad._spaces.observers import Observers
from conjgrad._spaces.ranks import Alone, join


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
    comm: Any = None,
) -> SolveResult:
    """Solve Ax = b, for a real symmetric or complex Hermitian positive definite A.

    Parameters
    ----------
    A
        A dense array, a SciPy sparse matrix in any format, a LinearOperator, or a callable.
        With b a PyTorch or CuPy array, it may be a dense or sparse matrix of that library.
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
    comm
        An mpi4py communicator. Each rank then holds a slice of b, and `A` is an operator from its
        slice of a vector to its slice of the product.
    """
    with join(comm) as ranks:
        observers = Observers(callback, history, progress, ranks)
        settings = _Settings(method, rtol, atol, maxiter, maxtime, threads, observers)
        system = as_system(A, preconditioner, sliced=ranks.sliced)
        return _solve(system, b, x0, settings, ranks)


class LinearSystem:
    """A symmetric positive definite matrix, checked once and then solved with many times.

    It keeps its own copy of a dense or sparse `A`, and the layout and factor that solves build.
    The arguments are those of `solve`. Solves on one system take turns.
    """

    def __init__(self, A: Any, *, preconditioner: Any = "auto") -> None:
        self._lock = threading.RLock()
        self._system = as_system(A, preconditioner)
        self._system.keep_a_copy()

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
        observers = Observers(callback, history, progress)
        settings = _Settings(method, rtol, atol, maxiter, maxtime, threads, observers)
        with self._lock:
            return _solve(self._system, b, x0, settings, Alone())


class _Settings:
    def __init__(
        self,
        method: object,
        rtol: object,
        atol: object,
        maxiter: object,
        maxtime: object,
        threads: object,
        observers: Observers,
    ) -> None:
        self.began = time.perf_counter()
        self.conjugate = _is_conjugate(method)
        self.rtol = None if rtol is None else number(rtol, "rtol")
        self.atol = number(atol, "atol")
        self.maxiter = None if maxiter is None else count(maxiter, "maxiter")
        self.maxtime = time_limit(maxtime)
        self.threads = threads
        self.observers = observers

    def decisive(self) -> tuple[object, ...]:
        return self.conjugate, self.rtol, self.atol, self.maxiter, self.maxtime


def _is_conjugate(method: object) -> bool:
    if isinstance(method, str):
        return choice(method, "method", ("cg", "sd")) == "cg"
    # On a quadratic every beta and every line search comes to the same thing.
    if not isinstance(method, CG | SteepestDescent):
        raise ValueError(f"method must be 'cg' or 'sd' for a linear system, not {method!r}")
    if isinstance(method, CG) and isinstance(method.restart, int):
        raise ValueError("method has a restart, which solve does not schedule")
    return isinstance(method, CG)


def _solve(system: System, b: object, x0: object, settings: _Settings, ranks: Alone) -> SolveResult:
    rhs, start = system.vectors(b, x0)
    columns = rhs.shape[1] if system.size is not None and rhs.ndim == 2 else None
    shared = (*settings.decisive(), columns, start is None, callable(system.preconditioner))
    size = ranks.agree(rhs, shared, watched=settings.observers.act_each_step) // (columns or 1)
    steps = max(10 * size, 10_000) if settings.maxiter is None else settings.maxiter
    # User code could change the caller's indices while the kernels follow them.
    exposed = settings.observers.act_each_step or callable(system.preconditioner)
    system.prepare(rhs, thread_count(settings.threads), exposed=exposed)
    if columns is None:
        return _solve_column(system, rhs, start, 0, steps, settings, ranks)

    results = []
    for k in range(columns):
        # Multiplying makes a contiguous copy, in any library.
        b_k, x0_k = (None if v is None else v[:, k] * 1 for v in (rhs, start))
        results.append(_solve_column(system, b_k, x0_k, k, steps, settings, ranks))
        if results[-1].status == Status.STOPPED:
            steps = 0  # the rest are left at their starts
    return _side_by_side(results)


def _solve_column(
    system: System, b: Any, x0: Any, column: int, steps: int, settings: _Settings, ranks: Alone
) -> SolveResult:
    # A team's clock runs from the start of the call, and each solver's own from now.
    spent = 0 if ranks.together else time.perf_counter() - settings.began
    single = namespace(b).finfo(b.dtype).bits == 32
    matrix, preconditioner = system.for_core(b)
    solver = core.Solver(
        matrix,
        b,
        x0,
        preconditioner,
        conjugate=settings.conjugate,
        allow_indefinite=False,
        rtol=(1e-4 if single else 1e-8) if settings.rtol is None else settings.rtol,
        atol=settings.atol,
        limits=core.Limits(steps, UNLIMITED, settings.maxtime - spent),
        placement=ranks.placement(settings.threads, DeviceSpace(b) if is_foreign(b) else None),
    )
    ending, record = settings.observers.run(
        solver,
        ("residual_norm", "step", "beta", "time"),
        lambda: SolveState(solver.copy_x(), solver.updated_norm, solver.nit, column),
        lambda: f"residual={solver.updated_norm:.2g}",
        settings.maxiter,
    )
    bad_diagonal = matrix.bad_diagonal if isinstance(matrix, core.Matrix) else -1
    return SolveResult(
        Status(ending),
        explain_solve(Status(ending), solver, bad_diagonal),
        solver.view_x(),
        solver.nit,
        solver.confirmed_norm,
        solver.condition(),
        "user" if callable(preconditioner) else system.preconditioner_used(matrix),
        record,
    )


def _side_by_side(results: list[SolveResult]) -> SolveResult:
    failed = [k for k, result in enumerate(results) if not result.success]
    shown = failed[0] if failed else max(range(len(results)), key=lambda k: results[k].nit)
    return SolveResult(
        results[shown].status,
        f"{len(results) - len(failed)} of {len(results)} columns converged. "
        f"Column {shown}: {results[shown].message}",
        namespace(results[0].x).stack([result.x for result in results]).T,
        np.array([result.nit for result in results]),
        np.array([result.residual_norm for result in results]),
        np.array([result.condition_estimate for result in results]),
        results[-1].preconditioner,
        [result.history for result in results if isinstance(result.history, History)] or None,
    )
