"""`least_squares`."""

import math
from collections.abc import Callable, Mapping
from typing import Any, Literal

import numpy as np
from numpy.typing import ArrayLike

from conjgrad._base import arguments
from conjgrad._base.arguments import Seed, choice, finite, flag, number, real_array
from conjgrad._base.bounds import as_box
from conjgrad._base.data import Data
from conjgrad._base.extension import core
from conjgrad._base.messages import explain
from conjgrad._base.results import State
from conjgrad._base.threads import thread_count
from conjgrad._base.trees import Tree
from conjgrad._fit import jacobians
from conjgrad._fit.batches import Batches
from conjgrad._fit.result import FitResult
from conjgrad._minimize import options
from conjgrad._minimize.methods import GaussNewton, Method, as_method, for_core, is_gauss_newton
from conjgrad._spaces.observers import DESCENT, GAUSS_NEWTON, Observers


def least_squares(
    fun: Callable[..., ArrayLike],
    x0: ArrayLike | Mapping[Any, Any],
    *,
    data: tuple[Any, ...] = (),
    args: tuple[Any, ...] = (),
    jac: Any = None,
    jac_sparsity: Any = None,
    bounds: Any = None,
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
        for each residual and a column for each parameter. It may also be a constant one. None,
        "2-point" and "3-point" mean finite differences.
    jac_sparsity
        The Jacobian's pattern, which lets differences move many parameters in one call.
    bounds
        As in `minimize`. Equal bounds fix a parameter, which then takes no degree of freedom.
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
    tree = Tree(x0) if isinstance(x0, Mapping) else None
    jac, central = jacobians.as_function(jac)
    if tree:
        fun, jac = tree.taking(fun), tree.taking(jac, tree.columns)
        x0, bounds, callback = tree.start, tree.bounds(bounds), tree.observing(callback)
    x = finite(real_array(x0, "x0"), "x0")
    box = as_box(bounds, x)
    pattern = None if jac or jac_sparsity is None else jacobians.Pattern(jac_sparsity, x.size)
    if pattern and batch_size is not None:
        raise ValueError("jac_sparsity is not offered with batch_size")
    rows = Data(data, args)
    chosen = (
        None if method == "auto" or is_gauss_newton(method) else as_method(method, "gauss-newton")
    )
    absolute = flag(absolute_sigma, "absolute_sigma")
    observers = Observers(DESCENT if chosen else GAUSS_NEWTON, callback, history, progress)
    settings = {
        **options.limits(gtol, maxiter, maxfev, maxtime, epochs),
        **options.batches(rows.rows, batch_size, shuffle, seed),
        **observers.options,
        "observer": observers.observer,
        "method": for_core(chosen) if chosen else None,
        **loss_options(loss, f_scale),
        "bounds": box,
        "central": central,
        "sparsity": pattern and pattern.rows,
    }
    convert = jacobians.Converter(jac)
    source = fun, None if jac is None else convert.jacobian, rows.whole, rows.cut, convert.residuals
    gathered = Batches(pattern)
    with observers:
        outcome = core.least_squares(
            x, source, settings, {"threads": thread_count(threads)}, gathered.add
        )
    jacobian, root = gathered.jacobian_or_root()
    result = FitResult._of(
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
        _fixed=None if box is None else np.broadcast_to(box[0] == box[1], x.shape).flatten(),
    )
    if np.ndim(result.fun) == 0 and x.size > 1:
        result.message += " fun returned one number; it should return the residuals, not their sum."
    return tree.restore(result, "grad") if tree else result


def loss_options(loss: object, f_scale: object) -> dict[str, Any]:
    return {
        "loss": core.RobustLoss[choice(loss, "loss", core.RobustLoss.__members__)],
        "f_scale": number(f_scale, "f_scale", positive=True, below=math.inf),
    }
