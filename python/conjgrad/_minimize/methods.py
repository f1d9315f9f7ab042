"""The methods, as small frozen values."""

import math
from dataclasses import dataclass
from typing import Literal

from conjgrad._base.arguments import choice, count, flag, number
from conjgrad._base.extension import core

# In the order of the core's enumerations.
_LINE_SEARCHES = ("auto", "wolfe", "exact")
_BETAS = ("fletcher-reeves", "polak-ribiere", "polak-ribiere+", "hestenes-stiefel", "hager-zhang")
_NO_BETA = 0

_RESTART_ROUNDS = 6  # of W steps each, between automatic restarts


def _cg_memory(size: int) -> int:
    """Three steps, or more while they fit in 64 KB and so cost less than a call into Python."""
    return max(3, min(size + 8, 24, 4096 // size))


def _rate(rate: object) -> float | None:
    return None if rate is None else number(rate, "rate", positive=True, below=math.inf)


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
        for that plain formula. "auto" keeps each direction conjugate to the last few steps, under a
        scaling of the variables that it learns.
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

    def _apply(self, minimizer: core.Minimizer, size: int) -> None:
        search = _LINE_SEARCHES.index(self.line_search)
        period = self.restart if isinstance(self.restart, int) else 0
        automatic = self.restart == "auto"
        if self.beta == "auto":
            minimizer.use_memory(_cg_memory(size), search, period, automatic)
        else:
            period = _RESTART_ROUNDS * size if automatic else period
            minimizer.use_beta(1 + _BETAS.index(self.beta), search, period, automatic)


@dataclass(frozen=True)
class SteepestDescent:
    """A line search along the negative gradient at every step. `line_search` is as in `CG`."""

    line_search: str = "auto"

    def __post_init__(self) -> None:
        _store(self, line_search=choice(self.line_search, "line_search", _LINE_SEARCHES))

    def _apply(self, minimizer: core.Minimizer, size: int) -> None:
        minimizer.use_beta(_NO_BETA, _LINE_SEARCHES.index(self.line_search), 0, False)


@dataclass(frozen=True)
class LBFGS:
    """Limited-memory BFGS, remembering `memory` steps (at most 256) in two vectors each."""

    memory: int = 10

    def __post_init__(self) -> None:
        _store(self, memory=count(self.memory, "memory", least=1))
        if self.memory > core.MAX_MEMORY:
            raise ValueError(f"memory must be at most {core.MAX_MEMORY}, not {self.memory}")

    def _apply(self, minimizer: core.Minimizer, size: int) -> None:
        minimizer.use_memory(self.memory, _LINE_SEARCHES.index("auto"), 0, False)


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
            rate=_rate(self.rate),
            momentum=number(self.momentum, "momentum", below=1),
            nesterov=flag(self.nesterov, "nesterov"),
            decay=number(self.decay, "decay", below=math.inf),
        )

    def _apply(self, minimizer: core.Minimizer, size: int) -> None:
        minimizer.use_rate(self.rate, self.momentum, self.nesterov, self.decay, None)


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
    beta1: float = 0.9
    beta2: float = 0.999
    epsilon: float = 1e-8
    decay: float = 0.0

    def __post_init__(self) -> None:
        _store(
            self,
            rate=_rate(self.rate),
            beta1=number(self.beta1, "beta1", below=1),
            beta2=number(self.beta2, "beta2", below=1),
            epsilon=number(self.epsilon, "epsilon", positive=True, below=math.inf),
            decay=number(self.decay, "decay", below=math.inf),
        )

    def _apply(self, minimizer: core.Minimizer, size: int) -> None:
        minimizer.use_rate(self.rate, self.beta1, False, self.decay, (self.beta2, self.epsilon))


@dataclass(frozen=True)
class GaussNewton:
    """Damped Gauss-Newton steps, scaled by the Jacobian's columns. For `least_squares` only."""


RateMethod = GradientDescent | Adam
Method = CG | SteepestDescent | LBFGS | RateMethod

_DEFAULTS = frozendict[str, Method](
    cg=CG(), sd=SteepestDescent(), lbfgs=LBFGS(), gd=GradientDescent(), adam=Adam()
)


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
