import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import optimize, sparse
from scipy.sparse.linalg import LinearOperator, aslinearoperator, lsmr

from conjgrad import Status, lstsq
from systems import normal

each_form = pytest.mark.parametrize(
    "form", [np.array, sparse.csc_array, sparse.coo_array, aslinearoperator]
)


@each_form
@pytest.mark.parametrize("shape", [(60, 20), (20, 60), (30, 30), (1, 1), (9, 1)])
@pytest.mark.parametrize("damp", [0, 0.5])
@pytest.mark.parametrize("dtype", ["f8", "f4", "c16"])
def test_it_is_the_pseudoinverse(form, shape, damp, dtype):
    A = normal(shape) + 3 * np.eye(*shape) + (1j * normal(shape, 1) if dtype == "c16" else 0)
    A, b = A.astype(dtype), normal(shape[0], 2).astype(dtype)
    result = lstsq(form(A), b, damp=damp)
    expected = np.linalg.pinv(np.r_[A, damp * np.eye(shape[1])])[:, : shape[0]] @ b
    assert (result.success, result.x.dtype) == (True, dtype)
    assert_allclose(
        result.x, expected, atol=(2e-2 if dtype == "f4" else 2e-6) * np.abs(expected).max()
    )
    assert result.residual_norm == pytest.approx(
        np.linalg.norm(b - A @ result.x), rel=1e-4, abs=1e-5
    )


@pytest.mark.parametrize("damp", [0, 0.7])
def test_the_iterates_are_lsmrs(damp):
    A, b = normal((50, 20)), normal(50, 1)
    history = lstsq(A, b, damp=damp, maxiter=6, history="path").history
    for steps in range(1, 7):
        x, _, _, norm, *_ = lsmr(A, b, damp, maxiter=steps)
        assert_allclose(history.x[steps], x)
        assert history.residual_norm[steps] == pytest.approx(norm)


@pytest.mark.parametrize("form", [np.array, sparse.csr_array])
def test_columns_are_scaled_only_where_that_keeps_the_answer(form):
    units, b = 10 ** np.linspace(-3, 3, 40), normal(200, 1)
    A = normal((200, 40)) * units
    result = lstsq(form(A), b)
    assert (result.success, result.preconditioner, result.nit < 40) == (True, "jacobi", True)
    assert_allclose(result.x * units, np.linalg.lstsq(A / units, b)[0], atol=1e-6)
    A = np.c_[normal((200, 5)), 100 * normal((200, 5))[:, 0], np.zeros(200)]
    result = lstsq(form(A), b)
    assert (result.success, result.preconditioner) == (True, None)
    assert_allclose(result.x, np.linalg.pinv(A) @ b, atol=1e-7)


def test_the_condition_number_is_not_squared():
    U, V = (np.linalg.qr(normal((rows, 8), rows))[0] for rows in (50, 8))
    A = U * np.geomspace(1, 1e-9, 8) @ V
    result = lstsq(A, A @ np.ones(8), rtol=1e-14)
    assert result.success
    assert_allclose(result.x, 1, atol=1e-4)


@each_form
@pytest.mark.parametrize("seed", range(12))
def test_bounds(form, seed):
    shape, damp = [(80, 30), (30, 50)][seed % 2], 0.3 * (seed % 3)
    A, b = normal(shape, seed) + seed % 4, normal(shape[0], 1)
    lower, upper = np.where(np.arange(shape[1]) % 5, 0, -np.inf), 0.1
    result = lstsq(form(A), b, damp=damp, bounds=(lower, upper))
    whole, target = np.r_[A, damp * np.eye(shape[1])], np.r_[b, np.zeros(shape[1])]
    least = optimize.lsq_linear(whole, target, (lower, upper), "bvls", 1e-14).cost
    assert result.success, result.message
    assert np.all((result.x >= lower) & (result.x <= upper))
    assert np.sum((whole @ result.x - target) ** 2) / 2 == pytest.approx(least, rel=1e-9)


@pytest.mark.parametrize("form", [np.array, sparse.csr_array])
@pytest.mark.parametrize(("of_A", "of_b"), [(1e200, 1), (1e-200, 1), (1, 1e200), (1e-200, 1e-200)])
def test_the_edges_of_the_float_range(form, of_A, of_b):
    A, b = normal((30, 8)), normal(30, 1)
    result = lstsq(form(of_A * A), of_b * b)
    assert result.success
    assert_allclose(result.x / (of_b / of_A), np.linalg.lstsq(A, b)[0], atol=1e-7)


def test_columns_guesses_and_limits():
    A, B = normal((40, 25)), normal((40, 3), 1) * [1, 0, 1]
    result = lstsq(A, B)
    assert_allclose(result.x, np.linalg.lstsq(A, B)[0], atol=1e-6)
    assert result.nit[1] == 0
    assert lstsq(A, B, result.x).nit.max() <= 2
    assert lstsq(A, B, maxiter=2).status == Status.MAX_ITERATIONS
    assert lstsq(A, B, maxtime=0).status == Status.MAX_TIME
    assert lstsq(A, B[:, 0], rtol=0).residual_norm == pytest.approx(result.residual_norm[0])
    assert lstsq(np.zeros((40, 2)), B[:, 0]).success
    broken = LinearOperator((40, 25), lambda v: A @ v * np.nan, A.T.dot, dtype=float)
    assert not lstsq(broken, B[:, 0]).success


def test_the_same_bits_at_any_thread_count():
    A = sparse.random_array((60_000, 20_000), density=3e-4, rng=0)
    assert_array_equal(*(lstsq(A, normal(60_000), threads=count).x for count in (1, 3)))


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"A": np.ones(3)}, "A must be a matrix"),
        ({"A": [[np.nan, 1]] * 3}, "A must be finite"),
        ({"A": sparse.csr_array([[np.inf, 1]] * 3)}, "must be finite"),
        ({"b": np.ones(2)}, r"b must have shape \(3,\)"),
        ({"x0": np.ones(3)}, r"x0 must have shape \(2,\)"),
        ({"damp": -1}, "damp must be at least 0"),
        ({"b": [1j] * 3, "bounds": (0, 1)}, "need a real problem"),
    ],
)
def test_bad_arguments(options, words):
    with pytest.raises(ValueError, match=words):
        lstsq(**{"A": np.ones((3, 2)), "b": np.ones(3), **options})
