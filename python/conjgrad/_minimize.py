"""`minimize` and `line_minimize`."""

import math
from collections.abc import Callable
from typing import Any, Literal

import numpy as np
from numpy.typing import ArrayLike

from conjgrad._arguments import (
    UNLIMITED,
    Array,
    Seed,
    finite,
    number,
    optional_callable,
    real_array,
    thread_count,
)
from conjgrad._bounds import as_box
from conjgrad._isa import core
from conjgrad._messages import explain, explain_line
from conjgrad._methods import Adam, Method, as_method
from conjgrad._objective import Jac, Objective
from conjgrad._observers import Observers
from conjgrad._results import LineResult, Result, State, Status
from conjgrad._schedule import Schedule


def minimize(
    fun: Callable[..., Any],
    x0: ArrayLike,
    *,
    args: tuple[Any, ...] = (),
    jac: Jac = None,
    method: str | Method = "cg",
    bounds: Any = None,
    preconditioner: Callable[[Array], ArrayLike] | None = None,
    max_step: float | None = None,
    gtol: float | None = None,
    maxiter: int | None = None,
    maxfev: int | None = None,
    maxtime: float | None = None,
    callback: Callable[[State], object] | None = None,
    history: bool | Literal["path"] = False,
    progress: bool = False,
    data: tuple[Any, ...] = (),
    batch_size: int | None = None,
    epochs: int | None = None,
    shuffle: bool = True,
    seed: Seed = None,
    threads: int | None = None,
) -> Result:
    """Find a local minimum of a smooth function.

    Parameters
    ----------
    fun
        ``fun(x, *args)``, a `Compiled` objective, or a `Network`'s. It may edit or keep x, and may
        return NaN or inf outside its domain.
    x0
        The start, of any shape, which x keeps. float32 stays float32; the rest becomes float64.
    jac
        True if `fun` returns ``(value, gradient)``; a callable ``jac(x, *args)``; or None for
        finite differences.
    method
        "cg", "sd", "lbfgs", "gd" or "adam", or a value such as ``CG(beta="polak-ribiere")``.
    bounds
        ``(lower, upper)``, each None or broadcast to x, or SciPy's `Bounds`. `fun` is never called
        outside them, and `gtol` then applies to the projected gradient.
    preconditioner
        Applies the inverse of a symmetric positive definite matrix to an array in x's shape.
    max_step
        The most that any coordinate may move in one step.
    gtol
        Succeed once no gradient entry is larger than this. By default, succeed once the distance
        to the minimum is negligible beside x, whatever the units of x and of `fun`.
    maxiter, maxfev, maxtime
        Limits on steps, calls of `fun`, and seconds. `maxiter` defaults to 200 steps a variable,
        but at least 10,000 and at most 100,000.
    callback
        Called with a `State` after each step. It may raise StopIteration to end the run.
    history
        True records each step's scalars in ``result.history``; "path" records x as well.
    progress
        Show a progress bar.
    data
        Arrays of equal length. `fun` is then called as ``fun(x, *rows, *args)``, as is `jac`, and
        returns the mean over those rows.
    batch_size
        The rows that each step uses: None for all, or a number, which needs "gd" or "adam".
    epochs
        A limit on passes over the rows. With batches it defaults to 100, unless `maxiter` is given.
    shuffle, seed
        Whether each epoch takes the rows in a new random order, and the seed of those orders.
    threads
        For the vector arithmetic. It does not change the result.
    """
    objective = Objective(fun, jac, args, data)
    x = objective.start(x0, "x0")
    box = as_box(bounds, x)
    x = x if box is None else np.asarray(np.clip(x, *box), x.dtype)
    chosen = as_method(method)
    observers = Observers(callback, history, progress)
    optional_callable(preconditioner, "preconditioner")
    if preconditioner is not None and isinstance(chosen, Adam):
        raise ValueError("Adam takes no preconditioner: it scales the gradient by itself")
    gtol = None if gtol is None else number(gtol, "gtol")
    max_move = math.inf if max_step is None else number(max_step, "max_step", positive=True)
    schedule = Schedule(x.size, maxiter, maxfev, maxtime, epochs)
    schedule.divide(objective.rows, batch_size, shuffle, seed, chosen)

    minimizer = core.Minimizer(
        x, objective.source(), box, schedule.batches(), schedule.limits(), thread_count(threads)
    )
    minimizer.configure(gtol, max_move, preconditioner)
    chosen._apply(minimizer, x.size)
    del x  # it may be a converted copy, and the core has its own
    minimizer.start()
    ending, record = observers.watch_descent(minimizer, schedule.planned_steps)
    status = schedule.name(minimizer.finish(ending))
    value, nit, nfev = minimizer.value, minimizer.nit, minimizer.nfev
    return Result(
        status,
        explain(status, gtol, value, minimizer.gradient_norm, nit, nfev),
        value,
        minimizer.view_x(),
        minimizer.view_gradient(),
        nit,
        nfev,
        minimizer.njev,
        record,
    )


def line_minimize(
    fun: Callable[..., Any],
    x: ArrayLike,
    direction: ArrayLike,
    *,
    args: tuple[Any, ...] = (),
    jac: Jac = None,
) -> LineResult:
    """Find a nearby minimum of ``fun(x + step * direction)``, for a step of either sign.

    `fun`, `args` and `jac` are as in `minimize`. With a gradient the step is found to working
    precision; from values alone, to about half as many digits.
    """
    objective = Objective(fun, jac, args)
    start = objective.start(x, "x")
    along = finite(real_array(direction, "direction", start.dtype), "direction")
    if along.shape != start.shape:
        raise ValueError(f"direction has shape {along.shape}, but x has shape {start.shape}")
    if not np.any(along):
        raise ValueError("direction is zero")

    limits = core.Limits(1, UNLIMITED, math.inf)
    minimizer = core.Minimizer(start, objective.source(), None, None, limits, thread_count(None))
    ending, step = minimizer.minimize_along(along)
    status = Status(ending)
    gradient: Any = minimizer.view_gradient() if objective.has_gradient else None
    return LineResult(
        status,
        explain_line(status, step, minimizer.value),
        minimizer.value,
        minimizer.copy_x(),
        gradient,
        int(step != 0),
        minimizer.nfev,
        minimizer.njev,
        None,
        step,
    )
