"""`solve(rows, b, comm=comm)`."""

from typing import Any

import numpy as np
lazy from scipy import sparse

from conjgrad._base.arguments import Array, finite
from conjgrad._base.sparse import checked_csr
from conjgrad._linear.distributed import Partition
from conjgrad._linear.distributed_multigrid import Level, Map
from conjgrad._linear.matrices import UnsuitableMatrixError
from conjgrad._linear.preconditioners import real_modes
from conjgrad._linear.systems import System
from conjgrad._spaces.ranks import Ranks


class DistributedMatrix(System):
    """This rank's consecutive rows of a sparse matrix, under global column numbers."""

    _OFFERED = ("auto", "amg", "jacobi")
    _WHY_NOT = "is not offered with comm"

    def __init__(self, rows: Any, preconditioner: Any, ranks: Ranks) -> None:
        self._rows, self._ranks = checked_csr(rows, "A"), ranks
        finite(self._rows.data, "A's data", may_be_empty=True)
        super().__init__(
            sparse.csr_array((rows.shape[0],) * 2, dtype=rows.dtype), preconditioner, sliced=True
        )

    def prepare(self, b: Array, threads: int | None, *, exposed: bool) -> None:
        name = self.preconditioner if isinstance(self.preconditioner, str) else None
        modes = (
            None if self._near_null is None else real_modes(self._near_null, b.dtype, scaled=False)
        )
        if len(set(self._ranks.gather((name, modes is None or modes.shape[1])))) > 1:
            raise ValueError("all ranks must have the same preconditioner")

        rows = self._rows.astype(np.promote_types(b.dtype, float), copy=exposed)
        if b.dtype.kind == "c":
            rows = sparse.kron(rows.real, np.eye(2), "csr") + sparse.kron(
                rows.imag, [[0.0, -1], [1, 0]], "csr"
            )
        partition = Partition(self._ranks, rows.shape[0])
        if partition.size != rows.shape[1]:
            raise ValueError(
                f"the ranks' rows must add up to the {self._rows.shape[1]} columns of A"
            )
        own, others = partition.split(rows)
        diagonal = own.diagonal()
        # The smoothers need a positive definite matrix.
        self._sign = 1 if self._ranks.group.any(bool(np.any(diagonal > 0))) else -1
        own.data *= self._sign
        others.data *= self._sign
        try:
            self._level = Level(own, others, partition, threads or 1)
        except UnsuitableMatrixError:
            raise ValueError("A is not symmetric within this rank's rows") from None
        self._check_symmetry(np.sqrt(np.abs(diagonal)))

        self._inverse: Map | None = None
        if name == "jacobi" or (
            name and self._ranks.group.any(bool(np.any(self._sign * diagonal < 0)))
        ):
            inverse = 1 / np.where(diagonal == 0, 1, np.abs(diagonal))
            self._inverse, self._name = inverse.__mul__, "jacobi"
        elif name:
            self._inverse, self._name = self._level.cycle(modes), "amg"

    def _check_symmetry(self, roots: Array) -> None:
        """Of the entries between ranks, by their products with a random vector both ways."""
        halo, random = self._level.halo, np.random.default_rng(self._ranks.rank)
        v = random.uniform(0.5, 1, roots.size) / np.where(roots > 0, roots, 1)
        difference = halo.add_transposed_product(halo.add_product(np.zeros_like(v), v), -v)
        epsilon = np.finfo(self.dtype if self.dtype.kind in "fc" else float).eps
        if self._ranks.group.any(bool(np.any(np.abs(difference) > 10 * epsilon**0.5 * roots))):
            raise ValueError(
                "A is not symmetric between ranks. If only one triangle is stored, add the other."
            )

    def for_core(self, b: Array) -> tuple[Any, Any]:
        wide = np.promote_types(b.dtype, float)

        def on_real_form(function: Map) -> Map:
            def apply(v: Array) -> Array:
                result = function(v.astype(wide, copy=False).view(float)).view(wide)
                return result if self._sign > 0 else -result

            return apply

        return on_real_form(self._level), on_real_form(
            self._inverse
        ) if self._inverse else self._own_preconditioner()

    def name_of(self, used: str) -> str | None:
        return self._name if self._inverse else super().name_of(used)
