"""Smoothed aggregation across ranks. The core coarsens and smooths each rank's own block.

That block has the sizes of its rows' other entries added to its diagonal, so that the ranks'
smoothers together still converge (Baker, Falgout, Kolev and Yang, SIAM J. Sci. Comput. 33, 2011).
"""

from collections.abc import Callable
from typing import Any

import numpy as np
lazy from scipy import sparse

from conjgrad._base.arguments import Array
from conjgrad._base.extension import core
from conjgrad._linear.distributed import Halo, Partition
from conjgrad._linear.matrices import CheckedMatrix

type Map = Callable[[Array], Array]


class Level:
    """A real symmetric matrix, given as its own block and its other columns."""

    def __init__(self, own: Any, others: Any, partition: Partition, threads: int) -> None:
        self.partition, self.threads = partition, threads
        self.own, self.others, self.halo = own, others, Halo(others, partition)
        sums = abs(others).sum(axis=1)
        self._edge = np.flatnonzero(sums)
        self._added = sums[self._edge]
        self.block = own + self._on_edge(self._added) if self._edge.size else own
        self.checked = (
            CheckedMatrix(self.block, np.dtype(float), threads, private=False)
            if partition.count
            else None
        )

    def _on_edge(self, diagonal: Array) -> Any:
        return sparse.csr_array((diagonal, (self._edge, self._edge)), self.own.shape)

    def __call__(self, x: Array) -> Array:
        product = self.checked.core.multiply(x) if self.checked else x.copy()
        product[self._edge] -= self._added * x[self._edge]
        return self.halo.add_product(product, x)

    def cycle(self, near_null: Array | None, unknowns: int = 0, finest: int = 0) -> Map:
        """A V-cycle from this level down. `finest` is the most rows that a rank began with."""
        ranks, count = self.partition.ranks, self.partition.count
        finest = finest or int(np.diff(self.partition.bounds).max())
        if not unknowns:
            found = set(ranks.gather(self.checked and self.checked.core.unknowns())) - {None}
            unknowns = found.pop() if len(found) == 1 else 1
        if near_null is None:
            near_null = np.tile(np.eye(unknowns), (count // unknowns, 1))
        if ranks.size == 1 or self.partition.size <= max(finest // 4, 2000):
            return self._repeated(near_null)

        modes = near_null.shape[1]
        smooth, tentative, P, coarse_null, weight = self._coarsen_own(near_null, unknowns)
        coarse = Partition(ranks, P.shape[1])
        if not 0 < coarse.size < 0.9 * self.partition.size:
            return smooth

        # P = (I - ωD⁻¹A) T, of which the core has applied the block's part.
        tentative = coarse.widen(tentative)
        rest = self.halo.times(tentative) - self._on_edge(self._added) @ tentative
        P = coarse.widen(P) - self._on_edge(weight / self.block.diagonal()[self._edge]) @ rest
        own_P, other_P = coarse.split(P)
        R, halo = sparse.csr_array(own_P.T), Halo(other_P, coarse)
        AP = self.own @ P + self.halo.times(P)
        galerkin = R @ AP + halo.transposed_times(AP)
        galerkin.sum_duplicates()
        own, others = coarse.split(galerkin)
        below = Level((own + own.T) / 2, others, coarse, self.threads).cycle(
            coarse_null, modes, finest
        )

        def apply(r: Array) -> Array:
            x = smooth(r)
            left = r - self(x)
            correction = below(halo.add_transposed_product(R @ left, left))
            x += halo.add_product(own_P @ correction, correction)
            x += smooth(r - self(x))
            return x

        return apply

    def _coarsen_own(self, near_null: Array, unknowns: int) -> tuple[Map, Any, Any, Array, float]:
        modes = near_null.shape[1]
        if not self.checked:
            return np.copy, sparse.csr_array((0, 0)), sparse.csr_array((0, 0)), near_null, 0.0
        level = core.Level(self.checked.core, near_null, unknowns, self.threads)
        *prolongators, coarse_null, weight = level.transfer()
        tentative, P = (
            sparse.bsr_array(
                (values.reshape(-1, 1, modes), *pattern),
                (len(near_null), coarse_null.size // modes),
            ).tocsr()
            for values, *pattern in prolongators
        )
        return level.smooth, tentative, P, coarse_null.reshape(-1, modes), weight

    def _repeated(self, near_null: Array) -> Map:
        """Every rank gathers the whole matrix, and runs the rest of the cycle itself."""
        partition, ranks = self.partition, self.partition.ranks
        checked = self.checked
        if ranks.size > 1 or not checked:
            whole = sparse.vstack(ranks.gather(partition.widen(self.own) + self.others), "csr")
            checked = CheckedMatrix(
                (whole + whole.T) / 2, np.dtype(float), self.threads, private=False
            )
        modes, own = (
            np.concatenate(ranks.gather(near_null)),
            slice(partition.first, partition.first + partition.count),
        )
        return lambda r: checked.core.precondition(
            modes, ranks.join(r, partition.bounds), self.threads
        )[own]
