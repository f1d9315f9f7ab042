"""`least_squares`."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
from numpy.typing import ArrayLike

from conjgrad._base.arguments import (
    Array,
    Seed,
    choice,
    finite,
    flag,
    number,
    optional_callable,
    real_array,
    thread_count,
)
from conjgrad._base.data import Data
from conjgrad._base.extension import core
from conjgrad._base.messages import explain
from conjgrad._base.results import State, Status
from conjgrad._fit import jacobians
from conjgrad._fit.result import FitResult
from conjgrad._fit.summary import Summary
from conjgrad._minimize.methods import GaussNewton, Method, as_method, is_gauss_newton
from conjgrad._minimize.minimizer import new_minimizer
from conjgrad._minimize.schedule import Schedule
from conjgrad._spaces.observers import Observers

_LOSSES = ("linear", "huber", "soft_l1", "cauchy")  # in the order of the core's enumeration
_CONFIRMING_STEPS = 100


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
    absolute = flag(absolute_sigma, "absolute_sigma")
    observers = Observers(callback, history, progress)
    gtol = None if gtol is None else number(gtol, "gtol")
    schedule = Schedule(x.size, maxiter, maxfev, maxtime, epochs)
    schedule.divide(rows.rows, batch_size, shuffle, seed, chosen)
    fit = _Fit(
        fun,
        None if jac is None else jacobians.checked(jac),
        rows,
        _LOSSES.index(choice(loss, "loss", _LOSSES)),
        number(f_scale, "f_scale", positive=True, below=math.inf),
        schedule,
        thread_count(threads),
    )

    summary = Summary(x.size, robust=fit.loss > 0)
    runner: core.Fitter | core.Minimizer
    finisher = None
    if chosen is None:
        runner = fit.gauss_newton(x, rows.whole, gtol, schedule.limits())
        ending, record = observers.watch_descent(runner, schedule.planned_steps)
        summary.add(runner)
    else:
        runner = fit.descent(x, chosen, gtol)
        ending, record = observers.watch_descent(runner, schedule.planned_steps)
        ending = runner.finish(ending)
        fit.measure(runner, summary)
        stuck = ending in (Status.PRECISION_LIMIT, Status.NOT_FINITE) and not schedule.batch_size
        if gtol is None and (ending == Status.CONVERGED or stuck):
            ending, finisher = fit.confirm(runner.view_x(), Status(ending), summary)

    status = schedule.name(ending)
    steepest = float(np.abs(summary.gradient).max())
    return FitResult(
        status,
        explain(status, gtol, summary.cost, steepest, runner.nit, summary.nfev, fit=True),
        summary.residuals(rows.rows),
        (finisher or runner).copy_x(),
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


@dataclass(frozen=True)
class _Fit:
    fun: Callable[..., ArrayLike]
    jacobian: Callable[..., tuple[Any, ...]] | None
    data: Data
    loss: int
    f_scale: float
    schedule: Schedule
    threads: int

    def gauss_newton(
        self, x: Array, args: tuple[Any, ...], gtol: float | None, limits: core.Limits
    ) -> core.Fitter:
        return core.Fitter(
            x, self._residuals(x, core.Arguments(args, None)), gtol, limits, self.threads
        )

    def descent(self, x: Array, method: Method, gtol: float | None) -> core.Minimizer:
        """A started run, which leaves calls enough for `measure`."""
        schedule = self.schedule
        held_back = self._calls_per_batch(x) * schedule.per_epoch
        if schedule.maxfev < 2 * held_back:
            raise ValueError(f"maxfev is below the {2 * held_back} calls that this fit must make")
        averaged_over = self.data.rows if schedule.batch_size and self.data.rows else 1
        minimizer = new_minimizer(
            x,
            self._residuals(x, self.data.for_core()),
            method,
            batches=schedule.batches(),
            limits=schedule.limits(held_back=held_back),
            placement=core.Placement(self.threads),
            gtol=None if gtol is None else gtol / averaged_over,
        )
        minimizer.start()
        return minimizer

    def measure(self, minimizer: core.Minimizer, summary: Summary) -> None:
        """A descent keeps only the gradient, so one more pass finds the residuals and Jacobian."""
        x, batches_left = minimizer.view_x(), self.schedule.per_epoch
        summary.nfev, summary.njev = minimizer.nfev, minimizer.njev
        for batch in self.data.in_order(self.schedule.batch_size):
            batches_left -= 1
            spare = self.schedule.maxfev - summary.nfev - batches_left * self._calls_per_batch(x)
            summary.add(self.gauss_newton(x, batch, None, core.Limits(0, spare, math.inf)))

    def confirm(
        self, x: Array, ending: Status, summary: Summary
    ) -> tuple[Status, core.Fitter | None]:
        """A descent can miss a very flat valley, or doubt a minimum. Gauss-Newton does neither.

        Returns the status, and the Gauss-Newton run if its point has replaced the descent's.
        """
        spare = self.schedule.maxfev - summary.nfev
        if spare < self._calls_per_batch(x):
            return Status.MAX_EVALUATIONS, None
        limits = core.Limits(_CONFIRMING_STEPS, spare, self.schedule.seconds_left())
        fitter = self.gauss_newton(x, self.data.whole, None, limits)
        verdict = Status(fitter.run(None, False))
        missed = fitter.value < (1 - 1e-4) * summary.cost
        if verdict == Status.CONVERGED and not fitter.full_rank():
            verdict = ending  # it cannot tell a plateau from parameters that never mattered
        elif verdict in (Status.MAX_ITERATIONS, Status.PRECISION_LIMIT, Status.NOT_FINITE):
            verdict = Status.PRECISION_LIMIT if missed else ending
        if not missed and verdict == ending:
            summary.count(fitter)
            return ending, None
        summary.forget_point()
        summary.add(fitter)
        return verdict, fitter

    def _residuals(self, like: Array, args: core.Arguments) -> core.Residuals:
        return core.Residuals(like, self.fun, self.jacobian, args, self.loss, self.f_scale)

    def _calls_per_batch(self, x: Array) -> int:
        return 1 if self.jacobian else 1 + 2 * x.size
