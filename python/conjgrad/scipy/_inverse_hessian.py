"""The `hess_inv` of a result."""

from collections.abc import Callable
from functools import cached_property
from typing import Any

import numpy as np
from scipy.sparse.linalg import LinearOperator

from conjgrad._base.arguments import Array
from conjgrad._minimize.hessians import hessian

MOST_PICKLED = 100  # variables


class InverseHessian(LinearOperator):  # type: ignore[misc]
    """Taken by differences when it is first used, as an operator, an array or by `todense`.

    It is 0 in the rows and columns of variables that are on a bound.
    """

    def __init__(
        self, fun: Callable[..., Any], jac: Any, args: tuple[Any, ...], x: Array, bounds: Any
    ) -> None:
        super().__init__(np.float64, (x.size, x.size))
        self._problem = fun, jac, args, x.copy(), bounds or (-np.inf, np.inf)

    @cached_property
    def _dense(self) -> Array:
        fun, jac, args, x, (lower, upper) = self._problem
        free, inverse = (lower < x) & (x < upper), np.zeros(self.shape)

        def restricted(part: Array) -> Any:
            point = x.copy()
            point[free] = part
            if np.any((point < lower) | (point > upper)):
                return (np.nan, part) if jac else np.nan
            if not jac:
                return fun(point, *args)
            value, gradient = (
                (fun(point.copy(), *args), jac(point, *args))
                if callable(jac)
                else fun(point, *args)
            )
            return value, np.ravel(gradient)[free]

        if free.any():
            H = hessian(restricted, x[free], jac=bool(jac))
            scale = np.outer(*2 * [np.sqrt(np.abs(np.diag(H))) + (np.diag(H) == 0)])
            inverse[np.ix_(free, free)] = np.linalg.pinv(H / scale, hermitian=True) / scale
        return inverse

    def todense(self) -> Array:
        return self._dense.copy()

    def diagonal(self) -> Array:
        return np.diag(self._dense)

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Array:
        return np.array(self._dense, dtype, copy=copy)

    def __getitem__(self, index: Any) -> Any:
        return self._dense[index]

    def _matmat(self, X: Array) -> Any:
        return self._dense @ X

    def _adjoint(self) -> InverseHessian:
        return self

    def __deepcopy__(self, _: object) -> InverseHessian:
        return self

    def __reduce__(self) -> tuple[Any, ...]:
        """The caller's functions may not pickle, so it is an array; or None if unused and large."""
        wanted = "_dense" in vars(self) or self.shape[0] <= MOST_PICKLED
        return (np.array, (self._dense,)) if wanted else (type(None), ())
