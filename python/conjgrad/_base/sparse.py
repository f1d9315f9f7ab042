"""Brings any SciPy sparse format to compressed rows, without following an unchecked index.

SciPy's own conversions trust their input, so what they are given is checked first.
"""

import sys
from typing import Any, NamedTuple

import numpy as np
lazy from scipy import sparse

from conjgrad._base.arguments import Array, numeric_array, plain_array, working_dtype

MOST_ROWS = 2**31 - 1


class Rows(NamedTuple):
    """The shapes and dtypes are right; the core checks the indices themselves."""

    starts: Array
    columns: Array
    values: Array

    def copy(self) -> Rows:
        return Rows(*(array.copy() for array in self))

    def as_scipy(self) -> Any:
        """Only for indices that have been checked."""
        size, stored = self.starts.size - 1, self.starts[-1]
        return sparse.csr_array(
            (self.values[:stored], self.columns[:stored], self.starts), (size, size)
        )


def is_sparse(A: object) -> bool:
    # Nothing can be a SciPy array unless SciPy has been imported.
    return "scipy.sparse" in sys.modules and bool(sys.modules["scipy.sparse"].issparse(A))


def to_rows(A: Any, dtype: np.dtype[Any]) -> Rows:
    """May share A's arrays. For a CSC matrix, these are the rows of its transpose."""
    size = A.shape[0]
    if size > MOST_ROWS:
        raise ValueError(f"A has {size:,} rows; a sparse matrix may have {MOST_ROWS:,}")
    if A.format not in ("csr", "csc"):
        A = _rebuilt(A, dtype).tocsr()
    starts, columns = _indices(A.indptr, "indptr", "A's"), _indices(A.indices, "indices", "A's")
    values = numeric_array(A.data, "A")
    if starts.size != size + 1:
        raise ValueError(f"A's indptr has {starts.size} entries, but should have {size + 1}")
    if values.shape != columns.shape:
        raise ValueError(f"A has {columns.size} indices for data of shape {values.shape}")
    if columns.dtype != np.int32:
        _check_range(columns[: max(int(starts[-1]), 0)], size, "A")  # before they are narrowed
    return Rows(
        plain_array(starts, np.int64), plain_array(columns, np.int32), plain_array(values, dtype)
    )


def checked_csr(A: Any, name: str) -> Any:
    """A matrix of any shape as a CSR array whose indices are safe to follow. May share A's."""
    if A.ndim != 2 or A.shape[1] > MOST_ROWS:
        raise ValueError(f"{name} must be a matrix of up to {MOST_ROWS:,} columns, not {A.shape}")
    if A.format not in ("csr", "csc"):
        return sparse.csr_array(_rebuilt(A, working_dtype(A.dtype), name))
    try:
        starts, indices = _indices(A.indptr, "indptr"), _indices(A.indices, "indices")
        kind = sparse.csr_array if A.format == "csr" else sparse.csc_array
        rebuilt = kind((A.data, indices, starts), A.shape)
        _check_range(np.diff(starts), indices.size + 1)
        _check_range(rebuilt.indices, A.shape[A.format == "csr"])
    except ValueError as error:
        raise ValueError(f"{name} is a malformed {A.format.upper()} matrix: {error}") from None
    return rebuilt.tocsr()


def _indices(value: object, name: str, owner: str = "its") -> Array:
    array = np.asarray(value)
    if array.ndim != 1 or (array.size and array.dtype.kind not in "iu"):
        raise ValueError(f"{owner} {name} must be a vector of integers")
    return array


def _check_range(indices: Array, size: int, name: str = "it") -> None:
    if indices.size and not 0 <= indices.min() <= indices.max() < size:
        raise ValueError(f"{name} has an index out of range")


def _rebuilt(A: Any, dtype: np.dtype[Any], name: str = "A") -> Any:
    """A new array on the same data: constructors check what attributes may have broken."""
    try:
        if A.format == "coo":
            coordinates = (_indices(A.row, "row"), _indices(A.col, "col"))
            for indices, size in zip(coordinates, A.shape, strict=True):
                _check_range(indices, size)
            # In the working dtype, so that duplicates of a narrow one do not overflow.
            return sparse.coo_array((A.data.astype(dtype, copy=False), coordinates), A.shape)
        if A.format == "bsr":
            starts, columns = _indices(A.indptr, "indptr"), _indices(A.indices, "indices")
            if A.data.ndim != 3 or 0 in A.data.shape[1:]:
                raise ValueError("its data must be a list of blocks")
            _check_range(columns, A.shape[1] // A.data.shape[-1])
            _check_range(np.diff(starts), columns.size + 1)
            return sparse.bsr_array((A.data, columns, starts), A.shape)
        if A.format == "dia":
            return sparse.dia_array((A.data, A.offsets), A.shape)
        if A.format == "lil":
            lengths = list(map(len, A.rows))
            if len(lengths) != A.shape[0] or lengths != list(map(len, A.data)):
                raise ValueError("its rows and data differ in length")
            return A
        return _rebuilt(A.tocoo(), dtype, name)
    except (ValueError, OverflowError) as error:
        raise ValueError(f"{name} is a malformed {A.format.upper()} matrix: {error}") from None
