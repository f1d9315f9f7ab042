"""Checks and conversions of the arguments that entry points share."""

import math
import numbers
from collections.abc import Collection
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

type Array = NDArray[Any]
type Seed = int | np.random.Generator | None

UNLIMITED = 2**62
_WORKING_DTYPES = frozendict(e="f", f="f", F="F", D="D", G="D")


def numeric_array(value: object, name: str) -> Array:
    """`value` as an array of numbers, of any dtype and layout."""
    if type(value) is not np.ndarray and isinstance(value, np.ndarray) and np.ma.is_masked(value):
        raise ValueError(f"{name} has masked entries; fill them first")
    try:
        array = np.asarray(value)
        if array.dtype.kind == "O":
            # Not astype, which would turn None into NaN.
            array = np.array([_number(entry) for entry in array.flat]).reshape(array.shape)
    except (TypeError, ValueError) as error:
        raise TypeError(f"{name} must be an array of numbers: {error}") from None
    if array.dtype.kind not in "fciub":
        raise TypeError(f"{name} must be an array of numbers, not of {array.dtype}")
    return array


def working_dtype(dtype: np.dtype[Any]) -> np.dtype[Any]:
    """Single precision for floats no wider than that, and otherwise double."""
    return np.dtype(_WORKING_DTYPES.get(dtype.char, "d"))


def plain_array(array: Array, dtype: DTypeLike) -> Array:
    """`array` in the form that the kernels read, copied only if it is not in that form already."""
    if array.dtype == dtype and array.flags.c_contiguous and array.flags.aligned:
        return array
    with np.errstate(over="ignore"):
        return array.astype(dtype, order="C")


def real_array(value: object, name: str, dtype: DTypeLike | None = None) -> Array:
    array = numeric_array(value, name)
    if array.dtype.kind == "c":
        raise TypeError(
            f"{name} is complex; view it as real with z.view(z.real.dtype), and back inside fun"
        )
    return plain_array(array, working_dtype(array.dtype) if dtype is None else dtype)


def _number(entry: Any) -> float | complex:
    if isinstance(entry, str | bytes):
        raise TypeError(f"it holds the text {entry!r}")
    entry = entry.item() if isinstance(entry, np.ndarray) else entry
    return entry if isinstance(entry, complex) else float(entry)


def finite(array: Array, name: str, *, may_be_empty: bool = False) -> Array:
    if array.size == 0 and not may_be_empty:
        raise ValueError(f"{name} is empty")
    if not np.isfinite(array).all():
        index = tuple(np.argwhere(~np.isfinite(array))[0].tolist())
        raise ValueError(f"{name} must be finite, but holds {array[index]} at index {index}")
    return array


def number(
    value: object, name: str, *, positive: bool = False, below: float | None = None
) -> float:
    """A real number that is at least 0, or above 0 if `positive`."""
    if isinstance(value, np.ndarray) and value.ndim == 0:
        value = value.item()
    if not isinstance(value, float | numbers.Real) or isinstance(value, bool):
        raise TypeError(f"{name} must be a number, not {value!r}")
    result = float(value)
    if not (result > 0 if positive else result >= 0):
        raise ValueError(f"{name} must be {'above' if positive else 'at least'} 0, not {value}")
    if below is not None and result >= below:
        bound = "finite" if below == math.inf else f"below {below:g}"
        raise ValueError(f"{name} must be {bound}, not {value}")
    return result


def count(value: object, name: str, *, least: int = 0) -> int:
    """A whole number, which may be written 1e6, or inf for no limit."""
    if isinstance(value, numbers.Real) and float(value) < least:
        raise ValueError(f"{name} must be at least {least}, not {value}")
    amount = min(number(value, name), UNLIMITED)
    if amount != int(amount):
        raise ValueError(f"{name} must be a whole number, not {value}")
    return int(amount)


def choice(value: object, name: str, options: Collection[str]) -> str:
    if not isinstance(value, str) or value.lower() not in options:
        raise ValueError(f"{name} must be one of {', '.join(map(repr, options))}, not {value!r}")
    return value.lower()


def check_callable(value: object, name: str, *, optional: bool = False) -> None:
    if not callable(value) and not (optional and value is None):
        kinds = "callable or None" if optional else "callable"
        raise TypeError(f"{name} must be {kinds}, not {type(value).__name__}")


def flag(value: object, name: str) -> bool:
    if not isinstance(value, int | np.bool_) or value not in (True, False):
        raise TypeError(f"{name} must be True or False, not {value!r}")
    return bool(value)


def generator(seed: Seed) -> np.random.Generator:
    try:
        return np.random.default_rng(seed)
    except TypeError, ValueError:
        raise ValueError(
            f"seed must be an integer of at least 0, a NumPy Generator or None, not {seed!r}"
        ) from None
