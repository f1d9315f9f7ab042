"""`solve` and `LinearSystem`."""

import functools
import os
import sys
import threading
import time
import weakref
from collections.abc import Callable
from typing import Any, Literal

import numpy as np
from numpy.typing import ArrayLike
lazy from scipy import sparse

from conjgrad._base.arguments import choice, count, number, working_dtype
from conjgrad._base.checkpoints import FORMAT, check_format
from conjgrad._base.extension import core
from conjgrad._base.messages import explain_solve
from conjgrad._base.results import SolveResult, SolveState, Status
from conjgrad._base.sparse import is_sparse
from conjgrad._linear.distributed_system import DistributedMatrix
from conjgrad._linear.preconditioners import LentPreconditioner
from conjgrad._linear.systems import System, as_system
from conjgrad._minimize.methods import CG, SteepestDescent
from conjgrad._spaces.device import DeviceSpace, is_foreign, namespace, on_device_of
from conjgrad._spaces.observers import SOLVE, Observers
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
        "auto" starts with "jacobi", and goes over to whichever should take least work of "amg"
        (multigrid), "cholesky", "ic" (incomplete Cholesky), "approximate-cholesky" (for graphs)
        and "low-rank" (for dense kernels). It may also be one of those, a `Multigrid`, None, or an
        operator or callable that applies M⁻¹.
    rtol, atol
        Success means ``norm(b - A @ x) <= max(rtol * norm(b), atol)``, with the residual
        recomputed. Unless `atol` is met, the residual over A's diagonal must also be within
        ``rtol * norm(x)``. `rtol` defaults to 1e-8, or 1e-4 in single precision.
    maxiter, maxtime
        Limits on the steps for each column, by default 10 n and at least 10,000, and on seconds.
    callback
        Called with a `SolveState` after each step. It may raise StopIteration to end the solve.
    history, progress, threads
        As in `minimize`.
    comm
        An mpi4py communicator. Each rank then holds a slice of b. `A` is its consecutive rows of a
        sparse matrix, with global column numbers; or an operator from its slice of a vector to its
        slice of the product.
    """
    with join(comm) as ranks, on_device_of(A, b):
        observers = Observers(SOLVE, callback, history, progress)
        began, settings = time.perf_counter(), solve_settings(method, rtol, atol, maxiter, maxtime)
        system = (
            DistributedMatrix(A, preconditioner, ranks)
            if ranks.sliced and is_sparse(A)
            else as_system(A, preconditioner, sliced=ranks.sliced)
        )
        return _solve(system, b, x0, settings, began, threads, observers, ranks)


class LinearSystem:
    """A symmetric positive definite matrix, checked once and then solved with many times.

    It keeps its own copy of a dense or sparse `A`, and the layout and preconditioner that solves
    build.
    The arguments are those of `solve`. Solves on one system take turns. It pickles as its
    matrix and settings.
    """

    def __init__(self, A: Any, *, preconditioner: Any = "auto") -> None:
        self._lock = threading.RLock()
        _SYSTEMS.add(self)
        self._choice = preconditioner
        self._system = as_system(A, preconditioner)
        self._system.keep_a_copy()

    def update(self, A: Any) -> None:
        """Replace the matrix by another of its size, usually with the same pattern.

        The preconditioner is kept until the steps that it wastes have cost as much as a new one.
        """
        system = as_system(A, self._choice)
        if system.size != self._system.size:
            raise ValueError(f"A has {system.size} rows, but the system has {self._system.size}")
        system.keep_a_copy()
        with self._lock:
            system.succeed(self._system)
            self._system = system

    @property
    def preconditioner(self) -> LentPreconditioner:
        """An operator that applies M⁻¹, for `solve`, `minimize`, or SciPy's `lobpcg` or `gmres`."""

        def apply(r: Any) -> Any:
            with self._lock:
                return self._system.precondition(r)

        dtype = self._system.dtype
        return LentPreconditioner(
            apply, self._system.size, working_dtype(dtype) if isinstance(dtype, np.dtype) else dtype
        )

    def __getstate__(self) -> dict[str, Any]:
        A = self._system.matrix()
        stored = {"rows": (A.data, A.indices, A.indptr)} if is_sparse(A) else {"A": A}
        return {"format": FORMAT, "preconditioner": self._choice, **stored}

    def __setstate__(self, stored: dict[str, Any]) -> None:
        check_format(stored)
        if rows := stored.get("rows"):
            stored = stored | {"A": sparse.csr_array(rows, (len(rows[2]) - 1,) * 2)}
        LinearSystem.__init__(self, stored["A"], preconditioner=stored["preconditioner"])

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
        observers = Observers(SOLVE, callback, history, progress)
        began, settings = time.perf_counter(), solve_settings(method, rtol, atol, maxiter, maxtime)
        with self._lock, on_device_of(b):
            return _solve(self._system, b, x0, settings, began, threads, observers, Alone())


