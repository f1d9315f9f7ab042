"""`solve`, behind the signature of SciPy's `cg`."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy.sparse import issparse
from scipy.sparse.linalg import aslinearoperator

from conjgrad._base.arguments import UNLIMITED, Array, numeric_array, plain_array, working_dtype
from conjgrad._base.extension import core
from conjgrad._base.results import Status
from conjgrad._linear.matrices import CheckedMatrix, UnsuitableMatrixError


def cg(
    A: Any,
    b: ArrayLike,
    x0: ArrayLike | str | None = None,
    *,
    rtol: float = 1e-5,
    atol: float = 0.0,
    maxiter: int | None = None,
    M: Any = None,
    callback: Callable[[Array], object] | None = None,
) -> tuple[Array, int]:
    """`scipy.sparse.linalg.cg`, except that `info` is 0 only if the recomputed residual passes.

    As there, no preconditioner is used unless `M` is given, and a matrix that is not symmetric or
    not positive definite is tried all the same. After a failure, `info` is the number of steps
    taken, and at least 1.
    """
    has_entries = issparse(A) or (isinstance(A, np.ndarray) and A.ndim == 2)
    operator = A if has_entries else aslinearoperator(A)
    size = operator.shape[0]
    if operator.shape != (size, size):
        raise ValueError(f"expected 2-D and square A, not {operator.shape}")
    rhs = _column(b, "b", size)
    dtype = _common_dtype(np.dtype(operator.dtype), rhs.dtype)
    rhs = plain_array(rhs, dtype)
    if atol is None or isinstance(atol, str) or atol < 0:
        raise ValueError(f"atol must be a number that is at least 0, not {atol!r}")

    inverse = getattr(A, "psolve", None) if M is None else _preconditioner(M, size)
    if isinstance(x0, str):
        if x0 != "Mb":
            raise ValueError(f"x0 must be an array or 'Mb', not {x0!r}")
        x0 = rhs if inverse is None else inverse(rhs.copy())
    start = None if x0 is None else plain_array(_column(x0, "x0", size), dtype)
    if size == 0:
        return rhs.copy(), 0

    exposed = callback is not None or inverse is not None
    system = _system(A, dtype, private=exposed) if has_entries else operator.matvec
    options: dict[str, Any] = {
        "rtol": float(rtol),
        "atol": float(atol),
        "maxiter": 10 * size if maxiter is None else min(int(maxiter), UNLIMITED),
        "allow_indefinite": True,
        "test_error": False,
    }

    def observe(*step: Any) -> bool:
        assert callback is not None
        callback(step[-2])
        return True

    if callback is not None:
        options |= {"sees_vectors": True, "observer": observe}
    starts = [] if start is None else [start]
    _, [(status, x, nit, *_)] = core.solve(system, inverse, size, [rhs], starts, options, {})
    return x, 0 if status == Status.CONVERGED else max(nit, 1)


def _column(value: object, name: str, size: int) -> Array:
    array = numeric_array(value, name)
    if array.shape not in ((size,), (size, 1)):
        raise ValueError(f"{name} must have shape ({size},) or ({size}, 1), not {array.shape}")
    return array.reshape(size)


def _common_dtype(*dtypes: np.dtype[Any]) -> np.dtype[Any]:
    # Unlike NumPy, SciPy counts even the narrowest integer as double precision.
    return np.result_type(*(np.float64 if d.char == "e" else working_dtype(d) for d in dtypes))


def _preconditioner(M: Any, size: int) -> Any:
    operator = aslinearoperator(M)
    if operator.shape != (size, size):
        raise ValueError(f"M must have A's shape, ({size}, {size}), not {operator.shape}")
    return operator.matvec


def _system(A: Any, dtype: np.dtype[Any], *, private: bool) -> Any:
    matrix = A if issparse(A) else numeric_array(A, "A")
    try:
        return CheckedMatrix(matrix, dtype, None, private=private and issparse(A)).core
    except UnsuitableMatrixError:
        return aslinearoperator(matrix).matvec
