"""`minimize` and `line_minimize`."""

from collections.abc import Callable, Mapping
from typing import Any, Literal

import numpy as np
from numpy.typing import ArrayLike

from conjgrad._base.arguments import Array, Seed, check_callable, finite, number, real_array
from conjgrad._base.bounds import Box, as_box
from conjgrad._base.extension import core
from conjgrad._base.messages import explain, explain_line
from conjgrad._base.results import LineResult, Result, State, Status
from conjgrad._base.trees import Tree
from conjgrad._minimize import hessians, methods, options
from conjgrad._minimize.methods import Method
from conjgrad._minimize.objective import Jac, Objective, on_vectors
from conjgrad._minimize.resuming import FilePath, Run
from conjgrad._spaces.device import DeviceSpace, is_foreign, on_device_of, working_array
from conjgrad._spaces.observers import DESCENT, Observers
from conjgrad._spaces.ranks import Alone, join


def minimize(
    fun: Callable[..., Any],
    x0: ArrayLike | Mapping[Any, Any],
    *,
    args: tuple[Any, ...] = (),
    jac: Jac = None,
    hess: Callable[..., Any] | None = None,
    hess_sparsity: Any = None,
    method: str | Method = "auto",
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
    checkpoint: bool | FilePath | None = None,
    resume: Result | FilePath | None = None,
    threads: int | None = None,
    comm: Any = None,
) -> Result:
    """Find a local minimum of a smooth function.

    Parameters
    ----------
    fun
        ``fun(x, *args)``, a `Compiled` objective, or a `Network`'s. It may edit or keep x, and may
        return NaN or inf outside its domain.
    x0
        The start, of any shape, which x keeps. float32 stays float32; the rest becomes float64.
        A PyTorch or CuPy array stays on its device. With a dict of numbers or arrays, or of such
        dicts, x and the gradient have that form, and each side of `bounds` may too.
    jac
        True if `fun` returns ``(value, gradient)``; a callable ``jac(x, *args)``; or None for
        finite differences.
    hess
        ``hess(x, *args)`` returns the Hessian as a dense array, a sparse matrix or an operator. It
        is called only as often as pays, and may be indefinite or approximate.
    hess_sparsity
        The Hessian's pattern, for it to be taken by coloured differences of the gradient.
    method
        "cg", "sd", "lbfgs", "bfgs", "gd" or "adam", or a value such as ``CG(beta="hager-zhang")``.
        "auto" is "cg" until the run proves slow. Then a small one goes over to "bfgs", and a
        large one looks for a banded or stencil Hessian.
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
    checkpoint
        True keeps the solver's state in the result. A path also writes it there, about once a
        minute and at any ending, Ctrl-C included.
    resume
        Such a result or path, to go on from in place of `x0`. `nit` and `nfev` go on counting.
        `epochs` is for the whole run, and the other limits are for this call.
    threads
        For the vector arithmetic. It does not change the result.
    comm
        An mpi4py communicator. Each rank then holds a slice of x, and `fun` returns its share of
        the value and its slice of the gradient.
    """
    with join(comm, fun) as ranks, on_device_of(x0):
        tree = Tree(x0) if isinstance(x0, Mapping) else None
        if tree:
            _refuse_with("a dict for x0", comm=ranks.together)
            (fun, jac), hess = on_vectors(tree, fun, jac), tree.taking(hess)
            preconditioner = tree.taking(
                preconditioner, lambda z: tree.flatten(z, "the preconditioner's result")
            )
            x0, bounds, callback = tree.start, tree.bounds(bounds), tree.observing(callback)
        fun, jac = ranks.share_of(fun, jac)
        objective = Objective(fun, jac, args, data)
        observers = Observers(DESCENT, callback, history, progress)
        chosen = methods.as_method(method)
        check_callable(preconditioner, "preconditioner", optional=True)
        settings = options.limits(gtol, maxiter, maxfev, maxtime, epochs)
        if max_step is not None:
            settings["max_step"] = number(max_step, "max_step", positive=True)
        run = Run(checkpoint, resume, tree)
        if ranks.together:
            _refuse_with(
                "MPI",
                jac=not objective.has_gradient,
                batch_size=batch_size is not None,
                hess_sparsity=hess_sparsity is not None,
                hess=hess is not None and not ranks.sliced,
                path=run.path is not None,
            )
        x, box, device = _start(objective, x0, bounds, ranks)
        shared = chosen, settings, preconditioner is None, hess is None, resume is None
        ranks.agree(x, shared, box, watched=observers.observer is not None)

        settings |= options.batches(objective.rows, batch_size, shuffle, seed) | observers.options
        settings["method"], settings["bounds"] = methods.for_core(chosen), ranks.common_box(box)
        settings["preconditioner"] = preconditioner
        settings["observer"] = ranks.observer(observers.observer)
        settings |= run.options
        if hess is not None:
            settings["hess"] = hessians.function_for_core(
                hess, objective.args, operator_only=bool(device or ranks.sliced)
            )
        elif hess_sparsity is not None:
            _refuse_with("PyTorch or CuPy arrays", hess_sparsity=device is not None)
            settings["hess_sparsity"] = hessians.pattern_for_core(hess_sparsity, x.size)
        minimizer = core.Minimizer(
            x, objective.source(), settings, ranks.placement(threads, device)
        )
        like = x if device else None
        del x  # it may be a converted copy, and the core has its own
        with observers, objective.guard():
            outcome = run.finish(minimizer, settings, like)

    record = observers.history(outcome["history"])
    result = Result._of(
        outcome,
        explain(outcome, settings["gtol"]),
        history=record,
        checkpoint=outcome.get("checkpoint"),
    )
    return tree.restore(result, "jac") if tree else result


def _start(
    objective: Objective, x0: Any, bounds: Any, ranks: Alone
) -> tuple[Array, Box | None, DeviceSpace | None]:
    if is_foreign(x0) and not objective.compiled:
        missing = not objective.has_gradient
        _refuse_with(
            "PyTorch or CuPy arrays", jac=missing, bounds=bounds is not None, comm=ranks.together
        )
        x = working_array(x0, "x0", real=True)
        return x, None, DeviceSpace(x)
    x = objective.start(x0, "x0", may_be_empty=ranks.sliced)
    return x, as_box(bounds, x), None


def _refuse_with(where: str, **asked: bool) -> None:
    for name in (name for name in asked if asked[name]):
        what = {"jac": "jac=None (finite differences)", "path": "a path for checkpoint"}.get(
            name, name
        )
        raise ValueError(f"{what} is not offered with {where}")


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

    with objective.guard():
        outcome, step = core.line_minimize(start, objective.source(), along)
    message = explain_line(Status(outcome["status"]), step, outcome["fun"])
    return LineResult._of(outcome, message, step=step)
