"""Compares a gradient with differences of the values, along a few directions."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from numpy.typing import ArrayLike

from conjgrad._base.extension import core
from conjgrad._minimize.objective import Jac, Objective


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
    with objective.guard():
        return GradientReport(*core.check_gradient(objective.start(x, "x"), objective.source()))
