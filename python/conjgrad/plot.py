"""Pictures of runs, with Matplotlib."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from conjgrad._base.arguments import Array
from conjgrad._base.results import History, Result, SolveResult

try:
    from matplotlib import pyplot
except ImportError as error:
    raise ImportError("conjgrad.plot needs Matplotlib: install conjgrad's 'plot' extra") from error

__all__ = ["convergence", "path"]

_GRID = 121


def convergence(
    *results: Result | SolveResult, ax: Any = None, labels: Sequence[str] | None = None
) -> Any:
    """Draw each run's value, or a solve's residual, against the step. Returns the axes.

    The runs need ``history=True``. The scale is logarithmic unless a value is negative.
    """
    runs = _histories(results, labels, "history=True")
    ax = pyplot.gca() if ax is None else ax
    curves = [history.fun if "fun" in history else history.residual_norm for history, _ in runs]
    for curve, (_, label) in zip(curves, runs, strict=True):
        ax.plot(curve, label=label)
    values = np.concatenate(curves)
    solves = all(isinstance(result, SolveResult) for result in results)
    ax.set(xlabel="step", ylabel="residual" if solves else "value")
    ax.set_yscale("log" if np.nanmin(values) >= 0 < np.nanmax(values) else "linear")
    if labels is not None:
        ax.legend()
    return ax


def path(
    fun: Callable[[Array], Any],
    *results: Result | SolveResult,
    ax: Any = None,
    labels: Sequence[str] | None = None,
) -> Any:
    """Draw runs in two variables over the contours of `fun`. Returns the axes.

    The runs need ``history="path"``. `fun` takes x alone, and may return a value, a value and a
    gradient, or residuals, whose cost is drawn.
    """
    runs = _histories(results, labels, 'history="path"')
    if any("x" not in history for history, _ in runs):
        raise ValueError('a result has no path: run it with history="path"')
    shape = runs[0][0].x.shape[1:]
    if np.prod(shape) != 2:
        raise ValueError(f"a path can be drawn in two variables, not {np.prod(shape)}")
    tracks = [history.x.reshape(-1, 2) for history, _ in runs]
    low, high = np.concatenate(tracks).min(axis=0), np.concatenate(tracks).max(axis=0)
    margin = 0.25 * np.where(high > low, high - low, np.max(high - low) or 1)
    xs, ys = np.linspace(low - margin, high + margin, _GRID).T
    with np.errstate(all="ignore"):
        heights = np.array([[_height(fun(np.reshape([x, y], shape))) for x in xs] for y in ys])

    ax = pyplot.gca() if ax is None else ax
    # Each band covers a like area, whatever the range of the values.
    levels = np.unique(np.quantile(heights[np.isfinite(heights)], np.linspace(0.07, 1, 14) ** 2))
    ax.contour(xs, ys, heights, levels, colors="0.7", linewidths=0.7)
    for track, (_, label) in zip(tracks, runs, strict=True):
        ax.plot(*track.T, marker="o", markersize=3, linewidth=1.3, label=label)
    ax.set(xlabel="$x_1$", ylabel="$x_2$")
    if labels is not None:
        ax.legend()
    return ax


def _height(returned: Any) -> float:
    if isinstance(returned, tuple) and np.ndim(returned[1]) > 0:
        return float(returned[0])
    return float(returned if np.ndim(returned) == 0 else np.sum(np.square(returned)) / 2)


def _histories(
    results: Sequence[Result | SolveResult], labels: Sequence[str] | None, option: str
) -> list[tuple[History, str | None]]:
    if not results:
        raise ValueError("there is no result to draw")
    if labels is not None and len(labels) != len(results):
        raise ValueError(f"there are {len(labels)} labels for {len(results)} results")
    runs = []
    for index, result in enumerate(results):
        if not hasattr(result, "history"):
            raise TypeError(f"pass each result as its own argument, not a {type(result).__name__}")
        if result.history is None:
            raise ValueError(f"a result has no history: run it with {option}")
        columns = result.history if isinstance(result.history, list) else [result.history]
        runs += [(history, None if labels is None else labels[index]) for history in columns]
    return runs
