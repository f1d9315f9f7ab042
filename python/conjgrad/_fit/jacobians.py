"""Checks what a user's `jac` returns, and puts it in one of the forms that the core reads."""

from collections.abc import Callable
from typing import Any

import numpy as np

from conjgrad._base.arguments import Array, numeric_array, plain_array, real_array
from conjgrad._base.sparse import checked_csr, is_sparse

MOST_KEPT = 2**22  # entries of a dense Jacobian that a result keeps where it need not


def checked(jac: Callable[..., Any]) -> Callable[..., tuple[Any, ...]]:
    """`jac`, made to return a private Jacobian and then the parts of it that the core reads."""

    def jacobian(x: Array, rows: int, *args: object) -> tuple[Any, ...]:
        shape = x.shape
        returned = jac(x, *args)
        if not is_sparse(returned) and not hasattr(returned, "matvec"):
            returned = _dense(returned, (rows, x.size), shape)
        _refuse_unless(tuple(returned.shape) == (rows, x.size), returned.shape, (rows, x.size))
        return for_core(returned)

    return jacobian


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
