"""Square roots of JᵀJ and of its inverse."""

from typing import Any

import numpy as np

from conjgrad._base.arguments import Array
from conjgrad._base.sparse import is_sparse
from conjgrad._fit.jacobians import operator_entries

BLOCK_ENTRIES = 2**22


def triangle(jacobian: Any) -> Array:
    """The R of a QR, from a block of rows at a time."""
    matrix: Any = operator_entries(jacobian) if hasattr(jacobian, "matvec") else jacobian
    rows, size = matrix.shape
    root: Any = np.empty((0, size))
    step = max(BLOCK_ENTRIES // size, 2 * size)
    for first in range(0, rows, step):
        block = matrix[first : first + step]
        root = np.linalg.qr(np.vstack([root, block.toarray() if is_sparse(block) else block]), "r")
    return np.asarray(root)


def inverse_factor(root: Array, accuracy: Array) -> tuple[Array, int]:
    """An F with F Fᵀ = (RᵀR)⁻¹ and NaN rows for undetermined parameters, and the rank."""
    # Each column is measured in units of its own error, so a singular value near 1 is all error.
    errors = np.hypot.reduce(root, axis=0, initial=0) * accuracy
    errors[errors == 0] = 1
    _, values, directions = np.linalg.svd(root / errors)
    rank = int(np.sum(values > 4))
    factor = directions[:rank].T / values[:rank]
    # Errors tilt the null space toward each parameter, but only by about its own row of the factor.
    in_null_space = np.linalg.norm(directions[rank:], axis=0)
    undetermined = (in_null_space > 10 * np.linalg.norm(factor, axis=1)) | (in_null_space > 0.1)
    factor = factor / errors[:, np.newaxis] if rank else np.empty((len(errors), 1))
    factor[undetermined] = np.nan
    return factor, rank
