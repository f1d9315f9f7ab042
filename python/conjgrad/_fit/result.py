"""The end of a fit, and the uncertainty of its parameters."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np

from conjgrad._base.arguments import Array
from conjgrad._base.results import Result
from conjgrad._fit.covariance import BLOCK_ENTRIES, inverse_factor, triangle
from conjgrad._fit.jacobians import operator_entries

MOST_PARAMETERS = 5_000  # for a covariance, which is dense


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
        rows, size = self.fun.size, self.x.size
        if size > MOST_PARAMETERS:
            raise ValueError(f"a covariance may have {MOST_PARAMETERS:,} parameters, not {size:,}")
        if self.jac is None and self._jac_root is None:
            raise ValueError("this fit's Jacobian was a large operator, and was not pickled")
        root = triangle(self.jac) if self._jac_root is None else self._jac_root
        factor, rank = inverse_factor(root, self._jac_accuracy)
        if not self.absolute_sigma:
            in_range = 1e-300 < self.cost < 1e300
            misfit = (
                np.sqrt(2 * self.cost) if in_range else np.hypot.reduce(self.fun, None, initial=0)
            )
            factor *= misfit / np.sqrt(rows - rank) if rows > rank else np.nan
        return np.asarray(factor @ factor.T)

    @property
    def stderr(self) -> Array:
        """The standard error of each parameter, in x's shape."""
        return np.asarray(np.sqrt(np.diagonal(self.covariance))).reshape(self.x.shape)

    def __getstate__(self) -> dict[str, Any]:
        state = {name: value for name, value in vars(self).items() if name != "covariance"}
        if hasattr(self.jac, "matvec"):  # it may hold the user's functions
            small = self.fun.size * self.x.size <= BLOCK_ENTRIES
            state["jac"] = operator_entries(self.jac) if small else None
        return state
