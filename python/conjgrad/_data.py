"""What user code is given after x: rows of data, and then its other arguments."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from conjgrad._arguments import Array
from conjgrad._isa import core
from conjgrad._sparse import checked_csr, is_sparse


class Data:
    def __init__(self, data: object, args: object) -> None:
        if isinstance(data, list) and not all(hasattr(item, "shape") for item in data):
            raise TypeError("data must be a tuple of arrays, such as (x, y), not a list")
        if isinstance(data, dict):
            raise TypeError("data must be a tuple of arrays, such as (x, y), not a dict")
        items = data if isinstance(data, tuple | list) else (data,)
        self._arrays = [_with_rows(item, f"data[{i}]") for i, item in enumerate(items)]
        self._args = args if isinstance(args, tuple) else (args,)  # a lone argument, as in SciPy
        lengths = [array.shape[0] for array in self._arrays]
        if len(set(lengths)) > 1:
            raise ValueError(f"the arrays of data must have the same number of rows, not {lengths}")
        if 0 in lengths:
            raise ValueError("data has no rows")
        self.rows: int | None = lengths[0] if lengths else None
        self.whole = (*self._arrays, *self._args)

    def cut(self, rows: Array) -> tuple[Any, ...]:
        """Copies just these rows, so a memory-mapped array is read no further."""
        return (*[getattr(array, "iloc", array)[rows] for array in self._arrays], *self._args)

    def in_order(self, batch_size: int | None) -> Iterator[tuple[Any, ...]]:
        if batch_size is None or self.rows is None:
            yield self.whole
            return
        for first in range(0, self.rows, batch_size):
            yield self.cut(np.arange(first, min(first + batch_size, self.rows)))

    def for_core(self) -> core.Arguments:
        return core.Arguments(self.whole, self.cut if self._arrays else None)


def _with_rows(item: Any, name: str) -> Any:
    if is_sparse(item):
        checked_csr(item, name)
        return item.tocsr()  # which stays a matrix or an array, as `fun` expects
    array = item if hasattr(item, "shape") else np.asarray(item)
    if len(array.shape) == 0:
        raise ValueError(f"{name} has no rows; pass a value that all rows share in args")
    return array
