"""`fit_many`."""

import contextlib
from collections import Counter
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from conjgrad._base.arguments import (
    Array,
    check_callable,
    finite,
    flag,
    numeric_array,
    plain_array,
    real_array,
)
from conjgrad._base.bounds import as_box
from conjgrad._base.data import Data
from conjgrad._base.extension import core
from conjgrad._base.results import Status
from conjgrad._base.threads import thread_count
from conjgrad._base.trees import Tree
from conjgrad._fit.least_squares import loss_options
from conjgrad._minimize import options


@dataclass(eq=False, repr=False)
class ManyFitsResult:
    """The ends of independent fits. Each array has a row for each; `status` holds codes."""

    x: Array
    stderr: Array
    cost: Array
    status: Array
    nit: Array
    nfev: Array

    @property
    def success(self) -> bool:
        """Of all of them."""
        return not self.status.any()

    @property
    def message(self) -> str:
        counts = Counter(self.status.tolist()).most_common()
        return ", ".join(f"{count:,} {Status(code)}" for code, count in counts)

    def __repr__(self) -> str:
        return f"ManyFitsResult({self.message})"


def fit_many(
    fun: Callable[..., ArrayLike],
    x0: ArrayLike | Mapping[Any, Any],
    *,
    data: tuple[Any, ...] = (),
    args: tuple[Any, ...] = (),
    jac: Callable[..., Any] | None = None,
    bounds: Any = None,
    loss: str = "linear",
    f_scale: float = 1.0,
    absolute_sigma: bool = False,
    gtol: float | None = None,
    maxiter: int | None = None,
    maxfev: int | None = None,
    maxtime: float | None = None,
    threads: int | None = None,
) -> ManyFitsResult:
    """Make k independent fits of one model, each by the steps of `least_squares`.

    Parameters
    ----------
    fun
        ``fun(x, *rows, *args)`` gets the parameters of some of the fits, a row each, with their
        rows of each array in `data`. It returns a row of residuals for each. Masked entries are
        left out.
    x0
        Of shape (k, n), or a dict of arrays that each have k rows, and numbers that all share.
    jac
        Takes the same arguments, and returns an array of shape (fits, residuals, n).
    bounds
        ``(lower, upper)``, each broadcast to x0.
    maxiter, maxfev, maxtime
        The first two limit each fit, and the last all of them.

    The rest are as in `least_squares`. A fit whose start gives NaN ends as NOT_FINITE.
    """
    check_callable(fun, "fun")
    check_callable(jac, "jac", optional=True)
    tree = None
    if isinstance(x0, Mapping):
        tree = Tree(x0, rows=True)
        fun, x0, bounds = tree.taking(fun), tree.start, tree.bounds(bounds)
        jac = tree.taking(jac, tree.columns)
    x = finite(real_array(x0, "x0"), "x0")
    rows = Data(data, args)
    if x.ndim != 2 or rows.rows not in (None, len(x)):
        count = "k" if rows.rows is None else rows.rows
        raise ValueError(
            f"x0 and each array of data must have a row for each fit, so x0 needs shape "
            f"({count}, n), not {x.shape}"
        )
    box = as_box(bounds, x)
    sides = [np.broadcast_to(side, x.shape) for side in box] if box else [np.empty(0)] * 2
    settings = options.limits(gtol, maxiter, maxfev, maxtime, None) | loss_options(loss, f_scale)
    settings |= {
        "absolute_sigma": flag(absolute_sigma, "absolute_sigma"),
        "single": x.dtype == np.float32,
    }
    masks = _Masks(len(x))
    point, errors, *others = core.fit_many(
        _Blocks(fun, "fun", rows, x, masks),
        jac and _Blocks(jac, "jac", rows, x, masks),
        [plain_array(array, np.float64) for array in (x, *sides)],
        settings,
        {"threads": thread_count(threads)},
    )
    errors = errors.reshape(x.shape)
    if not absolute_sigma:
        errors = errors * masks.widening(np.sum(errors > 0, axis=1))[:, None]
    shaped: list[Any] = [point.reshape(x.shape).astype(x.dtype), errors]
    return ManyFitsResult(*(map(tree.unflatten, shaped) if tree else shaped), *others)


class _Masks:
    """The residuals that each fit leaves out: those masked at its start. The core sees zeros."""

    def __init__(self, fits: int) -> None:
        self._started = np.zeros(fits, bool)
        self._left_out: Array | None = None

    def fill(self, fits: Array, values: Array, mask: Any, *, jacobian: bool) -> Array:
        """NumPy also masks a value outside its domain, so any other masked entry is NaN."""
        masked = mask.any()
        if not jacobian:
            new, self._started[fits] = ~self._started[fits], True
            if masked:
                if self._left_out is None:
                    self._left_out = np.zeros((self._started.size, mask[0].size), bool)
                self._left_out[fits[new]] = mask.reshape(len(fits), -1)[new]
        if masked:
            values = np.where(mask, np.nan, values)
        if self._left_out is None:
            return values
        left_out = self._left_out[fits]
        left_out &= ~left_out.all(axis=1, keepdims=True)  # a fit with no data is NOT_FINITE
        shape = (*values.shape[:-1], 1) if jacobian else values.shape
        return np.where(left_out.reshape(shape), 0, values)

    def widening(self, ranks: Array) -> Any:
        """Of the standard errors, for the degrees of freedom that the zeros do not add."""
        if self._left_out is None:
            return np.ones(ranks.size)
        counted = self._left_out.shape[1] - ranks
        real = counted - self._left_out.sum(axis=1)
        return np.sqrt(counted / np.where(real > 0, real, np.nan))


class _Blocks:
    """Calls the user's function for the core, on a block of fits."""

    def __init__(
        self, function: Callable[..., Any], name: str, rows: Data, x0: Array, masks: _Masks
    ) -> None:
        self._function, self._name, self._rows, self._masks = function, name, rows, masks
        self._size, self._dtype, self._length = x0.shape[1], x0.dtype, 0

    def __call__(self, fits: Array, x: Array, tentative: bool) -> tuple[Array, bool]:
        points = x.reshape(len(fits), -1).astype(self._dtype, copy=False)
        if not tentative:
            return self._evaluate(fits, points)
        with contextlib.suppress(Exception), np.errstate(all="ignore"):
            return self._evaluate(fits, points.copy())
        # The model may refuse a start of ours, which must not spoil the others.
        if len(fits) == 1:
            return np.full((1, self._length), np.nan), False
        return np.vstack([self(fits[[k]], point, True)[0] for k, point in enumerate(points)]), False

    def _evaluate(self, fits: Array, points: Array) -> tuple[Array, bool]:
        returned = self._function(points, *self._rows.cut(fits))
        masked = isinstance(returned, np.ma.MaskedArray)
        array = numeric_array(returned.data if masked else returned, f"{self._name}'s result")
        jacobian = self._name == "jac"
        if array.dtype.kind == "c":
            raise TypeError(f"{self._name} returned complex numbers")
        if array.shape[:1] != fits.shape or (
            jacobian and (array.ndim < 3 or array.shape[-1] != self._size)
        ):
            wanted = f"({len(fits)}, residuals{f', {self._size}' * jacobian})"
            raise ValueError(
                f"{self._name} must return shape {wanted} for these fits, not {array.shape}"
            )
        array = self._masks.fill(fits, array, np.ma.getmask(returned), jacobian=jacobian)
        by_columns = np.moveaxis(array, -1, 1) if jacobian else array
        self._length = self._length or array[0].size
        return plain_array(by_columns, np.float64).reshape(len(fits), -1), array.dtype.char in "ef"
