"""Systems and inputs on which solvers go wrong. These also run under the sanitizers."""

import copy
from functools import partial

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from scipy.sparse.linalg import aslinearoperator

import conjgrad.scipy
from conjgrad import LinearSystem, Status, solve
from surfaces import spd_matrix
from systems import assert_same_solve, assert_solves, gram, laplacian, normal, public, residual_norm

WAYS = {
    "auto": lambda A, b, **options: solve(A, b, **options),
    "none": lambda A, b, **options: solve(A, b, preconditioner=None, **options),
    "ic": lambda A, b, **options: solve(A, b, preconditioner="ic", **options),
    **{
        name: partial(solve, preconditioner=name)
        for name in ("amg", "cholesky", "approximate-cholesky")
    },
    "dense": lambda A, b, **options: solve(A.toarray(), b, **options),
    "operator": lambda A, b, **options: solve(aslinearoperator(A), b, **options),
}
each_way = pytest.mark.parametrize("way", WAYS.values(), ids=WAYS)


@each_way
@pytest.mark.parametrize("b", [np.ones(500), normal(500), np.linspace(0, 1, 500)])
def test_float32_past_its_precision(way, b):
    A, b = laplacian(500).astype("f4"), b.astype("f4")
    result = way(A, b, rtol=1e-6)
    assert result.x.dtype == np.float32
    if result.success:
        assert residual_norm(A, b, result.x) <= 1e-6 * np.linalg.norm(b)
    else:
        assert result.status == Status.STAGNATION
        assert residual_norm(A, b, result.x) < 5e-3 * np.linalg.norm(b)


@each_way
def test_rtol_zero_ends_at_the_limit_of_precision(way):
    A, b = gram(300), normal(300)
    result = way(A, b, rtol=0)
    assert result.status == Status.STAGNATION
    assert residual_norm(A, b, result.x) < 1e-14 * np.linalg.norm(b)


@each_way
def test_nothing_or_next_to_nothing_to_do(way):
    A, x = gram(20), normal(20)
    for result, expected in [(way(A, np.zeros(20), x0=x), 0), (way(A, A @ x, x0=x), x)]:
        assert (result.success, result.nit) == (True, 0)
        assert "no step was taken" in result.message
        assert_array_equal(result.x, expected)
        assert not np.shares_memory(result.x, x)
    x = x.astype(np.float32).astype(float)  # which multigrid's cycle holds exactly
    result = way(sparse.eye_array(20), x, rtol=0)
    assert (result.success, result.nit) == (True, 1)
    assert_array_equal(result.x, x)


@each_way
def test_maxiter_zero_is_no_success(way):
    result = way(gram(20), np.ones(20), maxiter=0)
    assert (result.status, result.nit) == (Status.MAX_ITERATIONS, 0)
    assert result.residual_norm == pytest.approx(np.sqrt(20))


@each_way
@pytest.mark.parametrize(("dtype", "edge"), [("f8", 1e303), ("f4", 1e33)])
@pytest.mark.parametrize(
    "powers", [(0, 1), (0, -1), (1, 0), (-1, 0), (1, 1), (-1, -1), (0.4, -0.5)]
)
def test_the_edges_of_the_float_range(way, dtype, edge, powers):
    A, b = gram(100, shift=1), normal(100)
    of_A, of_b = (edge**power for power in powers)
    result = way((of_A * A).astype(dtype), (of_b * b).astype(dtype))
    assert result.success, result.message
    expected = np.linalg.solve(A.toarray(), b)
    assert_allclose(result.x / (of_b / of_A), expected, atol=1e-6 if dtype == "f8" else 1e-2)


@each_way
@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@pytest.mark.parametrize("power", [200, -200])
def test_a_solution_beyond_the_float_range_is_no_success(way, power):
    result = way(10.0**-power * gram(20), 10.0**power * np.ones(20))
    assert not result.success
    assert np.isfinite(result.x).all()


