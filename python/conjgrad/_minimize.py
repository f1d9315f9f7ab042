"""`minimize` and `line_minimize`."""

import math
from collections.abc import Callable
from typing import Any, Literal

import numpy as np
from numpy.typing import ArrayLike

from conjgrad._arguments import (
    UNLIMITED,
    Array,
    count,
    finite,
    number,
    optional_callable,
    real_array,
    thread_count,
    time_limit,
)
from conjgrad._isa import core
from conjgrad._messages import explain, explain_line
from conjgrad._methods import Method, as_method
from conjgrad._objective import Jac, Objective
from conjgrad._observers import Observers
from conjgrad._results import LineResult, Result, State, Status


def minimize(
    fun: Callable[..., Any],
    x0: ArrayLike,
    *,
    args: tuple[Any, ...] = (),
    jac: Jac = None,
    method: str | Method = "cg",
    preconditioner: Callable[[Array], ArrayLike] | None = None,
    max_step: float | None = None,
    gtol: float | None = None,
    maxiter: int | None = None,
    maxfev: int | None = None,
    maxtime: float | None = None,
    callback: Callable[[State], object] | None = None,
    history: bool | Literal["path"] = False,
    progress: bool = False,
    threads: int | None = None,
) -> Result:
    """Find a local minimum of a smooth function.

    Parameters
    ----------
    fun
        ``fun(x, *args)``, or a `Compiled` objective. It may edit or keep x, and may return NaN or
        inf outside its domain.
    x0
        The start, of any shape, which x keeps. float32 stays float32; the rest becomes float64.
    jac
        True if `fun` returns ``(value, gradient)``; a callable ``jac(x, *args)``; or None for
        finite differences.
    method
        "cg", "sd", "lbfgs" or "gd", or a `CG`, `SteepestDescent`, `LBFGS` or `GradientDescent`.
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
    threads
        For the vector arithmetic. It does not change the result.
    """
    objective = Objective(fun, jac, args)
    x = objective.start(x0, "x0")
    chosen = as_method(method)
    observers = Observers(callback, history, progress)
    optional_callable(preconditioner, "preconditioner")
    gtol = None if gtol is None else number(gtol, "gtol")
    max_move = math.inf if max_step is None else number(max_step, "max_step", positive=True)
    steps = (
        min(max(200 * x.size, 10_000), 100_000) if maxiter is None else count(maxiter, "maxiter")
    )

    minimizer = core.Minimizer(
        x,
        *objective.for_core(),
        steps,
        UNLIMITED if maxfev is None else count(maxfev, "maxfev", least=1),
        time_limit(maxtime),
        thread_count(threads),
    )
    minimizer.configure(gtol, max_move, preconditioner)
    chosen._apply(minimizer, x.size)
    del x  # it may be a converted copy, and the core has its own
    minimizer.start()
    ending, record = observers.run(
        minimizer,
        ("fun", "gradient_norm", "step", "beta", "nfev", "time"),
        lambda: State(
            minimizer.copy_x(),
            minimizer.value,
            minimizer.copy_gradient(),
            minimizer.nit,
            minimizer.evaluated,
        ),
        lambda: f"fun={minimizer.value:.6g}, gradient={minimizer.gradient_norm:.2g}",
        None if maxiter is None else steps,
    )
    if record is not None:
        record["nfev"] = record["nfev"].astype(np.int64)
    status = Status(minimizer.finish(ending))
    return Result(
        status,
        explain(status, minimizer, gtol),
        minimizer.value,
        minimizer.view_x(),
        minimizer.view_gradient(),
        minimizer.nit,
        minimizer.nfev,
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

    minimizer = core.Minimizer(
        start, *objective.for_core(), 1, UNLIMITED, math.inf, thread_count(None)
    )
    ending, step = minimizer.minimize_along(along)
    status = Status(ending)
    gradient: Any = minimizer.view_gradient() if objective.has_gradient else None
    return LineResult(
        status,
        explain_line(status, step, minimizer.value),
        minimizer.value,
        minimizer.view_x(),
        gradient,
        int(step != 0),
        minimizer.nfev,
        minimizer.njev,
        None,
        step,
    )
