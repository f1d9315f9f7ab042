"""Compares a gradient with differences of the values, along a few directions."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from conjgrad._base.arguments import Array
from conjgrad._minimize.objective import Jac, Objective

_DIRECTIONS = 4


@dataclass(frozen=True)
class GradientReport:
    """`error` is the worst relative disagreement, and `ok` says that it is within `tolerance`."""

    ok: bool
    error: float
    tolerance: float

    def __bool__(self) -> bool:
        return self.ok


def check_gradient(
    fun: Callable[..., Any], x: ArrayLike, *, args: tuple[Any, ...] = (), jac: Jac
) -> GradientReport:
    """Test a gradient at x, in about 50 evaluations whatever the size of x.

    `fun`, `args` and `jac` are as in `minimize`. Test at an ordinary point: at a minimum, a
    gradient that is off by a factor is still zero.
    """
    objective = Objective(fun, jac, args)
    if not objective.has_gradient:
        raise ValueError("jac must be True or a callable: there is no gradient to check")
    point = objective.start(x, "x")
    value, gradient = objective.value(point), objective.gradient(point)
    if not math.isfinite(value):
        raise ValueError(f"fun returned {value} at x, where it must be finite")
    tolerance = 1e-5 if point.dtype == np.float64 else 1e-2
    if not np.isfinite(gradient).all():
        return GradientReport(False, math.inf, tolerance)

    # Half of the directions move each variable by its own size, and half move all alike.
    common = np.abs(point).max() or 1.0
    sizes = (np.where(point == 0, common, np.abs(point)), np.full(point.shape, max(common, 1.0)))
    random = np.random.default_rng(0)
    errors = []
    for size in sizes * (_DIRECTIONS // 2):
        direction = size * random.uniform(0.5, 1, point.shape) * random.choice((-1, 1), point.shape)
        measured = _discrepancy(objective, point, value, gradient, direction)
        if measured is not None:
            discrepancy, uncertainty = measured
            typical = float(np.hypot.reduce((gradient * direction).ravel(), initial=0))
            scale = max(typical, discrepancy) + uncertainty / tolerance
            errors.append(discrepancy / scale if discrepancy else 0.0)
    if not errors:
        raise ValueError("fun is not finite on both sides of x, so it cannot be differenced there")
    return GradientReport(max(errors) <= tolerance, max(errors), tolerance)


def _discrepancy(
    objective: Objective, x: Array, value: float, gradient: Array, direction: Array
) -> tuple[float, float] | None:
    """|differenced slope - claimed slope| and its uncertainty, at the most certain step."""
    epsilon = float(np.finfo(x.dtype).eps)
    estimates = []
    for step in np.geomspace(1e-2, epsilon**0.7, 6):
        ahead, behind = (np.asarray(x + s * direction, x.dtype) for s in (step, -step))
        up, down = objective.value(ahead), objective.value(behind)
        if math.isfinite(up - down):
            with np.errstate(over="ignore"):
                single = float(np.float32(up)) == up and float(np.float32(down)) == down
            rounding = (2.0**-23 if single else epsilon) * (abs(up) + abs(down))
            rounding += epsilon / step * abs(up + down - 2 * value)  # x is rounded too
            claimed = float(np.vdot(gradient, ahead.astype(np.float64) - behind))
            estimates.append(((up - down - claimed) / (2 * step), rounding / step))
    # Neighbouring steps differ by about the error of the worse one.
    candidates = [
        (float(3 * abs(coarse - fine) + rounding), float(abs(fine)))
        for (coarse, _), (fine, rounding) in pairwise(estimates)
    ]
    return min(candidates)[::-1] if candidates else None
