"""`minimize`, as a custom method for SciPy's."""

import inspect
import warnings
from annotationlib import Format
from collections.abc import Callable
from types import SimpleNamespace
from typing import Any

import numpy as np
from scipy.optimize import OptimizeResult, OptimizeWarning

from conjgrad._base.arguments import Array, count, number
from conjgrad._base.bounds import as_box
from conjgrad._base.extension import core
from conjgrad._base.results import State, Status
from conjgrad._minimize.methods import LBFGS
from conjgrad._minimize.minimize import minimize
from conjgrad._minimize.objective import Objective
from conjgrad._spaces.ranks import Summed
from conjgrad.scipy._inverse_hessian import InverseHessian

# Passed on to `minimize`.
_OWN_OPTIONS = (
    "method",
    "hess_sparsity",
    "preconditioner",
    "max_step",
    "maxiter",
    "maxfev",
    "maxtime",
    "threads",
)
# They tune SciPy's line search, differences and stopping, which adapt by themselves here.
_UNUSED_OPTIONS = ("c1", "c2", "maxls", "eps", "finite_diff_rel_step", "ftol", "workers")

# The codes of SciPy's CG. It gives 2 for all other trouble.
_CODES = frozendict(
    {
        Status.CONVERGED: 0,
        Status.MAX_ITERATIONS: 1,
        Status.MAX_EVALUATIONS: 1,
        Status.MAX_TIME: 1,
        Status.NOT_FINITE: 3,
        Status.STOPPED: 99,
    }
)


def method(
    fun: Callable[..., Any],
    x0: Array,
    args: tuple[Any, ...] = (),
    jac: Any = None,
    hess: Any = None,
    hessp: Any = None,
    bounds: Any = None,
    constraints: Any = (),
    callback: Callable[..., object] | None = None,
    *,
    tol: float | None = None,
    gtol: float | None = None,
    norm: float = np.inf,
    disp: bool = False,
    return_all: bool = False,
    **options: Any,
) -> Any:
    """For ``scipy.optimize.minimize(..., method=conjgrad.scipy.method)``.

    It takes the options of SciPy's CG, and `conjgrad.minimize`'s own: method, hess_sparsity,
    preconditioner, max_step, maxfev, maxtime and threads. With neither `gtol` nor `tol`, conjgrad's
    default test applies. In the result, `status` is SciPy's code and `reason` is conjgrad's.
    """
    if constraints is not None and (not isinstance(constraints, list | tuple) or constraints):
        raise ValueError("conjgrad handles bounds, but no other constraints")
    options = _own_options(options)
    if hess is not None and not callable(hess):  # a name of differences, or an update strategy
        warnings.warn("conjgrad uses hess only if it is callable", RuntimeWarning, stacklevel=3)
    elif hess is not None or hessp is not None:
        options["hess"] = hess or (lambda x, *args: lambda v: hessp(x.copy(), v, *args))

    # For jac=True, SciPy wraps fun in a cache that copies and compares x at every call.
    if type(fun).__name__ == "MemoizeJac" and getattr(jac, "__self__", None) is fun:
        fun, jac = jac.__self__.fun, True

    reporter = (
        None
        if callback is None
        else _Reporter(callback, None if isinstance(fun, Summed) else Objective(fun, jac, args))
    )
    box = _lower_and_upper(bounds)
    result = minimize(
        fun,
        x0,
        args=args,
        jac=jac,
        bounds=box,
        gtol=_largest_entry(tol if gtol is None else gtol, norm, np.size(x0)),
        callback=reporter,
        history="path" if return_all else False,
        **options,
    )
    if disp:
        print(result)
    extras: dict[str, Any] = {"allvecs": list(result.history.x)} if result.history else {}
    if result.x.size <= core.MOST_DENSE and not isinstance(fun, Summed):
        extras["hess_inv"] = InverseHessian(fun, jac, args, result.x, as_box(box, result.x))
    return OptimizeResult(
        **{
            name: getattr(result, name)
            for name in ("x", "fun", "jac", "nit", "njev", "success", "message")
        },
        nfev=result.nfev + (0 if reporter is None else reporter.evaluations),
        status=_CODES.get(result.status, 2),
        reason=result.status,
        **extras,
    )


def _own_options(options: dict[str, Any]) -> dict[str, Any]:
    if "maxfun" in options:  # these two are L-BFGS-B's
        options["maxfev"] = options.pop("maxfun")
    if "maxcor" in options and "method" not in options:
        options["method"] = LBFGS(
            min(count(options.pop("maxcor"), "maxcor", least=1), core.MAX_MEMORY)
        )
    others = [name for name in options if name not in _OWN_OPTIONS]
    unused = [name for name in others if name in _UNUSED_OPTIONS]
    for kind, names in (
        ("Unused", unused),
        ("Unknown", [name for name in others if name not in unused]),
    ):
        if names:
            warnings.warn(
                f"{kind} solver options: {', '.join(names)}", OptimizeWarning, stacklevel=4
            )
    return {name: options[name] for name in options if name in _OWN_OPTIONS}


def _largest_entry(gtol: float | None, norm: float, size: int) -> float | None:
    """A bound on the largest entry that keeps this norm within gtol."""
    if gtol is None:
        return None
    return float(number(gtol, "gtol") / size ** (1 / number(norm, "norm", positive=True)))


def _lower_and_upper(bounds: Any) -> Any:
    if bounds is None or hasattr(bounds, "lb"):
        return bounds
    pairs = bounds if isinstance(bounds, np.ndarray) else np.array(list(bounds), object)
    pairs = pairs[..., 0] if pairs.shape[2:] == (1,) else pairs
    if pairs.ndim != 2 or pairs.shape[1] != 2:
        raise ValueError("bounds must be a Bounds, or a (min, max) pair for each variable")
    return SimpleNamespace(lb=pairs[:, 0], ub=pairs[:, 1])


class _Reporter:
    """Calls a callback of either of SciPy's forms, which only its parameter's name tells apart."""

    def __init__(self, callback: Callable[..., object], objective: Objective | None) -> None:
        self._callback, self._objective = callback, objective
        self.evaluations = 0
        try:
            self._wants_result = set(
                inspect.signature(callback, annotation_format=Format.STRING).parameters
            ) == {"intermediate_result"}
        except ValueError:  # some built-in functions have no signature
            self._wants_result = False

    def __call__(self, state: State) -> None:
        if not self._wants_result:
            self._callback(state.x)
            return
        # SciPy's callbacks expect the real value, but one rank cannot evaluate a sum over all.
        value = state.fun
        if not state.evaluated and self._objective is not None:
            value = self._objective.value(state.x)
            self.evaluations += 1
        self._callback(intermediate_result=OptimizeResult(x=state.x, fun=value, nit=state.nit))
