"""The end of a fit, and the uncertainty of its parameters."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np

from conjgrad._base.arguments import Array
from conjgrad._base.extension import core
from conjgrad._base.results import Result
from conjgrad._base.sparse import is_sparse
from conjgrad._base.trees import Tree
from conjgrad._fit.batches import scale_rows
from conjgrad._fit.jacobians import MOST_KEPT, for_core

_CHEAP_QR, _AFFORDABLE_QR = 1e8, 2e10  # residuals times the square of the parameters
_MOST_SHOWN = 30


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
    _fixed: Array | None = field(default=None, repr=False)  # by equal bounds

    @cached_property
    def covariance(self) -> Array:
        """(JᵀJ)⁻¹ · 2 cost / (m - n), without the factor under `absolute_sigma`.

        It is NaN in the rows and columns of parameters that the data do not determine, and 0 in
        those of fixed ones. With a dict, the parameters are in its order.
        """
        size, most = self._jac_accuracy.size, core.MOST_COVARIANCE
        if size > most:
            raise ValueError(f"a covariance may have {most:,} parameters, not {size:,}")
        matrix = core.covariance(*self._for_errors()).reshape(size, size)
        if self._fixed is not None:
            matrix[self._fixed] = matrix[:, self._fixed] = 0
        return matrix

    @property
    def stderr(self) -> Any:
        """The standard error of each parameter, in x's form."""
        errors = np.sqrt(self._variances)
        return (
            Tree(self.x).unflatten(errors)
            if isinstance(self.x, dict)
            else errors.reshape(self.x.shape)
        )

    @cached_property
    def _variances(self) -> Array:
        work = self.fun.size * self._jac_accuracy.size**2
        if (
            is_sparse(self.jac)
            and work > _CHEAP_QR
            and (variances := core.variances(*self._for_errors())).size
        ):
            variances = variances if self._fixed is None else np.where(self._fixed, 0, variances)
            # QR resolves what the normal equations may not.
            if work > _AFFORDABLE_QR or not np.isnan(variances).any():
                return variances
        return np.diagonal(self.covariance)

    def _for_errors(self) -> tuple[tuple[Any, ...], Array, Array, float | None]:
        if self.jac is None and self._jac_root is None:
            raise ValueError("this fit's Jacobian was a large operator, and was not pickled")
        jacobian = self.jac if self._jac_root is None else self._jac_root
        if self._fixed is not None and self._fixed.any():
            jacobian = scale_rows(jacobian.T, 1.0 * ~self._fixed).T
        return (
            for_core(jacobian),
            self._jac_accuracy,
            self.fun,
            None if self.absolute_sigma else self.cost,
        )

    def __repr__(self) -> str:
        tree = Tree(self.x if isinstance(self.x, dict) else {"x": self.x})
        cheap = self.fun.size * tree.size**2 <= _CHEAP_QR and (
            self.jac is not None or self._jac_root is not None
        )
        rows = [("parameter", "value", "stderr")]
        for k in range(min(tree.size, _MOST_SHOWN)):
            fixed = self._fixed is not None and self._fixed[k]
            error = (
                "fixed" if fixed else f"{self._variances[k] ** 0.5:.2g}" if cheap else "see .stderr"
            )
            rows.append((tree.name_at(k), f"{tree.start[k]:.7g}", error))
        width = max(len(name) for name, _, _ in rows)
        return "\n".join(
            [
                *(f"{name}: {getattr(self, name)}" for name in ("success", "status", "message")),
                f"cost: {self.cost:.7g}, from {self.fun.size:,} residuals, "
                f"after {self.nit:,} steps and {self.nfev:,} calls",
                *(f"{name:<{width}} {value:>14} {error:>11}" for name, value, error in rows),
                *[f"and {tree.size - _MOST_SHOWN:,} more"] * (tree.size > _MOST_SHOWN),
            ]
        )

    def __getstate__(self) -> dict[str, Any]:
        state = {
            name: value
            for name, value in vars(self).items()
            if name not in ("covariance", "_variances")
        }
        if hasattr(self.jac, "matvec"):  # it may hold the user's functions
            small = self.fun.size * self._jac_accuracy.size <= MOST_KEPT
            columns = (
                np.ravel(self.jac.matvec(axis)) for axis in np.eye(small * self._jac_accuracy.size)
            )
            state["jac"] = np.column_stack(list(columns)).astype(float) if small else None
        return state
