"""Checks a dense or sparse matrix, and hands it to the core."""

from typing import Any

import numpy as np

from conjgrad._base.arguments import Array, plain_array
from conjgrad._base.extension import core
from conjgrad._base.sparse import Rows, to_rows


class UnsuitableMatrixError(ValueError):
    """The matrix is well formed, but not symmetric or not finite."""


def check_square(shape: tuple[int, ...], name: str, *, may_be_empty: bool = False) -> None:
    if len(shape) != 2 or shape[0] != shape[1] or (shape[0] == 0 and not may_be_empty):
        raise ValueError(f"{name} must be a square matrix with at least one row, not {shape}")


class CheckedMatrix:
    """A finite matrix that is symmetric, or Hermitian, up to rounding.

    Unless `private`, it may share the arrays of `A`, which must then stay as they are.
    """

    def __init__(
        self,
        A: Any,
        dtype: np.dtype[Any],
        threads: int | None,
        *,
        private: bool,
        sparse: bool = False,
    ) -> None:
        self._threads = threads or core.default_threads()
        self._stored: Array | Rows
        # Columns serve as rows if the matrix equals its transpose, which saves transposing it.
        if isinstance(A, np.ndarray) and not sparse:
            transposed = A.flags.f_contiguous and not A.flags.c_contiguous
            array = plain_array(A.T if transposed else A, dtype)
            self._load(array.copy() if private and np.may_share_memory(array, A) else array)
        else:
            transposed = getattr(A, "format", None) == "csc"
            rows = _nonzeros(A, dtype) if isinstance(A, np.ndarray) else to_rows(A, dtype)
            self._load(rows.copy() if private and getattr(A, "format", "")[:2] == "cs" else rows)
        if not self._sorted:
            merged = self.as_matrix().copy()
            merged.sum_duplicates()
            self._load(to_rows(merged, dtype))
        if transposed and (dtype.kind == "c" or self._asymmetry or not self._finite):
            given = self.as_matrix().T
            dense = isinstance(given, np.ndarray)
            self._load(given.copy() if dense else to_rows(given.tocsr(), dtype))
        self._refuse_if_unsuitable(A.dtype if A.dtype.kind in "fc" else dtype)

    def _load(self, stored: Array | Rows) -> None:
        self._stored = stored
        values, pattern = (stored.values, stored[:2]) if isinstance(stored, Rows) else (stored, ())
        self.core = core.Matrix(values, pattern, self._threads)
        self._finite, self._sorted, self._asymmetry, *self._worst, self.bad_diagonal = (
            self.core.survey()
        )

    def as_matrix(self) -> Any:
        return self._stored.as_scipy() if isinstance(self._stored, Rows) else self._stored

    def succeed(self, earlier: CheckedMatrix) -> None:
        """Takes over the preconditioner of an earlier matrix of this size and dtype."""
        old, new = earlier._stored, self._stored
        if isinstance(old, Rows) and isinstance(new, Rows):
            self.core.succeed(earlier.core, all(map(np.array_equal, old[:2], new[:2], strict=True)))
        elif type(old) is type(new):
            self.core.succeed(earlier.core, True)

    def promoted(self, dtype: np.dtype[Any], *, sparse: bool) -> CheckedMatrix:
        return CheckedMatrix(self.as_matrix(), dtype, self._threads, private=False, sparse=sparse)

    def _refuse_if_unsuitable(self, given_dtype: np.dtype[Any]) -> None:
        if not self._finite:
            stored = self._stored
            if isinstance(stored, Rows):
                first = np.flatnonzero(~np.isfinite(stored.values))[0]
                i, j = (
                    int(np.searchsorted(stored.starts, first, "right")) - 1,
                    stored.columns[first],
                )
            else:
                i, j = np.argwhere(~np.isfinite(stored))[0].tolist()
            raise UnsuitableMatrixError(f"A must be finite, but A[{i}, {j}] is {self._entry(i, j)}")
        if self._asymmetry and not self.core.symmetric(max(np.finfo(given_dtype).eps, 2.0**-52)):
            i, j = self._worst
            kind = "Hermitian" if given_dtype.kind == "c" else "symmetric"
            raise UnsuitableMatrixError(
                f"A is not {kind}: A[{i}, {j}] is {self._entry(i, j)}, but A[{j}, {i}] is "
                f"{self._entry(j, i)}. If only one triangle is stored, add the other."
            )

    def _entry(self, i: int, j: int) -> object:
        if not isinstance(self._stored, Rows):
            return self._stored[i, j]
        row = slice(*self._stored.starts[i : i + 2])
        return self._stored.values[row][self._stored.columns[row] == j].sum()


def _nonzeros(A: Array, dtype: np.dtype[Any]) -> Rows:
    rows, columns = np.nonzero(A)
    starts = np.searchsorted(rows, np.arange(len(A) + 1))
    return Rows(starts, columns.astype(np.int32), A[rows, columns].astype(dtype))
