"""Test matrices, and an independent check of a solve."""

import os
from pathlib import Path

import numpy as np
import pytest
import scipy.io
from scipy import sparse


def laplacian(*sides, neumann=False):
    A = sparse.csr_array((1, 1))
    for side in sides:
        difference = sparse.diags_array(
            [1.0, -1.0], offsets=[0, -1], shape=(side + 1, side)
        ).tocsr()
        difference = difference[1:-1] if neumann else difference
        A = sparse.kronsum(A, difference.T @ difference, format="csr")
    return sparse.csr_array(A)


def gram(size, per_row=4, seed=0, dtype=float, shift=0.1):
    """BᴴB plus a shift, for a random banded B: positive definite, but not diagonally dominant."""
    random = np.random.default_rng(seed)
    rows = np.repeat(np.arange(size), per_row)
    columns = (rows + random.integers(-20, 21, rows.size)).clip(0, size - 1)
    values = random.standard_normal(rows.size)
    if np.dtype(dtype).kind == "c":
        values = values + 1j * random.standard_normal(rows.size)
    B = sparse.csr_array((values, (rows, columns)), shape=(size, size))
    A = sparse.csr_array(B.conj().T @ B + shift * sparse.eye_array(size), dtype=dtype)
    A.sum_duplicates()
    return A


def normal(size, seed=0):
    return np.random.default_rng(seed).standard_normal(size)


def residual_norm(A, b, x):
    """In double precision, and scaled so that its squares stay in range."""
    residual = np.asarray(b) - A @ x.astype(np.promote_types(x.dtype, float))
    largest = np.abs(residual).max() or 1
    return largest * np.linalg.norm(residual / largest)


def assert_solves(result, A, b, rtol=1e-8):
    assert result.success, result.message
    actual = residual_norm(A, b, result.x)
    assert actual <= rtol * residual_norm(A, b, 0 * result.x)
    assert result.residual_norm == pytest.approx(
        actual, rel=0.05, abs=1e-14 * float(np.abs(b).max())
    )


def assert_same_solve(a, b):
    np.testing.assert_array_equal(a.x, b.x)
    assert (a.nit, a.status, a.preconditioner) == (b.nit, b.status, b.preconditioner)


DATA = os.environ.get("CONJGRAD_DATA", "")
PUBLIC = (
    *("1138_bus", "Dubcova1", "G2_circuit", "Muu", "aft01", "bcsstk13", "bcsstk14", "bcsstk16"),
    *("bcsstk17", "bcsstk25", "bodyy6", "bundle1", "jnlbrng1", "nos3", "nos7", "s3rmt3m3"),
    *("shallow_water1", "wathen120"),
)


def public(name):
    if not DATA:
        pytest.skip("CONJGRAD_DATA is not set")
    return scipy.io.mmread(Path(DATA, "matrices", f"{name}.mtx.gz"), spmatrix=False)