@pytest.mark.parametrize("form", [sparse.csr_array, sparse.csc_array, np.array, np.asfortranarray])
def test_an_asymmetric_matrix_is_refused_by_entry(form):
    A = laplacian(100).toarray()
    A[70, 3] = 1e-4
    with pytest.raises(ValueError, match=r"not symmetric: .*A\[70, 3\] is 0.0001"):
        solve(form(A), np.ones(100))
    circulant = laplacian(100).toarray() + 0.1 * np.roll(np.eye(100), 1, axis=0)
    for bad in (np.triu(A), np.tril(A), circulant):
        with pytest.raises(ValueError, match="not symmetric"):
            LinearSystem(form(bad))
    for bad in ([[2, 1j], [1j, 2]], [[2 + 1j, 0], [0, 2]]):
        with pytest.raises(ValueError, match="not Hermitian"):
            solve(form(np.array(bad)), np.ones(2))


def test_public_matrices_that_are_not_spd():
    with pytest.raises(ValueError, match=r"not symmetric: A\[\d+, \d+\]"):
        solve(public("not_spd/epb1"), np.ones(14734))
    assert solve(public("not_spd/c-36"), np.ones(7479)).status == Status.INDEFINITE_MATRIX


@pytest.mark.parametrize("form", [sparse.csr_array, sparse.csc_array, np.array, np.asfortranarray])
@pytest.mark.parametrize("noise", [2e-16, 1e-13, 1e-10])
@pytest.mark.parametrize(
    "preconditioner", ["auto", "ic", "amg", "cholesky", "approximate-cholesky"]
)
def test_the_residual_is_that_of_the_matrix_as_given(form, noise, preconditioner):
    A, b = laplacian(24, 25), normal(600)
    A.data *= 1 + noise * normal(A.nnz)
    result = solve(form(A.toarray()), b, rtol=1e-12, preconditioner=preconditioner)
    assert_solves(result, A, b, 1e-12)


@each_way
@pytest.mark.parametrize(
    "A",
    [
        [[1, 0], [0, -1]],
        [[0, 1], [1, 0]],
        [[1, 2], [2, 1]],
        [[-1, 2], [2, -1]],
        laplacian(20, 20) - sparse.eye_array(400),
    ],
)
def test_an_indefinite_matrix_is_named(way, A):
    A = sparse.csr_array(A)
    result = way(A, normal(A.shape[0], 3))
    assert result.status == Status.INDEFINITE_MATRIX
    assert "matrix is not positive definite" in result.message
    assert np.isfinite(result.x).all()


@pytest.mark.parametrize("A", [sparse.diags_array([1.0, -1]), lambda v: v * [1, -1]])
def test_a_first_direction_of_zero_curvature(A):
    assert solve(A, [1, 1]).status == Status.INDEFINITE_MATRIX


@pytest.mark.parametrize("inverse", [np.negative, np.zeros_like, lambda r: r * np.sign(normal(50))])
def test_an_indefinite_preconditioner_is_named(inverse):
    result = solve(gram(50), np.ones(50), preconditioner=inverse)
    assert result.status == Status.INDEFINITE_PRECONDITIONER
    assert "preconditioner is not positive definite" in result.message


@each_way
@pytest.mark.parametrize("sides", [(2,), (200,), (25, 30), (8, 9, 10)])
@pytest.mark.parametrize("dtype", ["f8", "f4"])
def test_a_singular_matrix(way, sides, dtype):
    A = laplacian(*sides, neumann=True).astype(dtype)
    b = (A @ normal(A.shape[0])).astype(dtype)
    assert_solves(way(A, b), A, b, 1e-8 if dtype == "f8" else 1e-4)
    for excess in (0.01, 1):
        result = way(A, b + np.dtype(dtype).type(excess))
        assert result.status == Status.INCONSISTENT
        assert result.residual_norm <= np.linalg.norm(b + excess) * (1 + 1e-6)


