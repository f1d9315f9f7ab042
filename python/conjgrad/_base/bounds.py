"""Checks box bounds, and puts them in the form that the core reads."""

from typing import Any

import numpy as np

from conjgrad._base.arguments import Array, real_array

# A bound that is the same for all variables is a number, which costs no memory traffic.
type Box = tuple[Array | float, Array | float]


def as_box(bounds: Any, x: Array) -> Box | None:
    """None if nothing is bounded."""
    if bounds is None:
        return None
    named = hasattr(bounds, "lb")
    pair = (bounds.lb, bounds.ub) if named else bounds
    if not named and (not hasattr(pair, "__len__") or len(pair) != 2 or _looks_like_pairs(pair)):
        raise ValueError(
            "bounds must be (lower, upper) or SciPy's Bounds; "
            "to give a pair for each variable, pass np.transpose(pairs)"
        )
    if not named and x.size == 2:
        _refuse_if_ambiguous(pair)
    lower, upper = _side(pair[0], "lower", -np.inf, x), _side(pair[1], "upper", np.inf, x)
    empty = (lower > upper) | (lower == np.inf) | (upper == -np.inf)
    if empty.any():
        index = tuple(np.argwhere(np.broadcast_to(empty, x.shape))[0].tolist())
        low, high = (np.broadcast_to(side, x.shape)[index] for side in (lower, upper))
        raise ValueError(f"the bounds are crossed at index {index}: from {low} to {high}")
    if (lower == -np.inf).all() and (upper == np.inf).all():
        return None
    if x.dtype == np.float32:
        lower, upper = _rounded_inward(lower, upper)
    return _for_core(lower, x), _for_core(upper, x)


def _looks_like_pairs(bounds: Any) -> bool:
    """With two variables, SciPy's (min, max) for each has the same shape as (lower, upper)."""
    first, second = bounds
    tuples = isinstance(first, tuple) or isinstance(second, tuple)
    if isinstance(bounds, tuple) and not tuples:
        return False
    # Read as (lower, upper), the same interval twice would freeze every variable.
    twice = np.shape(first) == (2,) and np.array_equal(first, second) and first[0] != first[1]
    return bool(twice or (isinstance(bounds, list) and tuples))


def _refuse_if_ambiguous(bounds: Any) -> None:
    if not all(isinstance(part, tuple) and len(part) == 2 for part in bounds):
        return
    (a, b), (c, d) = bounds
    valid = all(
        low is None or high is None or low <= high for low, high in (*bounds, (a, c), (b, d))
    )
    if valid and (b != c or b is None):
        raise ValueError(
            f"bounds={bounds} is ambiguous: write {([a, b], [c, d])} for (lower, upper), "
            f"or {([a, c], [b, d])} if that was a pair for each variable"
        )


def _side(bound: Any, name: str, missing: float, x: Array) -> Array:
    name = f"the {name} bound"
    if (entries := np.asarray(bound)).dtype == object:
        bound = np.where(entries == None, missing, entries)  # noqa: E711
    side = real_array(bound, name, np.float64)
    if np.isnan(side).any():
        raise ValueError(f"{name} contains NaN; use None or infinity for no bound")
    side = side.reshape(()) if side.size == 1 else side
    try:
        np.broadcast_to(side, x.shape)
    except ValueError:
        raise ValueError(f"{name} has shape {side.shape}, but x has shape {x.shape}") from None
    return side


def _rounded_inward(lower: Array, upper: Array) -> tuple[Array, Array]:
    with np.errstate(over="ignore"):
        low, high = lower.astype(np.float32), upper.astype(np.float32)
    above = np.where(low < lower, np.nextafter(low, np.float32(np.inf)), low)
    below = np.where(high > upper, np.nextafter(high, np.float32(-np.inf)), high)
    # Where no float32 lies between the bounds, the nearest has to do.
    return np.where(above <= below, above, low), np.where(above <= below, below, low)


def _for_core(side: Array, x: Array) -> Array | float:
    if side.size and side.min() == side.max():
        return float(side.flat[0])
    return np.array(np.broadcast_to(side, x.shape), x.dtype, order="C")
