"""conjgrad and its peers behind one signature, each set to stop on the gradient alone."""

from collections.abc import Callable
from functools import partial
from typing import Any

import pycgdescent
import scipy.optimize

import conjgrad
from problems import Array

# (objective, x0, gtol) -> x
type Solver = Callable[[Callable[..., Any], Array, float], Array]

_MANY = 100_000


def ours(objective: Callable[..., Any], x0: Array, gtol: float, **options: Any) -> Array:
    return conjgrad.minimize(objective, x0, jac=True, gtol=gtol, **options).x


def scipy_cg(objective: Callable[..., Any], x0: Array, gtol: float) -> Array:
    options = {"gtol": gtol, "maxiter": _MANY}
    return scipy.optimize.minimize(objective, x0, jac=True, method="CG", options=options).x


def lbfgsb(objective: Callable[..., Any], x0: Array, gtol: float, bounds: Any = None) -> Array:
    options = {"gtol": gtol, "ftol": 0, "maxiter": _MANY, "maxfun": _MANY}
    return scipy.optimize.minimize(
        objective, x0, jac=True, method="L-BFGS-B", bounds=bounds, options=options
    ).x


def cg_descent(objective: Callable[..., Any], x0: Array, gtol: float, memory: int) -> Array:
    def both(out: Array, x: Array) -> float:
        value, out[:] = objective(x)
        return value

    return pycgdescent.minimize(
        lambda x: objective(x, False),
        x0,
        jac=both,
        funjac=both,
        tol=gtol,
        options={"memory": memory},
    ).x


PEERS: dict[str, Solver] = {
    "SciPy CG": scipy_cg,
    "L-BFGS-B": lbfgsb,
    "CG_DESCENT plain": partial(cg_descent, memory=0),
    "CG_DESCENT default": partial(cg_descent, memory=11),
}