@each_way
@pytest.mark.parametrize("seed", range(10))
def test_an_inconsistent_system_whose_entries_are_rounded(way, seed):
    random = np.random.default_rng(seed)
    weights = -sparse.triu(laplacian(30, 30), 1, format="csr")
    weights.data *= random.uniform(1, 10, weights.nnz)
    weights = weights + weights.T
    A = sparse.diags_array(weights.sum(axis=1)) - weights
    assert way(A, 1 + normal(900, seed)).status == Status.INCONSISTENT


@pytest.mark.parametrize(("dtype", "penalty"), [("f4", 1e30), ("f8", 1e30), ("f8", 1e200)])
@pytest.mark.parametrize(
    "preconditioner", ["auto", "ic", "amg", "cholesky", "approximate-cholesky"]
)
def test_boundary_values_held_by_a_penalty(dtype, penalty, preconditioner):
    A = (laplacian(20, 20) + sparse.diags_array(penalty * (np.arange(400) < 20))).astype(dtype)
    b = np.ones(400, dtype)
    assert_solves(solve(A, b, preconditioner=preconditioner), A, b, 1e-4 if dtype == "f4" else 1e-8)


@pytest.mark.parametrize(("size", "smoothing"), [(1000, 1e7), (4900, 1e6)])
def test_a_stiff_band_matrix_gets_its_factor(size, smoothing):
    second = sparse.diags_array([1.0, -2, 1], offsets=[0, 1, 2], shape=(size - 2, size))
    A, b = sparse.eye_array(size) + smoothing * second.T @ second, normal(size)
    result = solve(A, b, rtol=1e-7)
    assert_solves(result, A, b, 1e-7)
    assert result.nit < 2000


@each_way
def test_rows_of_zeros(way):
    A = sparse.block_diag([gram(10), sparse.csr_array((2, 2))], format="csr")
    b = A @ normal(12)
    assert_solves(way(A, b), A, b)
    assert way(A, b + 1).status == Status.INCONSISTENT
    assert way(sparse.csr_array((3, 3)), np.ones(3)).status == Status.INCONSISTENT


@each_way
def test_bad_scaling_is_not_taken_for_singularity(way):
    A = sparse.diags_array([1, 1e-20, 1e-10])
    assert_solves(way(A, np.ones(3)), A, np.ones(3))


def test_a_product_that_is_not_finite():
    assert solve(lambda v: v * np.nan, np.ones(3)).status == Status.NOT_FINITE


def untidy(A):
    """Every entry split in two, plus stored zeros, with each row's order reversed."""
    entries, size = A.tocoo(), A.shape[0]
    rows = np.r_[entries.row, entries.row, np.arange(size)]
    columns = np.r_[entries.col, entries.col, np.zeros(size, int)]
    values = np.r_[entries.data - 1, np.ones(A.nnz), np.zeros(size)]
    order = np.lexsort((-columns, rows))
    starts = np.searchsorted(rows[order], np.arange(size + 1))
    return sparse.csr_array((values[order], columns[order], starts), A.shape)


def with_attributes(A, **attributes):
    A = copy.deepcopy(A)
    for name, value in attributes.items():
        setattr(A, name, value(getattr(A, name)))
    return A


def wide(indices):
    return indices.astype(np.int64)


SPARSE_FORMS = {
    **{name: lambda A, name=name: A.asformat(name) for name in ("csc", "coo", "dia", "lil", "dok")},
    "bsr": lambda A: A.tobsr((2, 3)),
    "matrix": sparse.csr_matrix,
    "untidy": untidy,
    "untidy csc": lambda A: untidy(A).T,
    "untidy coo": lambda A: untidy(A).tocoo(),
    "int64 indices": lambda A: with_attributes(A, indices=wide, indptr=wide),
    "integers": lambda A: A.astype(np.int8),
    "strided": lambda A: with_attributes(A, data=lambda a: np.repeat(a, 2)[::2]),
    "big-endian": lambda A: with_attributes(A, data=lambda a: a.astype(">f8")),
    "spare room": lambda A: with_attributes(
        A, data=lambda a: np.r_[a, np.nan], indices=lambda a: np.r_[a, -5]
    ),
}


