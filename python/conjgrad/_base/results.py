"""What a run returns, and what it shows a callback. All of it is plain arrays and values."""

import enum
from collections.abc import Mapping
from dataclasses import dataclass, field, fields
from typing import Any, Self

import numpy as np

from conjgrad._base.arguments import Array


class Status(enum.IntEnum):
    """Why a run ended. Only CONVERGED is a success."""

    CONVERGED = 0
    MAX_ITERATIONS = 1
    MAX_EVALUATIONS = 2
    MAX_TIME = 3
    STOPPED = 4
    PRECISION_LIMIT = 5
    GRADIENT_MISMATCH = 6
    UNBOUNDED = 7
    NOT_FINITE = 8
    DIVERGED = 9
    INDEFINITE_PRECONDITIONER = 10
    INDEFINITE_MATRIX = 11
    INCONSISTENT = 12
    STAGNATION = 13
    MAX_EPOCHS = 14
    NO_MINIMUM = 15
    DEGENERATE = 16

    def __str__(self) -> str:
        return self.name


class History(dict[str, Array]):
    """Arrays with a row for the start and one for each step, by key or by attribute."""

    def __getattr__(self, name: str) -> Array:
        try:
            return self[name]
        except KeyError:
            raise AttributeError(f"this history has {', '.join(self)}, but no {name}") from None

    def __repr__(self) -> str:
        rows = len(next(iter(self.values()), ()))
        return f"History({rows} rows of {', '.join(self)})"


@dataclass(frozen=True, eq=False)
class State:
    """The point after a step. Where `evaluated` is false, `fun` and `jac` were interpolated."""

    x: Array
    fun: float
    jac: Array
    nit: int
    evaluated: bool


@dataclass(frozen=True, eq=False)
class SolveState:
    """The point after a step of a solve, for one column of b.

    `residual_norm` is that of the residual which the steps update, not of a recomputed one.
    """

    x: Array
    residual_norm: float
    nit: int
    column: int


@dataclass(eq=False, repr=False)
class _Outcome:
    status: Status
    message: str

    @property
    def success(self) -> bool:
        return self.status == Status.CONVERGED

    def __repr__(self) -> str:
        names = ["success", *(each.name for each in fields(self) if each.repr)]
        width = max(map(len, names))
        with np.printoptions(threshold=8, edgeitems=3):
            return "\n".join(
                f"{name:>{width}}: " + str(value).replace("\n", "\n" + " " * (width + 2))
                for name in names
                if (value := getattr(self, name)) is not None
            )


@dataclass(eq=False, repr=False)
class Result(_Outcome):
    """The end of a run. `x`, `fun` and `jac` describe one point that was really evaluated."""

    fun: float
    x: Array
    jac: Array
    nit: int
    nfev: int
    njev: int
    history: History | None
    checkpoint: dict[str, Any] | None = field(default=None, repr=False, kw_only=True)

    @classmethod
    def _of(cls, outcome: Mapping[str, Any], message: str, **others: Any) -> Self:
        """From what the core returns."""
        shared = {name: outcome[name] for name in ("fun", "x", "jac", "nit", "nfev", "njev")}
        return cls(Status(outcome["status"]), message, **{"history": None, **shared, **others})


@dataclass(eq=False, repr=False)
class SolveResult(_Outcome):
    """The end of a solve. `residual_norm` is the recomputed norm of b - Ax.

    With several columns in b, the figures are arrays and `history` is a list. `status` is then that
    of the first column to fail, so `success` means all.
    """

    x: Array
    nit: int | Array
    residual_norm: float | Array
    condition_estimate: float | Array
    preconditioner: str | None
    history: History | list[History] | None


@dataclass(eq=False, repr=False)
class LineResult(Result):
    """A line minimum, at the start plus `step` times the direction.

    With no gradient given, `jac` is None.
    """

    step: float
