"""What user code is given after x: rows of data, and then its other arguments."""

from typing import Any

import numpy as np

from conjgrad._base.arguments import Array
from conjgrad._base.sparse import checked_csr, is_sparse


class Data:
    def __init__(self, data: object, args: object) -> None:
        self._args = args if isinstance(args, tuple) else (args,)  # a lone argument, as in SciPy
        self._arrays = [] if isinstance(data, tuple) and not data else _checked_arrays(data)
        self.rows: int | None = self._arrays[0].shape[0] if self._arrays else None
        self.whole = (*self._arrays, *self._args)

    def cut(self, rows: Array) -> tuple[Any, ...]:
        """Copies just these rows, so a memory-mapped array is read no further."""
        return (*[getattr(array, "iloc", array)[rows] for array in self._arrays], *self._args)


def _checked_arrays(data: object) -> list[Any]:
    plain_list = isinstance(data, list) and not all(hasattr(item, "shape") for item in data)
    if plain_list or isinstance(data, dict):
        raise TypeError(
            f"data must be a tuple of arrays, such as (x, y), not a {type(data).__name__}"
        )
    items = data if isinstance(data, tuple | list) else (data,)
    arrays = [_with_rows(item, f"data[{i}]") for i, item in enumerate(items)]
    lengths = [array.shape[0] for array in arrays]
    if len(set(lengths)) > 1:
        raise ValueError(f"the arrays of data must have the same number of rows, not {lengths}")
    if 0 in lengths:
        raise ValueError("data has no rows")
    return arrays


def _with_rows(item: Any, name: str) -> Any:
    if is_sparse(item):
        checked_csr(item, name)
        return item.tocsr()  # which stays a matrix or an array, as `fun` expects
    array = item if hasattr(item, "shape") else np.asarray(item)
    if len(array.shape) == 0:
        raise ValueError(f"{name} has no rows; pass a value that all rows share in args")
    return array
