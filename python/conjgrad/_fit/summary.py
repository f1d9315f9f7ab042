"""Gathers the residuals and Jacobian at the end of a fit."""

from typing import Any

import numpy as np
lazy from scipy.sparse.linalg import LinearOperator, aslinearoperator

from conjgrad._base.arguments import Array
from conjgrad._base.extension import core
from conjgrad._base.sparse import is_sparse
from conjgrad._fit.covariance import BLOCK_ENTRIES, triangle
lazy from scipy import sparse


class Summary:
    """Takes in one batch of rows after another, all at the same point."""

    def __init__(self, size: int, *, robust: bool) -> None:
        self._size, self._robust = size, robust
        self.nfev = self.njev = 0
        self.forget_point()

    def forget_point(self) -> None:
        """Keeps only the counts of calls."""
        self._residuals: list[Array] = []
        self._jacobians: list[Any] = []
        self._entries = 0
        self._accuracies: list[Array] = []
        self.root: Array | None = None
        self.cost = 0.0
        self.gradient: Any = 0

    def count(self, fitter: core.Fitter) -> None:
        self.nfev += fitter.nfev
        self.njev += fitter.njev

    def add(self, fitter: core.Fitter) -> None:
        self.count(fitter)
        jacobian = fitter.jacobian()
        if self._robust:
            jacobian = _scale_rows(jacobian, fitter.row_factors())
        self._residuals.append(fitter.copy_residuals())
        self._jacobians.append(jacobian)
        self._accuracies.append(fitter.accuracy())
        self.cost += fitter.value
        self.gradient = self.gradient + fitter.copy_gradient()
        # Batches are there to save memory, so a Jacobian that outgrows them is only summarised.
        self._entries += self._residuals[-1].size * self._size * isinstance(jacobian, np.ndarray)
        if len(self._jacobians) > 1 and self._entries > max(BLOCK_ENTRIES, 2 * self._size**2):
            self.root = triangle(_stack(self._jacobians))
            self._jacobians, self._entries = [self.root], 0

    def residuals(self, rows: int | None) -> Array:
        if len(self._residuals) == 1:
            return self._residuals[0]
        by_rows = all(part.shape[1:] == self._residuals[0].shape[1:] for part in self._residuals)
        by_rows &= sum(len(np.atleast_1d(part)) for part in self._residuals) == rows
        return np.concatenate(
            self._residuals, axis=0 if by_rows and self._residuals[0].ndim else None
        )

    def jacobian(self) -> Any:
        if self.root is None:
            return _stack(self._jacobians)
        self.root = triangle(_stack(self._jacobians))
        return None

    def accuracy(self) -> Array:
        # Not the worst, which comes from a batch where that column all but vanishes.
        return np.median(self._accuracies, axis=0) if self._accuracies[1:] else self._accuracies[0]


def _scale_rows(jacobian: Any, factors: Array) -> Any:
    if isinstance(jacobian, np.ndarray):
        return factors[:, np.newaxis] * jacobian
    diagonal = sparse.diags_array(factors)
    if is_sparse(jacobian):
        return (diagonal @ jacobian).tocsr()
    return aslinearoperator(diagonal) @ aslinearoperator(jacobian)


def _stack(jacobians: list[Any]) -> Any:
    if len(jacobians) == 1:
        return jacobians[0]
    if all(isinstance(part, np.ndarray) for part in jacobians):
        return np.concatenate(jacobians)
    if all(map(is_sparse, jacobians)):
        return sparse.vstack(jacobians, "csr")
    parts = list(map(aslinearoperator, jacobians))
    ends = np.cumsum([part.shape[0] for part in parts])
    return LinearOperator(
        (ends[-1], parts[0].shape[1]),
        lambda v: np.concatenate([part.matvec(v) for part in parts]),
        lambda u: sum(map(LinearOperator.rmatvec, parts, np.split(u, ends[:-1]), strict=True)),
        dtype=np.float64,
    )
