"""Rows that hold only their diagonal fix their unknowns, so their columns can move to b."""

from typing import Any

import numpy as np
lazy from scipy import sparse

from conjgrad._base.arguments import Array
from conjgrad._base.sparse import checked_csr, is_sparse


class DirichletRows:
    """`reduced` is A without those columns, and is symmetric if the rest of A is."""

    def __init__(self, A: Any, dtype: np.dtype[Any]) -> None:
        self.matrix = matrix = (checked_csr(A, "A") if is_sparse(A) else A).astype(dtype)
        as_diagonal = sparse.diags_array if is_sparse(A) else np.diag
        self._diagonal = matrix.diagonal()
        others = matrix - as_diagonal(self._diagonal)
        self.fixed = (
            ((others != 0).sum(axis=1) == 0) & (self._diagonal != 0) & np.isreal(self._diagonal)
        )
        self._coupling = others * self.fixed
        # The rest may be negative definite.
        sign = -1 if self._diagonal[~self.fixed].real.sum() < 0 else 1
        self._kept = np.where(self.fixed, sign * np.abs(self._diagonal), self._diagonal)
        self.reduced = others - self._coupling + as_diagonal(self._kept)

    def reduce(self, b: Array, x0: Array | None) -> tuple[Array, Array]:
        """A right-hand side and a start for `reduced`, whose residuals are then those of A."""
        known = np.divide(b.T, self._diagonal, out=np.zeros_like(b.T), where=self.fixed)
        rhs = np.where(self.fixed, self._kept * known, (b - self._coupling @ known.T).T)
        start = known if x0 is None else np.where(self.fixed, known, x0.T)
        return np.ascontiguousarray(rhs.T, b.dtype), np.ascontiguousarray(start.T, b.dtype)
