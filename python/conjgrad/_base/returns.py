"""Converts what user code returns, when the core cannot read it as it is."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from conjgrad._base.arguments import Array, numeric_array, plain_array, real_array


def as_value(returned: object) -> float:
    if isinstance(returned, np.floating | int):
        return float(returned)
    if isinstance(returned, tuple) and len(returned) == 2:
        raise TypeError("fun returned a pair; pass jac=True if that is (value, gradient)")
    if returned is None or isinstance(returned, complex | np.complexfloating):
        raise TypeError(f"fun must return a real number, not {returned!r}")
    array = real_array(returned, "fun's value")
    if array.size != 1:
        raise ValueError(f"fun must return one number, not an array of shape {array.shape}")
    return float(array.item())


def as_pair(returned: object) -> tuple[Any, Any]:
    if not isinstance(returned, tuple | list) or len(returned) != 2:
        raise TypeError(
            f"with jac=True, fun must return (value, gradient), not a {type(returned).__name__}"
        )
    return returned[0], returned[1]


def as_vector(returned: object, name: str, shape: Sequence[int], dtype: DTypeLike) -> Array:
    """An array in x's shape. A flat one is reshaped; one with its axes swapped is refused."""
    array = numeric_array(returned, name)
    if array.dtype.kind == "c" and np.dtype(dtype).kind != "c":
        raise TypeError(f"{name} is complex, but x is real")
    check_shape(array.shape, name, tuple(shape))
    return plain_array(array, dtype).reshape(shape)


def check_shape(given: tuple[int, ...], name: str, shape: tuple[int, ...]) -> None:
    squeezed, axes = ([length for length in each if length != 1] for each in (given, shape))
    if squeezed != axes and given != (math.prod(axes),):
        raise ValueError(f"{name} has shape {given}, but x has shape {shape}")
