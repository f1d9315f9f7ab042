"""The methods, as small frozen values."""

import math
from dataclasses import dataclass
from typing import Any, Literal

from conjgrad._base.arguments import choice, count, flag, number
from conjgrad._base.extension import core

_LINE_SEARCHES = core.LineSearch.__members__
_BETAS = core.Beta.__members__


def checked_rate(rate: object, name: str = "rate") -> float | None:
    return None if rate is None else number(rate, name, positive=True, below=math.inf)


def _store(method: object, **fields: object) -> None:
    for name, value in fields.items():
        object.__setattr__(method, name, value)


@dataclass(frozen=True)
class CG:
    """Nonlinear conjugate gradients.

    Parameters
    ----------
    beta
        "polak-ribiere", "polak-ribiere+", "fletcher-reeves", "hestenes-stiefel" or "hager-zhang"
        for that plain formula. "auto" is no formula, but the L-BFGS direction with a short memory,
        under a diagonal scaling that it learns. On a quadratic that is CG's own direction;
        elsewhere it takes about half of the evaluations.
    line_search
        "exact" minimises each line to working precision, "wolfe" evaluates every iterate, and
        "auto" also skips an evaluation wherever the line is a parabola.
    restart
        Reset to steepest descent every so many steps; None for never; "auto" when conjugacy is
        lost, and with a named beta at least every 6 W steps.
    """

    beta: str = "auto"
    line_search: str = "auto"
    restart: int | Literal["auto"] | None = "auto"

    def __post_init__(self) -> None:
        _store(
            self,
            beta=choice(self.beta, "beta", ("auto", *_BETAS)),
            line_search=choice(self.line_search, "line_search", _LINE_SEARCHES),
        )
        if isinstance(self.restart, str):
            _store(self, restart=choice(self.restart, "restart", ("auto",)))
        elif self.restart is not None:
            _store(self, restart=count(self.restart, "restart", least=1))


@dataclass(frozen=True)
class SteepestDescent:
    """A line search along the negative gradient at every step. `line_search` is as in `CG`."""

    line_search: str = "auto"

    def __post_init__(self) -> None:
        _store(self, line_search=choice(self.line_search, "line_search", _LINE_SEARCHES))


@dataclass(frozen=True)
class LBFGS:
    """Limited-memory BFGS, remembering `memory` steps (at most 256) in two vectors each."""

    memory: int = core.DEFAULTS["memory"]

    def __post_init__(self) -> None:
        _store(self, memory=count(self.memory, "memory", least=1))
        if self.memory > core.MAX_MEMORY:
            raise ValueError(f"memory must be at most {core.MAX_MEMORY}, not {self.memory}")


@dataclass(frozen=True)
class BFGS:
    """A dense inverse Hessian, under the self-scaled Broyden update.

    It takes 4 W² bytes, and up to 20,000 variables.
    """


@dataclass(frozen=True)
class GradientDescent:
    """Steps of -rate * gradient, plus momentum times the previous update.

    Parameters
    ----------
    rate
        None finds a stable rate, and keeps adapting it to the curvature.
    momentum
        From 0 up to, but not including, 1.
    nesterov
        Take each gradient where the momentum leads.
    decay
        Step k, counted from 0, uses rate / (1 + decay * k).
    """

    rate: float | None = None
    momentum: float = 0.0
    nesterov: bool = False
    decay: float = 0.0

    def __post_init__(self) -> None:
        _store(
            self,
            rate=checked_rate(self.rate),
            momentum=number(self.momentum, "momentum", below=1),
            nesterov=flag(self.nesterov, "nesterov"),
            decay=number(self.decay, "decay", below=math.inf),
        )


@dataclass(frozen=True)
class Adam:
    """Steps of -rate times the gradient's running mean, over its running root mean square.

    Parameters
    ----------
    rate
        About the most that a variable moves in one step. None finds one, and keeps adapting it.
    beta1, beta2
        The share of each running mean that a step keeps, from 0 up to, but not including, 1.
    epsilon
        Added to the root mean square, in the gradient's units.
    decay
        Step k, counted from 0, uses rate / (1 + decay * k).
    """

    rate: float | None = None
    beta1: float = core.DEFAULTS["beta1"]
    beta2: float = core.DEFAULTS["beta2"]
    epsilon: float = core.DEFAULTS["epsilon"]
    decay: float = 0.0

    def __post_init__(self) -> None:
        _store(
            self,
            rate=checked_rate(self.rate),
            beta1=number(self.beta1, "beta1", below=1),
            beta2=number(self.beta2, "beta2", below=1),
            epsilon=number(self.epsilon, "epsilon", positive=True, below=math.inf),
            decay=number(self.decay, "decay", below=math.inf),
        )


@dataclass(frozen=True)
class GaussNewton:
    """Damped Gauss-Newton steps, scaled by the Jacobian's columns. For `least_squares` only."""


@dataclass(frozen=True)
class Named:
    """A direction of the core's catalogue that has no options, and so needs no class of its own."""

    name: str


RateMethod = GradientDescent | Adam
Method = CG | SteepestDescent | LBFGS | BFGS | RateMethod | Named

_KINDS = frozendict[str, type[Any]](
    cg=CG, sd=SteepestDescent, lbfgs=LBFGS, bfgs=BFGS, gd=GradientDescent, adam=Adam
)
_DEFAULTS = frozendict[str, Method](
    {name: Named(name) for name in core.DIRECTIONS}
    | {name: kind() for name, kind in _KINDS.items()}
)


def for_core(method: Method) -> dict[str, Any]:
    name = next((name for name, kind in _KINDS.items() if isinstance(method, kind)), None)
    fields: dict[str, Any] = {"name": name, **vars(method)}
    if isinstance(method, CG | SteepestDescent):
        fields["line_search"] = _LINE_SEARCHES[method.line_search]
    if isinstance(method, CG):
        fields["beta"] = _BETAS.get(method.beta)
        fields["restart"] = None if method.restart == "auto" else method.restart or 0
    return fields


def as_method(method: object, *others: str) -> Method:
    """`others` are names that the caller has dealt with, to be offered in an error."""
    if isinstance(method, Method):
        return method
    if is_gauss_newton(method):
        raise ValueError("Gauss-Newton needs residuals: it is a method of least_squares only")
    if not isinstance(method, str):
        raise TypeError(f"method must be a name or a value such as conjgrad.CG(), not {method!r}")
    return _DEFAULTS[choice(method, "method", (*others, *_DEFAULTS))]


def is_gauss_newton(method: object) -> bool:
    named = isinstance(method, str) and method.lower() == "gauss-newton"
    return named or isinstance(method, GaussNewton)
