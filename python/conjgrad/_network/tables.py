"""Checks a table of examples, and lends it to the core with no copy where that can be done."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from conjgrad._base.arguments import Array, numeric_array, plain_array
from conjgrad._base.sparse import checked_csr, is_sparse

_READABLE = frozenset(map(np.dtype, ("f8", "f4", "i8", "i4", "i2", "i1", "u2", "u1")))


@dataclass(frozen=True)
class Scaling:
    """Each column is read as (entry - shift) * scale. A sparse table is not shifted."""

    shift: Array
    scale: Array


def checked_table(value: Any, name: str, columns: int | None) -> Any:
    """A finite matrix, dense or CSR. A vector is taken for one column."""
    table: Any = checked_csr(value, name) if is_sparse(value) else numeric_array(value, name)
    if table.dtype.kind == "c":
        raise TypeError(f"{name} must be real, not complex")
    if table.ndim == 1 and columns in (1, None):
        table = table[:, np.newaxis]
    if table.ndim != 2 or columns not in (table.shape[1], None):
        wanted = "columns" if columns is None else columns
        raise ValueError(f"{name} must have shape (rows, {wanted}), not {np.shape(value)}")
    entries = table.data if is_sparse(table) else table
    # The extremes need no array of flags as long as the data.
    extremes = [entries.min(), entries.max()] if entries.size and entries.dtype.kind == "f" else []
    if not np.isfinite(extremes).all():
        first = np.argwhere(~np.isfinite(entries))[0]
        row = np.searchsorted(table.indptr, first[0], "right") - 1 if is_sparse(table) else first[0]
        raise ValueError(f"{name} must be finite, but row {row} holds {entries[tuple(first)]}")
    return table


def lend(table: Any, scaling: Scaling | None = None) -> tuple[Any, ...]:
    shift, scale = (None, None) if scaling is None else (scaling.shift, scaling.scale)
    if isinstance(table, np.ndarray):
        return _readable(table), shift, scale
    pattern = plain_array(table.indptr, np.int64), plain_array(table.indices, np.int32)
    return np.ascontiguousarray(_readable(table.data)), shift, scale, *pattern, table.shape[1]


def _readable(array: Array) -> Array:
    if array.dtype == np.bool_:
        return array.view(np.uint8)
    return array if array.dtype in _READABLE and array.flags.aligned else array.astype(np.float64)
