"""`lstsq`."""

import math
import time
from collections.abc import Callable
from typing import Any, Literal

import numpy as np
from numpy.typing import ArrayLike

from conjgrad._base.arguments import (
    Array,
    finite,
    number,
    numeric_array,
    plain_array,
    working_dtype,
)
from conjgrad._base.bounds import as_box
from conjgrad._base.extension import core
from conjgrad._base.messages import explain_lstsq
from conjgrad._base.results import SolveResult, SolveState, Status
from conjgrad._base.sparse import checked_csr, is_sparse
from conjgrad._base.threads import thread_count
from conjgrad._linear.solve import result_of, solve_settings
from conjgrad._spaces.observers import SOLVE, Observers


def lstsq(
    A: Any,
    b: ArrayLike,
    x0: ArrayLike | None = None,
    *,
    damp: float = 0.0,
    bounds: Any = None,
    rtol: float | None = None,
    atol: float = 0.0,
    maxiter: int | None = None,
    maxtime: float | None = None,
    callback: Callable[[SolveState], object] | None = None,
    history: bool | Literal["path"] = False,
    progress: bool = False,
    threads: int | None = None,
) -> SolveResult:
    """Minimise ‖Ax - b‖² + damp² ‖x‖² by LSMR, which does not square A's condition number.

    Parameters
    ----------
    A
        A dense array, SciPy sparse matrix or LinearOperator, of any shape (m, n).
    b
        Of shape (m,) or (m, k).
    x0
        A first guess. With no damping and no unique answer, the one nearest to it is returned; by
        default, that of least norm.
    bounds
        As in `minimize`, for each column of x.
    rtol, atol
        Success means that the residual is within ``max(rtol * norm(b), atol)``, or is orthogonal to
        A's columns to within `rtol`. Both are recomputed.

    The rest are as in `solve`.
    """
    observers = Observers(SOLVE, callback, history, progress)
    began, settings = time.perf_counter(), solve_settings("cg", rtol, atol, maxiter, maxtime)
    del settings["method"]
    if is_sparse(A):
        A = checked_csr(A, "A")
    elif not hasattr(A, "matvec"):
        A = numeric_array(A, "A")
    if len(A.shape) != 2 or 0 in A.shape:
        raise ValueError(f"A must be a matrix with rows and columns, not of shape {A.shape}")
    (rows, size), rhs = A.shape, finite(numeric_array(b, "b"), "b")
    if rhs.ndim not in (1, 2) or len(rhs) != rows:
        raise ValueError(f"b must have shape ({rows},) or ({rows}, k), not {rhs.shape}")
    shape = (size, *rhs.shape[1:])
    start = np.zeros(shape, bool) if x0 is None else finite(numeric_array(x0, "x0"), "x0")
    if start.shape != shape:
        raise ValueError(f"x0 must have shape {shape}, not {start.shape}")
    dtype = working_dtype(
        np.result_type(
            getattr(A, "dtype", rhs.dtype), rhs.dtype, 1j if start.dtype.kind == "c" else 1
        )
    )
    if dtype.kind == "c" and bounds is not None:
        raise ValueError("bounds need a real problem")

    settings |= observers.options | {
        "observer": observers.observer,
        "damp": number(damp, "damp", below=math.inf),
        "bounds": as_box(bounds, np.empty(size, dtype)),
    }
    matrix, placement, outcomes = _for_core(A, dtype), {"threads": thread_count(threads)}, []
    with observers:
        for column, guess in zip(np.atleast_2d(rhs.T), np.atleast_2d(start.T), strict=True):
            left = {
                "maxtime": settings["maxtime"]
                and settings["maxtime"] - (time.perf_counter() - began)
            }
            scaled, outcome = core.lstsq(
                matrix,
                plain_array(column, dtype),
                plain_array(guess, dtype),
                settings | left,
                placement,
            )
            outcomes.append(outcome)
            if outcome[0] == Status.STOPPED:
                settings["maxiter"] = 0
    return result_of(
        outcomes, rhs.ndim == 2, "jacobi" if scaled else None, explain_lstsq, observers
    )


def _for_core(A: Any, dtype: np.dtype[Any]) -> tuple[Any, Any, Any]:
    if hasattr(A, "matvec") and not is_sparse(A):
        return A.matvec, A.rmatvec, None
    if is_sparse(A):
        finite(A.data, "A's data", may_be_empty=True)
        if dtype.kind != "c":
            stored = slice(A.indptr[-1])
            return (
                plain_array(A.data[stored], dtype),
                plain_array(A.indptr, np.int64),
                plain_array(A.indices[stored], np.int32),
            )
    matrix = (A if is_sparse(A) else finite(A, "A")).astype(dtype, copy=False)
    largest = abs(matrix).max() or 1
    norms: Array = largest * np.sqrt((abs(matrix / largest) ** 2).sum(axis=0))
    # Both parts of a complex entry have their column's norm.
    both = norms * (1 + 1j) if dtype.kind == "c" else norms
    return matrix.dot, lambda u: (u.conj() @ matrix).conj(), plain_array(both, dtype)