@pytest.mark.parametrize("form", SPARSE_FORMS)
def test_forms_of_a_sparse_matrix(form):
    A, b = laplacian(4, 6), normal(24)
    given = SPARSE_FORMS[form](A)
    before = copy.deepcopy(given)
    assert_allclose(solve(given, b).x, solve(A, b).x, rtol=0, atol=1e-13)
    assert_allclose(LinearSystem(given).solve(b).x, solve(A, b).x, rtol=0, atol=1e-13)
    for name in {"data", "indices", "indptr", "coords"} & vars(before).keys():
        assert_array_equal(vars(given)[name], vars(before)[name])


@pytest.mark.parametrize(
    "form", [np.ndarray.tolist, np.asfortranarray, np.int16, lambda a: np.repeat(a, 2, axis=0)[::2]]
)
def test_forms_of_dense_input(form):
    A, b = laplacian(4, 6).toarray(), np.arange(24.0)
    assert_same_solve(solve(form(A), form(b), form(b)), solve(A, b, b))


@pytest.mark.parametrize("of_A", ["f4", "f8", "c8", "c16", "i4"])
@pytest.mark.parametrize("of_b", ["f4", "f8", "c8", "i8"])
@pytest.mark.parametrize("form", [sparse.csc_array, np.asfortranarray])
def test_dtypes_promote(of_A, of_b, form):
    A = (
        gram(30, dtype=of_A, shift=9).toarray()
        if of_A != "i4"
        else (laplacian(30) + sparse.eye_array(30)).toarray().astype("i4")
    )
    b = np.arange(30).astype(of_b)
    for result in (solve(form(A), b), LinearSystem(form(A)).solve(b)):
        assert result.x.dtype == np.result_type(of_A, of_b, 1.0)
        assert_solves(result, A, b, 1e-4 if result.x.dtype.char in "fF" else 1e-8)


def setting(index, value, dtype=None):
    def change(array):
        array = array.astype(dtype or array.dtype)
        array[index] = value
        return array

    return change


BROKEN_COMPRESSED = [
    {"indices": setting(3, 24)},
    {"indices": setting(3, -1)},
    {"indices": setting(-1, 2**31 - 1)},
    {"indices": setting(3, 2**32 + 1, np.int64)},
    {"indices": lambda a: a[:-1]},
    {"indices": lambda a: a + 0.5},
    {"indptr": setting(0, 1)},
    {"indptr": setting(0, -4)},
    {"indptr": setting(3, 10**6)},
    {"indptr": setting(-1, 10**6)},
    {"indptr": setting(-1, -1)},
    {"indptr": lambda a: a[:-1]},
    {"indptr": lambda a: a[::-1]},
    {"data": lambda a: a[:-1]},
    {"data": lambda a: a[:-9], "indices": lambda a: a[:-9]},
]


@pytest.mark.parametrize(
    ("form", "damage"),
    [
        *((form, damage) for form in ("csr", "csc", "bsr") for damage in BROKEN_COMPRESSED),
        ("coo", {"row": setting(3, 24)}),
        ("coo", {"col": setting(3, -1)}),
        ("coo", {"data": lambda a: a[:-1]}),
        ("dia", {"offsets": lambda a: a[:-1]}),
        ("lil", {"rows": setting(0, [0, 1, 99])}),
        ("lil", {"rows": setting(0, [0])}),
    ],
)
def test_a_malformed_matrix_never_reaches_a_kernel(form, damage):
    A = with_attributes(laplacian(4, 6).asformat(form), **damage)
    for attempt in (solve, conjgrad.scipy.cg, lambda A, b: LinearSystem(A)):
        with pytest.raises(ValueError, match=r"^A"):
            attempt(A, np.ones(24))


@pytest.mark.parametrize("seed", range(100))
def test_random_damage_is_refused_or_harmless(seed):
    random, A = np.random.default_rng(seed), gram(40, seed=seed)
    array = (A.indices, A.indptr)[seed % 2]
    array[random.integers(array.size, size=2)] = random.integers(-2, array.max() + 3, size=2)
    try:
        result = solve(A, np.ones(40), preconditioner=["ic", "amg", "cholesky"][seed % 3])
    except ValueError:
        return
    assert_solves(result, A, np.ones(40))


