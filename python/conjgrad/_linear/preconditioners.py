"""A preconditioner with settings, and one that a `LinearSystem` lends."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from conjgrad._base.arguments import Array, finite, numeric_array

MOST_MODES = 8


@dataclass(frozen=True, eq=False)
class Multigrid:
    """Smoothed-aggregation multigrid, which "amg" names too.

    Parameters
    ----------
    near_null
        An (n, k) array of up to 8 vectors that A nearly annihilates, such as the rigid-body modes
        of elasticity. By default they are a constant in each of a node's unknowns.
    """

    near_null: ArrayLike | None = None

    def __post_init__(self) -> None:
        if self.near_null is None:
            return
        modes = finite(numeric_array(self.near_null, "near_null"), "near_null")
        modes = np.array(modes[:, None] if modes.ndim == 1 else modes)
        if modes.ndim != 2 or modes.shape[1] > MOST_MODES:
            raise ValueError(
                f"near_null must have shape (n, k) with k up to {MOST_MODES}, not {modes.shape}"
            )
        object.__setattr__(self, "near_null", modes)


def real_modes(modes: Array, dtype: np.dtype[Any], *, scaled: bool = True) -> Array:
    """Those of the real form of a matrix of this dtype, each scaled to a largest entry of 1."""
    if dtype.kind == "c":
        modes = np.ascontiguousarray(np.r_[modes.T, 1j * modes.T], complex).view(float).T
    elif modes.dtype.kind == "c":
        modes = np.c_[modes.real, modes.imag]
    sizes = np.abs(modes).max(axis=0) if scaled else np.ones(1)
    return np.ascontiguousarray(modes / np.where(sizes > 0, sizes, 1), float)


class LentPreconditioner:
    """Applies M⁻¹, by a call or by `@`, to one vector or to the columns of a matrix."""

    def __init__(self, apply: Callable[[Any], Any], size: int | None, dtype: Any) -> None:
        self._apply, self.shape, self.dtype = apply, (size, size), dtype

    def matvec(self, r: Any) -> Any:
        r = r if hasattr(r, "shape") else numeric_array(r, "r")
        size = self.shape[0]
        if size is None or r.shape == (size,):
            return self._apply(r)
        if np.prod(r.shape) == size:
            return self._apply(r.reshape(-1)).reshape(r.shape)
        if r.ndim != 2 or r.shape[0] != size:
            raise ValueError(f"r must have {size} entries or {size} rows, not shape {r.shape}")
        return np.transpose([self._apply(column) for column in r.T])

    __call__ = __matmul__ = rmatvec = matmat = matvec
