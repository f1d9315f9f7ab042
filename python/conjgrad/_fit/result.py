"""The end of a fit, and the uncertainty of its parameters."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np

from conjgrad._base.arguments import Array
from conjgrad._base.extension import core
from conjgrad._base.results import Result
from conjgrad._fit.jacobians import MOST_KEPT, for_core


@dataclass(eq=False, repr=False)
class FitResult(Result):
    """A `Result` with the meanings of SciPy's `least_squares`.

    `fun` holds the residuals, `cost` is what was minimised, `grad` is its gradient, and `jac` is
    the Jacobian, a row to a residual. Under a robust loss those rows are scaled so that JᵀJ is the
    Gauss-Newton Hessian.
    """

    fun: Array  # type: ignore[assignment]
    jac: Any
    cost: float
    grad: Array
    absolute_sigma: bool = field(repr=False)
    _jac_accuracy: Array = field(repr=False)  # the relative error of each column
    _jac_root: Array | None = field(repr=False)  # an R with RᵀR = JᵀJ, if `jac` was too large

    @cached_property
    def covariance(self) -> Array:
        """(JᵀJ)⁻¹ · 2 cost / (m - n), without the factor under `absolute_sigma`.

        It is NaN in the rows and columns of parameters that the data do not determine.
        """
        size, most = self.x.size, core.MOST_COVARIANCE
        if size > most:
            raise ValueError(f"a covariance may have {most:,} parameters, not {size:,}")
        if self.jac is None and self._jac_root is None:
            raise ValueError("this fit's Jacobian was a large operator, and was not pickled")
        jacobian = for_core(self.jac if self._jac_root is None else self._jac_root)
        cost = None if self.absolute_sigma else self.cost
        return core.covariance(jacobian, self._jac_accuracy, self.fun, cost).reshape(size, size)

    @property
    def stderr(self) -> Array:
        """The standard error of each parameter, in x's shape."""
        return np.asarray(np.sqrt(np.diagonal(self.covariance))).reshape(self.x.shape)

    def __getstate__(self) -> dict[str, Any]:
        state = {name: value for name, value in vars(self).items() if name != "covariance"}
        if hasattr(self.jac, "matvec"):  # it may hold the user's functions
            small = self.fun.size * self.x.size <= MOST_KEPT
            columns = (np.ravel(self.jac.matvec(axis)) for axis in np.eye(small * self.x.size))
            state["jac"] = np.column_stack(list(columns)).astype(float) if small else None
        return state