def test_a_callback_cannot_break_the_indices_under_the_kernels():
    A, b = gram(200), normal(200)
    assert_solves(solve(A, b, callback=lambda _: A.indices.fill(10**9)), gram(200), b)


@pytest.mark.parametrize(
    ("options", "error", "words"),
    [
        ({"A": [[1, np.nan], [np.nan, 1]]}, ValueError, r"A must be finite, but A\[0, 1\] is nan"),
        ({"A": sparse.csc_array([[1, 0], [np.inf, 1]])}, ValueError, r"A\[1, 0\] is inf"),
        ({"A": np.ones((2, 3))}, ValueError, "A must be a square matrix"),
        ({"A": sparse.eye_array(2, 3)}, ValueError, "A must be a square matrix"),
        ({"A": np.ones(2)}, ValueError, "A must be a square matrix"),
        ({"A": "matrix"}, TypeError, "A must be an array of numbers"),
        ({"A": lambda v: v[:1]}, ValueError, "A's result has shape"),
        ({"A": lambda v: 1j * v}, TypeError, "A's result is complex"),
        ({"A": np.copy, "preconditioner": "ic"}, ValueError, "needs A's entries"),
        ({"b": np.ones(3)}, ValueError, r"b must have shape \(2,\) or \(2, k\)"),
        ({"b": [1, np.inf]}, ValueError, "b must be finite"),
        ({"b": np.ones((2, 0))}, ValueError, "b is empty"),
        ({"x0": np.ones(3)}, ValueError, "x0 has shape"),
        ({"x0": [np.nan, 0]}, ValueError, "x0 must be finite"),
        ({"method": "lbfgs"}, ValueError, "method must be one of 'cg', 'sd'"),
        ({"preconditioner": "ilu"}, ValueError, "preconditioner must be one of"),
        ({"preconditioner": np.eye(3)}, ValueError, "preconditioner has shape"),
        ({"preconditioner": 1}, TypeError, "preconditioner must be"),
        ({"rtol": -1}, ValueError, "rtol must be at least 0"),
        ({"atol": None}, TypeError, "atol must be a number"),
    ],
)
def test_bad_arguments(options, error, words):
    with pytest.raises(error, match=words):
        solve(**{"A": np.eye(2), "b": np.ones(2), **options})


@pytest.mark.parametrize("seed", range(150))
def test_success_means_a_small_true_residual(seed):
    random = np.random.default_rng(seed)
    size, dtype = random.choice([1, 2, 5, 17, 120]), random.choice(["f8", "f4", "c16"])
    condition, rtol = 10 ** random.uniform(0, 12), 10 ** random.uniform(-15, -2)
    A = spd_matrix(size, condition, seed) * 10 ** random.uniform(-9, 9)
    A, b = sparse.csr_array((A + A.T).astype(dtype)), normal(size, seed).astype(dtype)
    name = random.choice(list(WAYS)[:-1])
    result = WAYS[name](A, b, rtol=rtol, method="cg" if seed % 5 else "sd")
    actual, floor = residual_norm(A, b, result.x), 4e-16 * np.linalg.norm(abs(A) @ abs(result.x))
    assert abs(result.residual_norm - actual) <= floor + 1e-6 * actual
    if result.success:
        assert actual <= rtol * np.linalg.norm(b) + floor
    else:
        assert seed % 5 == 0 or condition * np.finfo(dtype).eps * 100 > rtol or condition > 1e7


def test_a_guess_beyond_the_working_dtype_is_refused():
    with pytest.raises(ValueError, match="x0 in float32"):
        solve(np.eye(2, dtype=np.float32), np.ones(2, np.float32), [1e300, 1])


def test_an_empty_name_is_no_preconditioner():
    with pytest.raises(ValueError, match="preconditioner"):
        solve(np.eye(2), np.ones(2), preconditioner="")
