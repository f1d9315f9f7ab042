"""The end of a fit, and the uncertainty of its parameters."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np

from conjgrad._arguments import Array
from conjgrad._jacobians import operator_entries
from conjgrad._results import Result
from conjgrad._sparse import is_sparse

MOST_PARAMETERS = 5_000  # for a covariance, which is dense
BLOCK_ENTRIES = 2**22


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
    _jac_root: Array | None = field(
        repr=False
    )  # an R with RᵀR = JᵀJ, if `jac` was too large to keep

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
        factor, rank = _inverse_factor(root, self._jac_accuracy)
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


def triangle(jacobian: Any) -> Array:
    """The R of a QR, from a block of rows at a time."""
    matrix: Any = operator_entries(jacobian) if hasattr(jacobian, "matvec") else jacobian
    rows, size = matrix.shape
    root: Any = np.empty((0, size))
    step = max(BLOCK_ENTRIES // size, 2 * size)
    for first in range(0, rows, step):
        block = matrix[first : first + step]
        root = np.linalg.qr(np.vstack([root, block.toarray() if is_sparse(block) else block]), "r")
    return np.asarray(root)


def _inverse_factor(root: Array, accuracy: Array) -> tuple[Array, int]:
    """An F with F Fᵀ = (RᵀR)⁻¹ and NaN rows for undetermined parameters, and the rank."""
    # Each column is measured in units of its own error, so a singular value near 1 is all error.
    errors = np.hypot.reduce(root, axis=0, initial=0) * accuracy
    errors[errors == 0] = 1
    _, values, directions = np.linalg.svd(root / errors)
    rank = int(np.sum(values > 4))
    factor = directions[:rank].T / values[:rank]
    # Errors tilt the null space toward each parameter, but only by about its own row of the factor.
    in_null_space = np.linalg.norm(directions[rank:], axis=0)
    undetermined = (in_null_space > 10 * np.linalg.norm(factor, axis=1)) | (in_null_space > 0.1)
    factor = factor / errors[:, np.newaxis] if rank else np.empty((len(errors), 1))
    factor[undetermined] = np.nan
    return factor, rank
