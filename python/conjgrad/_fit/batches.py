"""Gathers the residuals and Jacobian at the end of a fit."""

from typing import Any

import numpy as np
lazy from scipy import sparse
lazy from scipy.sparse.linalg import LinearOperator, aslinearoperator

from conjgrad._base.arguments import Array
from conjgrad._base.extension import core
from conjgrad._base.sparse import is_sparse
from conjgrad._fit.jacobians import MOST_KEPT, Pattern, for_core


class Batches:
    """Takes in one batch of rows after another, all at the same point."""

    def __init__(self, pattern: Pattern | None) -> None:
        self._pattern = pattern

    def add(
        self, first: bool, residuals: Array, jacobian: Any, accuracy: Array, factors: Array | None
    ) -> None:
        if first:
            self._residuals: list[Array] = []
            self._jacobians: list[Any] = []
            self._accuracies: list[Array] = []
            self._entries, self._reduced = 0, False
        jacobian = self._pattern.filled(jacobian) if self._pattern else jacobian
        self._residuals.append(residuals)
        self._jacobians.append(jacobian if factors is None else scale_rows(jacobian, factors))
        self._accuracies.append(accuracy)
        # Batches are there to save memory, so a Jacobian that outgrows them is reduced to its R.
        self._entries += jacobian.size if isinstance(jacobian, np.ndarray) else 0
        if not first and self._entries > max(MOST_KEPT, 2 * accuracy.size**2):
            self._jacobians = [_triangle(_stack(self._jacobians))]
            self._entries, self._reduced = 0, True

    def residuals(self, rows: int | None) -> Array:
        if len(self._residuals) == 1:
            return self._residuals[0]
        by_rows = all(part.shape[1:] == self._residuals[0].shape[1:] for part in self._residuals)
        by_rows &= sum(len(np.atleast_1d(part)) for part in self._residuals) == rows
        return np.concatenate(
            self._residuals, axis=0 if by_rows and self._residuals[0].ndim else None
        )

    def jacobian_or_root(self) -> tuple[Any, Array | None]:
        stacked = _stack(self._jacobians)
        return (None, _triangle(stacked)) if self._reduced else (stacked, None)

    def accuracy(self) -> Array:
        # Not the worst, which comes from a batch where that column all but vanishes.
        return np.median(self._accuracies, axis=0) if self._accuracies[1:] else self._accuracies[0]


def _triangle(jacobian: Any) -> Array:
    return core.triangular_factor(for_core(jacobian)).reshape(jacobian.shape[1], -1).T


def scale_rows(jacobian: Any, factors: Array) -> Any:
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
