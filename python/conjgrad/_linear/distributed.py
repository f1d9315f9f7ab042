"""A sparse matrix of which each MPI rank holds some consecutive rows."""

from itertools import pairwise
from typing import Any

import numpy as np
lazy from scipy import sparse

from conjgrad._base.arguments import Array
from conjgrad._spaces.ranks import Ranks


class Partition:
    """Which rank has which entries of a vector. Making one is collective."""

    def __init__(self, ranks: Ranks, count: int) -> None:
        self.ranks, self.count = ranks, count
        self.bounds = np.cumsum([0, *ranks.gather(count)])
        self.first, self.size = int(self.bounds[ranks.rank]), int(self.bounds[-1])

    def split(self, rows: Any) -> tuple[Any, Any]:
        """Their own columns, numbered from 0; and the others, under their global numbers."""
        columns = rows.indices - self.first
        outside = np.flatnonzero((columns < 0) | (columns >= self.count))
        before = np.searchsorted(outside, rows.indptr)
        own = np.delete(rows.data, outside), np.delete(columns, outside), rows.indptr - before
        others = rows.data[outside], rows.indices[outside], before
        return sparse.csr_array(own, (rows.shape[0], self.count)), sparse.csr_array(
            others, rows.shape
        )

    def widen(self, own: Any) -> Any:
        """From a rank's own column numbers to the global ones."""
        columns = own.indices.astype(sparse.get_index_dtype(maxval=self.size)) + self.first
        return sparse.csr_array((own.data, columns, own.indptr), (own.shape[0], self.size))


class Halo:
    """The columns of other ranks that some rows have. Each method is collective."""

    def __init__(self, others: Any, columns: Partition) -> None:
        self._ranks, self._count = columns.ranks, columns.count
        wanted, renumbered = np.unique(others.indices, return_inverse=True)
        self.block = sparse.csr_array(
            (others.data, renumbered, others.indptr), (others.shape[0], wanted.size)
        )
        self._rows = np.flatnonzero(np.diff(others.indptr))
        self._packed = self.block[self._rows]

        cuts = np.searchsorted(wanted, columns.bounds)
        self._incoming = [slice(*pair) for pair in pairwise(cuts)]
        asked = self._ranks.exchange([wanted[part] for part in self._incoming])
        self._outgoing = [places - columns.first for places in asked]
        self._senders = np.flatnonzero(np.diff(cuts))
        self._receivers = np.flatnonzero(list(map(len, asked)))

    def add_product(self, out: Array, x: Array) -> Array:
        ghosts = np.empty(self.block.shape[1], x.dtype)
        self._ranks.transfer(
            {rank: x[self._outgoing[rank]] for rank in self._receivers},
            {rank: ghosts[self._incoming[rank]] for rank in self._senders},
        )
        out[self._rows] += self._packed @ ghosts
        return out

    def add_transposed_product(self, out: Array, y: Array) -> Array:
        ghosts = self._packed.T @ y[self._rows]
        shares = {rank: np.empty(self._outgoing[rank].size, y.dtype) for rank in self._receivers}
        self._ranks.transfer({rank: ghosts[self._incoming[rank]] for rank in self._senders}, shares)
        for rank, share in shares.items():
            out[self._outgoing[rank]] += share
        return out

    def times(self, rows: Any) -> Any:
        """The block's product with the matrix of which these are this rank's rows."""
        ghosts = self._ranks.exchange([rows[places] for places in self._outgoing])
        return self.block @ sparse.vstack(ghosts, "csr")

    def transposed_times(self, rows: Any) -> Any:
        """This rank's rows of the sum, over all ranks, of the block's transpose times `rows`."""
        product = sparse.csr_array(self._packed.T) @ rows[self._rows]
        shares = self._ranks.exchange([product[part] for part in self._incoming])
        places = np.concatenate(self._outgoing)
        scatter = sparse.csr_array(
            (np.ones(places.size), (places, np.arange(places.size))), (self._count, places.size)
        )
        return scatter @ sparse.vstack(shares, "csr")