_SYSTEMS = weakref.WeakSet[LinearSystem]()


def _unlock_systems() -> None:
    """A forked child has none of the threads that held them."""
    for system in _SYSTEMS:
        system._lock = threading.RLock()


if sys.platform != "win32":
    os.register_at_fork(after_in_child=_unlock_systems)


def solve_settings(
    method: object, rtol: object, atol: object, maxiter: object, maxtime: object
) -> dict[str, Any]:
    return {
        "method": _method_name(method),
        "rtol": None if rtol is None else number(rtol, "rtol"),
        "atol": number(atol, "atol"),
        "maxiter": None if maxiter is None else count(maxiter, "maxiter"),
        "maxtime": None if maxtime is None else number(maxtime, "maxtime"),
    }


def _method_name(method: object) -> str:
    if isinstance(method, str):
        return choice(method, "method", ("cg", "sd"))
    # On a quadratic every beta and every line search comes to the same thing.
    if not isinstance(method, CG | SteepestDescent):
        raise ValueError(f"method must be 'cg' or 'sd' for a linear system, not {method!r}")
    if isinstance(method, CG) and isinstance(method.restart, int):
        raise ValueError("method has a restart, which solve does not schedule")
    return "cg" if isinstance(method, CG) else "sd"


def _solve(
    system: System, b: object, x0: object, settings: dict[str, Any], began: float,
    threads: object, observers: Observers, ranks: Alone,
) -> SolveResult:  # fmt: skip
    rhs, start = system.vectors(b, x0)
    width = rhs.shape[1] if system.size is not None and rhs.ndim == 2 else None
    watched, own = observers.observer is not None, callable(system.preconditioner)
    rows = ranks.agree(rhs, (settings, width, start is None, own), watched=watched) // (width or 1)
    # User code could change the caller's indices while the kernels follow them.
    system.prepare(rhs, ranks.placement(threads, None)["threads"], exposed=watched or own)
    if system.dirichlet is not None:
        given, (rhs, start) = rhs, system.dirichlet.reduce(rhs, start)
        # The tolerance stays relative to the caller's b.
        sizes = np.atleast_1d(*(np.hypot.reduce(np.abs(b), axis=0) for b in (given, rhs)))
        rtol = (
            core.default_rtol(np.finfo(rhs.dtype).eps)
            if settings["rtol"] is None
            else settings["rtol"]
        )
        settings["rtol"] = rtol * np.min(
            sizes[0] / np.where(sizes[1] > 0, sizes[1], np.inf), initial=1, where=sizes[1] > 0
        )
    columns, starts = _columns(rhs, width), _columns(start, width)

    if settings["maxtime"] and not ranks.together:  # whose clock began with the call
        settings["maxtime"] -= time.perf_counter() - began
    settings |= observers.options | {
        "observer": ranks.observer(observers.observer),
        "condition": True,
    }
    placement = ranks.placement(threads, DeviceSpace(columns[0]) if is_foreign(rhs) else None)
    with observers:
        used, outcomes = core.solve(
            *system.for_core(rhs), rows, columns, starts, settings, placement
        )

    explain = functools.partial(explain_solve, row=system.bad_diagonal(rhs))
    return result_of(outcomes, width is not None, system.name_of(used), explain, observers)


def result_of(
    outcomes: list[tuple[Any, ...]], several: bool, name: str | None,
    explain: Callable[[Status, int, float, float], str], observers: Observers,
) -> SolveResult:  # fmt: skip
    statuses, xs, nits, norms, tolerances, conditions, records = zip(*outcomes, strict=True)
    failed = [k for k, status in enumerate(statuses) if status]  # 0 is CONVERGED
    k = failed[0] if failed else nits.index(max(nits))
    status = Status(statuses[k])
    message = explain(status, nits[k], norms[k], tolerances[k])
    if not several:
        history = observers.history(records[0])
        return SolveResult(status, message, xs[0], nits[0], norms[0], conditions[0], name, history)
    return SolveResult(
        status,
        f"{len(xs) - len(failed)} of {len(xs)} columns converged. Column {k}: {message}",
        (namespace(xs[0]).stack(xs) if is_foreign(xs[0]) else np.array(xs)).T,
        np.array(nits),
        np.array(norms),
        np.array(conditions),
        name,
        [history for history in map(observers.history, records) if history is not None] or None,
    )


def _columns(array: Any, width: int | None) -> list[Any]:
    if array is None or width is None:
        return [] if array is None else [array]
    if isinstance(array, np.ndarray):
        return list(np.ascontiguousarray(array.T))
    return [array[:, k] * 1 for k in range(width)]  # multiplying makes them contiguous
