"""`least_squares`."""

import math
from collections.abc import Callable
from typing import Any, Literal

from numpy.typing import ArrayLike

from conjgrad._base import arguments
from conjgrad._base.arguments import Seed, choice, finite, flag, number, real_array
from conjgrad._base.data import Data
from conjgrad._base.extension import core
from conjgrad._base.messages import explain
from conjgrad._base.results import State
from conjgrad._fit import jacobians
from conjgrad._fit.batches import Batches
from conjgrad._fit.result import FitResult
from conjgrad._minimize import options
from conjgrad._minimize.methods import GaussNewton, Method, as_method, for_core, is_gauss_newton
from conjgrad._spaces.observers import DESCENT, GAUSS_NEWTON, Observers


def least_squares(
    fun: Callable[..., ArrayLike],
    x0: ArrayLike,
    *,
    data: tuple[Any, ...] = (),
    args: tuple[Any, ...] = (),
    jac: Callable[..., Any] | None = None,
    method: str | GaussNewton | Method = "gauss-newton",
    loss: str = "linear",
    f_scale: float = 1.0,
    absolute_sigma: bool = False,
    batch_size: int | None = None,
    epochs: int | None = None,
    shuffle: bool = True,
    seed: Seed = None,
    gtol: float | None = None,
    maxiter: int | None = None,
    maxfev: int | None = None,
    maxtime: float | None = None,
    callback: Callable[[State], object] | None = None,
    history: bool | Literal["path"] = False,
    progress: bool = False,
    threads: int | None = None,
) -> FitResult:
    """Find parameters that locally minimise the cost, half of the sum of the squared residuals.

    Parameters
    ----------
    fun
        ``fun(x, *rows, *args)`` returns residuals of any shape. `rows` are the arrays of `data`,
        cut to the batch.
    jac
        Takes the same arguments, and returns an array, sparse matrix or LinearOperator with a row
        for each residual and a column for each parameter. None means finite differences.
    method
        "gauss-newton", or any method of `minimize`.
    loss, f_scale
        "linear", or "huber", "soft_l1" or "cauchy", which discount residuals over `f_scale`.
    absolute_sigma
        Whether the residuals are already divided by their true standard deviations. If not, the
        covariance is scaled by their observed variance.
    batch_size
        The rows that each step uses. It needs "gd" or "adam", whose rate then multiplies the
        gradient averaged over those rows.

    The rest are as in `minimize`. A callback and the history see the cost as `fun`, and its
    gradient as `jac`; with batches, they see a batch's mean of each.
    """
    arguments.check_callable(fun, "fun")
    arguments.check_callable(jac, "jac", optional=True)
    x = finite(real_array(x0, "x0"), "x0")
    rows = Data(data, args)
    chosen = None if is_gauss_newton(method) else as_method(method, "gauss-newton")
    absolute = flag(absolute_sigma, "absolute_sigma")
    observers = Observers(DESCENT if chosen else GAUSS_NEWTON, callback, history, progress)
    settings = {
        **options.limits(gtol, maxiter, maxfev, maxtime, epochs),
        **options.batches(rows.rows, batch_size, shuffle, seed),
        **observers.options,
        "observer": observers.observer,
        "method": for_core(chosen) if chosen else None,
        "loss": core.RobustLoss[choice(loss, "loss", core.RobustLoss.__members__)],
        "f_scale": number(f_scale, "f_scale", positive=True, below=math.inf),
    }
    convert = jacobians.Converter(jac)
    source = fun, None if jac is None else convert.jacobian, rows.whole, rows.cut, convert.residuals
    gathered = Batches()
    with observers:
        outcome = core.least_squares(
            x, source, settings, {"threads": arguments.thread_count(threads)}, gathered.add
        )
    jacobian, root = gathered.jacobian_or_root()
    return FitResult._of(
        outcome,
        explain(outcome, settings["gtol"], fit=True),
        fun=gathered.residuals(rows.rows),
        jac=jacobian,
        history=observers.history(outcome["history"]),
        cost=outcome["fun"],
        grad=outcome["jac"],
        absolute_sigma=absolute,
        _jac_accuracy=gathered.accuracy(),
        _jac_root=root,
    )
