"""`least_squares`."""

import math
from collections.abc import Callable
from typing import Any, Literal

import numpy as np
from numpy.typing import ArrayLike

from conjgrad import _jacobians
from conjgrad._arguments import (
    Seed,
    choice,
    finite,
    flag,
    number,
    optional_callable,
    real_array,
    thread_count,
)
from conjgrad._data import Data
from conjgrad._fit_result import FitResult
from conjgrad._fit_summary import Summary
from conjgrad._isa import core
from conjgrad._messages import explain
from conjgrad._methods import GaussNewton, Method, as_method, is_gauss_newton
from conjgrad._observers import Observers
from conjgrad._results import State
from conjgrad._schedule import Schedule

_LOSSES = ("linear", "huber", "soft_l1", "cauchy")  # in the order of the core's enumeration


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
        "linear", or "huber", "soft_l1" or "cauchy", which give way to residuals over `f_scale`.
    absolute_sigma
        Whether the residuals are already divided by their true standard deviations. If not, the
        covariance is scaled by their observed variance.
    batch_size
        The rows that each step uses. It needs "gd" or "adam", whose rate then multiplies the
        gradient averaged over those rows.

    The rest are as in `minimize`. A callback and the history see the cost as `fun`, and its
    gradient as `jac`; with batches, they see a batch's mean of each.
    """
    if not callable(fun):
        raise TypeError(f"fun must be callable, not {type(fun).__name__}")
    optional_callable(jac, "jac")
    x = finite(real_array(x0, "x0"), "x0")
    rows = Data(data, args)
    chosen = None if is_gauss_newton(method) else as_method(method, "gauss-newton")
    kind = _LOSSES.index(choice(loss, "loss", _LOSSES))
    scale = number(f_scale, "f_scale", positive=True, below=math.inf)
    absolute = flag(absolute_sigma, "absolute_sigma")
    observers = Observers(callback, history, progress)
    gtol = None if gtol is None else number(gtol, "gtol")
    schedule = Schedule(x.size, maxiter, maxfev, maxtime, epochs)
    schedule.divide(rows.rows, batch_size, shuffle, seed, chosen)
    workers = thread_count(threads)
    jacobian = None if jac is None else _jacobians.checked(jac)

    def residuals(arguments: core.Arguments) -> core.Residuals:
        return core.Residuals(x, fun, jacobian, arguments, kind, scale)

    summary = Summary(x.size, robust=kind > 0)
    runner: core.Fitter | core.Minimizer
    if chosen is None:
        runner = core.Fitter(x, residuals(rows.for_core()), gtol, schedule.limits(), workers)
        ending, record = observers.watch_descent(runner, schedule.planned_steps)
        summary.add(runner)
    else:
        # These methods keep only the gradient, so one last pass finds the residuals and Jacobian.
        per_batch = 1 if jac else 1 + 2 * x.size
        held_back = per_batch * schedule.per_epoch
        if schedule.maxfev < 2 * held_back:
            raise ValueError(f"maxfev is below the {2 * held_back} calls that this fit must make")
        limits = schedule.limits(held_back=held_back)
        runner = core.Minimizer(
            x, residuals(rows.for_core()), None, schedule.batches(), limits, workers
        )
        averaged_over = rows.rows if schedule.batch_size and rows.rows else 1
        runner.configure(None if gtol is None else gtol / averaged_over, math.inf, None)
        chosen._apply(runner, x.size)
        runner.start()
        ending, record = observers.watch_descent(runner, schedule.planned_steps)
        ending = runner.finish(ending)
        summary.nfev, summary.njev = runner.nfev, runner.njev
        for batch in rows.in_order(schedule.batch_size):
            held_back -= per_batch
            limits = core.Limits(0, schedule.maxfev - summary.nfev - held_back, math.inf)
            function = residuals(core.Arguments(batch, None))
            summary.add(core.Fitter(runner.view_x(), function, None, limits, workers))

    status = schedule.name(ending)
    steepest = float(np.abs(summary.gradient).max())
    return FitResult(
        status,
        explain(status, gtol, summary.cost, steepest, runner.nit, summary.nfev, fit=True),
        summary.residuals(),
        runner.copy_x(),
        summary.jacobian(),
        runner.nit,
        summary.nfev,
        summary.njev,
        record,
        summary.cost,
        summary.gradient,
        absolute,
        summary.accuracy(),
        summary.root,
    )
