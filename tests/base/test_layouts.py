"""Each layout's product against SciPy's."""

from importlib import import_module

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from conjgrad._base.extension import SUPPORTED
from scipy import sparse
from systems import gram, laplacian


def symmetric(size, rows, columns):
    values = np.random.default_rng(size).standard_normal(len(rows))
    half = sparse.coo_array((values, (rows, columns)), shape=(size, size))
    return sparse.csr_array(half + half.T)


def scattered(size, count):
    return symmetric(size, *np.random.default_rng(count).integers(size, size=(2, count)))


def nearby(size, count):
    random = np.random.default_rng(count)
    rows = random.integers(size - 500, size=count)
    return symmetric(size, rows, rows + random.integers(500, size=count))


def banded(size, *offsets):
    rows = np.concatenate([np.arange(size - offset) for offset in offsets])
    return symmetric(size, rows, rows + np.repeat(offsets, [size - offset for offset in offsets]))


PATTERNS = {
    "one entry": symmetric(1, [0], [0]),
    "no entries": sparse.csr_array((6, 6)),
    "empty rows": scattered(600, 100),
    "scattered": scattered(3006, 20_000),
    "scattered far": scattered(70_002, 100_000),
    "nearby": nearby(40_002, 200_000),
    "one dense row": symmetric(4098, np.full(4098, 17), np.arange(4098)) + banded(4098, 0),
    "far offsets": banded(72_000, 0, 1, 2047, 2049, 66_000, 71_999),
    "many offsets": banded(5004, *range(0, 90, 3)),
    "no diagonal": banded(258, 1, 7),
    "blocks": sparse.csr_array(sparse.kron(gram(1000), np.ones((6, 6)) + np.eye(6))),
    "stencil": laplacian(12, 13, 14),
    **{f"{size} rows": scattered(size, 3 * size) for size in (2, 3, 7, 9, 255, 257)},
}
NO_FEW_DIAGONALS = {
    "scattered",
    "scattered far",
    "nearby",
    "one dense row",
    "blocks",
    "255 rows",
    "257 rows",
}
each_isa = pytest.mark.parametrize("isa", SUPPORTED)


def stored(isa, A):
    core = import_module(f"conjgrad._core_{isa}")
    if not sparse.issparse(A):
        return core.Matrix(A, 3)
    A.sum_duplicates()
    return core.Matrix(A.indptr.astype(np.int64), A.indices.astype(np.int32), A.data, 3)


def assert_multiplies(matrix, A):
    x = np.random.default_rng(1).standard_normal(2 * A.shape[0])
    x = (x.view(complex) if A.dtype.kind == "c" else x[::2]).astype(A.dtype)
    y, dot = matrix.multiply(x, 1)
    rounding = 64 * np.finfo(A.dtype).eps * (abs(A) @ abs(x))
    expected = A @ x.astype(np.promote_types(A.dtype, float))
    assert (np.abs(y - expected) <= rounding).all()
    assert_allclose(dot, np.vdot(x, expected).real, rtol=0, atol=rounding @ abs(x))
    threaded, threaded_dot = matrix.multiply(x, 3)
    assert_array_equal(threaded, y)
    assert threaded_dot == dot


@each_isa
@pytest.mark.parametrize("dtype", ["f8", "f4"])
@pytest.mark.parametrize(
    "layout", ["csr", "slices", "mirrored slices", "diagonals", "blocks2", "blocks3"]
)
@pytest.mark.parametrize("pattern", PATTERNS)
def test_sparse_layouts(isa, dtype, layout, pattern):
    A = PATTERNS[pattern].astype(dtype)
    matrix = stored(isa, A)
    if matrix.convert(layout, np.zeros(A.shape[0], dtype), 3) or layout == "csr":
        assert layout.startswith(matrix.layout)
        assert_multiplies(matrix, A)
    elif layout == "diagonals":
        assert pattern in NO_FEW_DIAGONALS
    elif layout == "mirrored slices":
        assert A.nnz == 0
    else:
        assert A.shape[0] % int(layout[-1]) or A.nnz == 0


@each_isa
@pytest.mark.parametrize("dtype", ["f8", "f4", "c16", "c8"])
@pytest.mark.parametrize("size", [1, 2, 3, 4, 5, 63, 66, 701])
@pytest.mark.parametrize("form", ["sparse", "dense", "dense, triangles differing"])
def test_dense_and_complex(isa, dtype, size, form):
    A = gram(size, dtype=dtype)
    if form != "sparse":
        A = A.toarray() + np.ones((size, size), dtype)
        A[0, -1] += "differing" in form
    assert_multiplies(stored(isa, A), A)


@each_isa
@pytest.mark.parametrize(("dtype", "size"), [("f8", 2_801), ("c16", 2_003)])
def test_a_dense_matrix_too_large_for_the_cache(isa, dtype, size):
    phases = np.exp(1j * np.arange(size)) if dtype == "c16" else np.cos(np.arange(size))
    A = np.outer(phases, phases.conj())
    assert_multiplies(stored(isa, A), A)
    A[0, -1] += 1
    assert_multiplies(stored(isa, A), A)


@pytest.mark.parametrize(
    ("A", "layout"),
    [
        (laplacian(30, 30, 30), "diagonals"),
        (PATTERNS["blocks"], "blocks"),
        (gram(9001), "slices"),
        (nearby(300_001, 2_000_000), "mirrored slices"),
    ],
)
def test_the_layout_suits_the_matrix(A, layout):
    matrix = stored(SUPPORTED[-1], A)
    matrix.convert("", np.zeros(A.shape[0]), 2)
    assert matrix.layout == layout


def test_one_triangle_does_not_stand_for_a_matrix_that_is_not_symmetric():
    A = laplacian(40, 40)
    A[0, 1] *= 1 + 1e-9
    matrix = stored(SUPPORTED[-1], A)
    matrix.convert("", np.zeros(1600), 2)
    assert_multiplies(matrix, A)
