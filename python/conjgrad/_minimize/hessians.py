"""`hessian`, and the Hessians and patterns that `minimize` is given."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
lazy from scipy import sparse

from conjgrad._base.arguments import Array, check_callable, finite, numeric_array, plain_array
from conjgrad._base.extension import core
from conjgrad._base.sparse import checked_csr, is_sparse
from conjgrad._base.trees import Tree
from conjgrad._minimize.objective import Jac, Objective, on_vectors


def hessian(
    fun: Callable[..., Any],
    x: ArrayLike | Mapping[Any, Any],
    *,
    args: tuple[Any, ...] = (),
    jac: Jac = None,
) -> Array:
    """The Hessian at x, by differences. For a -log likelihood, its inverse is the covariance.

    `fun`, `args` and `jac` are as in `minimize`. Each variable finds a step of its own. That takes
    about 4 W calls with a gradient, and 2 W² without. The rows are in the order of ``x.ravel()``,
    or of a dict's own entries.
    """
    if isinstance(x, Mapping):
        tree = Tree(x)
        (fun, jac), x = on_vectors(tree, fun, jac), tree.start
    objective = Objective(fun, jac, args)
    point = objective.start(x, "x")
    with objective.guard():
        return core.hessian(point, objective.source()).reshape(point.size, point.size)


def pattern_for_core(given: Any, size: int) -> tuple[Array, Array]:
    """The entries that a sparse matrix stores count, even if they are 0. One triangle will do."""
    array = given if is_sparse(given) else numeric_array(given, "hess_sparsity")
    _check_shape(array.shape, size, "hess_sparsity")
    stored = (
        checked_csr(array, "hess_sparsity") if is_sparse(array) else sparse.csr_array(array != 0)
    )
    ones = sparse.csr_array(
        (np.ones(stored.indices.size, bool), stored.indices, stored.indptr), stored.shape
    )
    return _rows(ones + ones.T + sparse.eye_array(size, dtype=bool))[1:]


def function_for_core(
    hess: Callable[..., Any], args: tuple[Any, ...], *, operator_only: bool
) -> Callable[[Any], Any]:
    check_callable(hess, "hess")

    def at(x: Any) -> Any:
        shape, H = x.shape, hess(x, *args)
        if hasattr(H, "matvec") and not is_sparse(H):
            return lambda v: H.matvec(v.reshape(-1)).reshape(shape)
        if callable(H):
            return H
        if operator_only:
            raise TypeError("with comm, or PyTorch or CuPy arrays, hess must return an operator")
        return _matrix(H, x.size, shape)

    return at


def _matrix(H: Any, size: int, shape: tuple[int, ...]) -> Any:
    H = checked_csr(H, "the Hessian") if is_sparse(H) else numeric_array(H, "the Hessian")
    if H.dtype.kind == "c":
        raise TypeError("the Hessian is complex")
    if not is_sparse(H) and (H.shape == 2 * shape or H.size == size == 1):
        H = H.reshape(size, size)
    _check_shape(H.shape, size, "the Hessian")
    H = H.astype(np.float64, copy=False)
    twice = H + H.T
    if not is_sparse(H):
        return plain_array(finite(twice, "the Hessian") / 2, np.float64)
    finite(twice.data, "the Hessian's data", may_be_empty=True)
    if not twice.diagonal().all():  # it must be stored
        twice = twice + np.finfo(float).smallest_subnormal * sparse.eye_array(size)
    twice.data /= 2
    return _rows(twice)


def _check_shape(shape: tuple[int, ...], size: int, name: str) -> None:
    if shape != (size, size):
        raise ValueError(f"{name} must have shape ({size}, {size}), not {shape}")


def _rows(matrix: Any) -> tuple[Array, Array, Array]:
    matrix.sum_duplicates()
    return matrix.data, plain_array(matrix.indptr, np.int64), plain_array(matrix.indices, np.int32)
