"""`least_squares`, behind the signature of SciPy's `curve_fit`."""

import inspect
import warnings
from annotationlib import Format
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy import linalg
from scipy.optimize import OptimizeWarning

from conjgrad._base.arguments import Array, choice
from conjgrad._base.bounds import as_box
from conjgrad._fit.least_squares import least_squares

# They tune SciPy's tolerances, steps and scaling, which adapt by themselves here.
_NEEDLESS_OPTIONS = frozenset({
    "ftol", "xtol", "gtol", "epsfcn", "factor", "diag", "diff_step", "x_scale",
    "tr_solver", "tr_options", "verbose", "workers",
})  # fmt: skip


def curve_fit(
    f: Callable[..., Any],
    xdata: Any,
    ydata: ArrayLike,
    p0: ArrayLike | None = None,
    sigma: ArrayLike | None = None,
    absolute_sigma: bool = False,
    check_finite: bool | None = None,
    bounds: Any = (-np.inf, np.inf),
    method: str | None = None,
    jac: Any = None,
    *,
    full_output: bool = False,
    nan_policy: str | None = None,
    **kwargs: Any,
) -> tuple[Any, ...]:
    """`scipy.optimize.curve_fit`. Every `method` is the same one, and it needs no tolerances.

    As there, a fit that fails raises RuntimeError. The covariance is infinite, with a warning, for
    the parameters that the data do not determine; and under "lm", then for all.
    """
    if "args" in kwargs:
        raise ValueError("'args' is not a supported keyword argument.")
    size = _count_parameters(f) if p0 is None else np.size(p0)
    lower, upper = _sides(bounds, size)
    bounded = np.isfinite(np.array([lower, upper])).any()
    method = choice(method or ("trf" if bounded else "lm"), "method", ("lm", "trf", "dogbox"))
    if method == "lm" and bounded:
        raise ValueError(
            "Method 'lm' only works for unconstrained problems. Use 'trf' or 'dogbox' instead."
        )
    start = _feasible(lower, upper) if p0 is None else np.asarray(p0, float).ravel()
    if np.any((start < lower) | (start > upper)):
        raise ValueError("Initial guess is outside of provided bounds")

    x, y, deviations = _checked_data(xdata, ydata, sigma, check_finite, nan_policy)
    if method == "lm" and y.size > 1 and size > y.size:
        raise TypeError(
            f"The number of func parameters={size} must not exceed "
            f"the number of data points={y.size}"
        )
    whiten = _whitening(deviations, y.size)
    by_columns = kwargs.pop("col_deriv", False)
    jac = kwargs.pop("Dfun", jac)

    def jacobian(p: Array) -> Any:
        rows = jac(x, *p)
        return whiten(np.transpose(rows) if by_columns else rows)

    limit = kwargs.pop("maxfev", None) or None
    # SciPy's max_nfev leaves out the calls that differences take, and so about counts steps.
    limits = (
        {"maxfev": limit and max(limit, 2 * size + 1)}
        if method == "lm"
        else {"maxiter": kwargs.pop("max_nfev", limit)}
    )
    fit = least_squares(
        lambda p: whiten(np.ravel(f(x, *p) - y)),
        start,
        jac=jacobian if callable(jac) else None if jac == "cs" else jac,
        bounds=(lower, upper),
        absolute_sigma=bool(absolute_sigma),
        **limits,
        **{name: value for name, value in kwargs.items() if name not in _NEEDLESS_OPTIONS},
    )
    if not fit.success:
        raise RuntimeError(f"Optimal parameters not found: {fit.message}")
    unknown = np.isnan(fit.covariance)
    covariance = np.where(unknown | (method == "lm" and unknown.any()), np.inf, fit.covariance)
    if np.isinf(covariance).any():
        warnings.warn(
            "Covariance of the parameters could not be estimated", OptimizeWarning, stacklevel=2
        )
    if not full_output:
        return fit.x, covariance
    info = {"nfev": fit.nfev, "fvec": fit.fun}
    if method == "lm":
        Q, R, pivots = linalg.qr(fit.jac, mode="economic", pivoting=True)
        info |= {
            "fjac": np.pad(R.T, [(0, 0), (0, max(y.size - len(R), 0))]),
            "ipvt": pivots,
            "qtf": fit.fun @ Q,
        }
    return fit.x, covariance, info, fit.message, 1


def _count_parameters(f: Callable[..., Any]) -> int:
    parameters = inspect.signature(f, annotation_format=Format.STRING).parameters.values()
    count = sum(p.kind in (p.POSITIONAL_ONLY, p.POSITIONAL_OR_KEYWORD) for p in parameters) - 1
    if count < 1:
        raise ValueError("Unable to determine number of fit parameters.")
    return count


def _sides(bounds: Any, size: int) -> tuple[Array, Array]:
    pair = bounds if hasattr(bounds, "lb") else tuple(np.asarray(side, float) for side in bounds)
    lower, upper = as_box(pair, np.empty(size)) or (-np.inf, np.inf)
    return np.broadcast_to(lower, size), np.broadcast_to(upper, size)


def _feasible(lower: Array, upper: Array) -> Array:
    """Ones; or the middle of two bounds; or 1 inside of a single one."""
    below, above = np.isfinite(np.array([lower, upper]))
    with np.errstate(invalid="ignore"):
        inside = [(lower + upper) / 2, lower + 1, upper - 1]
    return np.asarray(np.select([below & above, below, above], inside, 1.0))


def _checked_data(
    x: Any, y: Any, sigma: Any, check_finite: bool | None, nan_policy: str | None
) -> tuple[Any, Array, Any]:
    check = nan_policy is None if check_finite is None else check_finite
    convert: Any = np.asarray_chkfinite if check else np.asarray
    for name, given in (("xdata", x), ("ydata", y)):
        if np.ma.is_masked(given):
            raise ValueError(
                f"{name} has masked entries; fill them with NaN, and pass nan_policy='omit'"
            )
    y = convert(y, float)
    x = convert(x, float) if isinstance(x, list | tuple | np.ndarray) else x
    sigma = None if sigma is None else np.asarray(sigma, float)
    if y.size == 0:
        raise ValueError("`ydata` must not be empty!")
    if check or nan_policy is None:
        return x, y, sigma
    if nan_policy == "propagate":
        raise ValueError("`nan_policy='propagate'` is not supported by this function.")
    if nan_policy not in ("raise", "omit"):
        raise ValueError("nan_policy must be one of {None, 'raise', 'omit'}")
    missing = np.isnan(x).any(axis=tuple(range(np.ndim(x) - 1))) | np.isnan(y)
    if not missing.any():
        return x, y, sigma
    if nan_policy == "raise":
        raise ValueError("The input contains nan values")
    if sigma is not None and sigma.size > 1:
        sigma = sigma[np.ix_(*[~missing] * sigma.ndim)]
    return np.asarray(x)[..., ~missing], y[~missing], sigma


def _whitening(sigma: Array | None, count: int) -> Callable[[Any], Any]:
    """Applies the inverse root of the errors' covariance to residuals, or to a Jacobian."""
    if sigma is None:
        return lambda rows: rows
    if sigma.size == 1 or sigma.shape == (count,):
        return lambda rows: (np.transpose(rows) / sigma.ravel()).T
    if sigma.shape != (count, count):
        raise ValueError("`sigma` has incorrect shape.")
    try:
        root = linalg.cholesky(sigma, lower=True)
    except linalg.LinAlgError as error:
        raise ValueError("`sigma` must be positive definite.") from error
    return lambda rows: linalg.solve_triangular(root, rows, lower=True, check_finite=False)
