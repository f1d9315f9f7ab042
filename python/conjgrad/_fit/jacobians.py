"""Checks what a user's `jac` returns, and puts it in one of the forms that the core reads."""

from collections.abc import Callable
from typing import Any

import numpy as np
lazy from scipy import sparse

from conjgrad._base.arguments import Array, choice, numeric_array, plain_array, real_array
from conjgrad._base.sparse import checked_csr, is_sparse

MOST_KEPT = 2**22  # entries of a dense Jacobian that a result keeps where it need not


def as_function(jac: Any) -> tuple[Callable[..., Any] | None, bool]:
    """None for differences; and whether those must be central throughout."""
    if isinstance(jac, str):
        return None, choice(jac, "jac", ("2-point", "3-point")) == "3-point"
    if jac is None or (callable(jac) and not hasattr(jac, "matvec")):
        return jac, False
    if not (hasattr(jac, "shape") or isinstance(jac, list | tuple)):
        raise TypeError(
            f"jac must be callable or None, or a constant matrix, not {type(jac).__name__}"
        )
    return lambda *_: jac, False


class Pattern:
    """A Jacobian's nonzeros. Those that a sparse matrix stores count, even if they are 0."""

    def __init__(self, given: Any, columns: int) -> None:
        array = given if is_sparse(given) else np.atleast_2d(numeric_array(given, "jac_sparsity"))
        if array.ndim != 2 or array.shape[1] != columns:
            raise ValueError(
                f"jac_sparsity must have shape (residuals, {columns}), not {array.shape}"
            )
        matrix = (
            checked_csr(array, "jac_sparsity").copy()
            if is_sparse(array)
            else sparse.csr_array(array != 0)
        )
        matrix.sum_duplicates()
        self._shape = matrix.shape
        self.rows = plain_array(matrix.indptr, np.int64), plain_array(matrix.indices, np.int32)

    def filled(self, values: Array) -> Any:
        return sparse.csr_array((values, *self.rows[::-1]), self._shape)


class Converter:
    """Checks what a fit's functions return. Masked residuals are left out, with their rows of J."""

    def __init__(self, jac: Callable[..., Any] | None) -> None:
        self._jac: Any = jac
        self._kept: Array | None = None

    def residuals(self, returned: Any) -> tuple[Array, bool]:
        """In float64, and whether they came in less."""
        if returned is None:
            raise TypeError("fun must return residuals, not None")
        if isinstance(returned, tuple) and len({np.shape(part) for part in returned}) > 1:
            raise TypeError("fun must return one array of residuals; a Jacobian comes from jac")
        self._kept = np.flatnonzero(~returned.mask) if np.ma.is_masked(returned) else None
        array = numeric_array(
            returned if self._kept is None else returned.compressed(), "fun's result"
        )
        if array.dtype.kind == "c":
            raise TypeError("the residuals are complex; return their real and imaginary parts")
        return plain_array(array, np.float64), array.dtype.char in "ef"

    def jacobian(self, x: Array, rows: int, *args: object) -> tuple[Any, ...]:
        """A private Jacobian, and then the parts of it that the core reads."""
        shape = x.shape
        returned = self._jac(x, *args)
        if self._kept is not None and not hasattr(returned, "matvec"):
            whole = (
                checked_csr(returned, "the Jacobian")
                if is_sparse(returned)
                else np.ma.asarray(returned).reshape(-1, x.size)
            )
            returned = whole[self._kept] if whole.shape[0] > self._kept[-1] else returned
        if not is_sparse(returned) and not hasattr(returned, "matvec"):
            returned = _dense(returned, (rows, x.size), shape)
        _refuse_unless(tuple(returned.shape) == (rows, x.size), returned.shape, (rows, x.size))
        return for_core(returned)


def for_core(jacobian: Any) -> tuple[Any, ...]:
    if is_sparse(jacobian):
        return _sparse(jacobian)
    if hasattr(jacobian, "matvec"):
        return _operator(jacobian)
    return jacobian, np.asfortranarray(jacobian, np.float64)


def _refuse_unless(suits: bool, given: tuple[int, ...], shape: tuple[int, int]) -> None:
    if not suits:
        raise ValueError(
            f"the Jacobian must have shape (residuals, parameters) = {shape}, not {given}"
        )


def _dense(returned: object, shape: tuple[int, int], x_shape: tuple[int, ...]) -> Array:
    """Its rows may be in the residuals' shape, and its columns in x's."""
    array = numeric_array(returned, "the Jacobian")
    if array.dtype.kind == "c":
        raise TypeError("the Jacobian is complex")
    if array.shape != shape:
        last = array.shape[-1:] == shape[1:] or array.shape[array.ndim - len(x_shape) :] == x_shape
        suits = array.size == shape[0] * shape[1] and (last or (array.ndim < 2 and 1 in shape))
        _refuse_unless(suits, array.shape, shape)
    return np.array(array.reshape(shape), np.float64, order="F")


def _sparse(returned: Any) -> tuple[Any, ...]:
    if returned.dtype.kind == "c":
        raise TypeError("the Jacobian is complex")
    matrix = checked_csr(returned, "the Jacobian").astype(np.float64)
    matrix.sum_duplicates()
    starts, columns = plain_array(matrix.indptr, np.int64), plain_array(matrix.indices, np.int32)
    return matrix, matrix.data, starts, columns


def _operator(operator: Any) -> tuple[Any, ...]:
    return (
        operator,
        lambda v: real_array(operator.matvec(v), "the Jacobian's product", np.float64),
        lambda u: real_array(operator.rmatvec(u), "the Jacobian's product", np.float64),
    )
