"""Seeded random problems, with one oracle: a success must survive an independent check."""

from itertools import count

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import sparse
from scipy.sparse.linalg import aslinearoperator

from conjgrad import least_squares, minimize, solve
from surfaces import FAST, KINDS, SLOW, assert_describes_one_point, scaled, soft_bowl, spd_matrix

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")


@pytest.mark.parametrize("seed", range(300))
def test_success_means_the_minimum(seed):
    random = np.random.default_rng(seed)
    method = (FAST + SLOW)[seed % len(FAST + SLOW)]
    size, single = random.choice([1, 2, 3, 7, 20, 45]), random.random() < 0.3
    condition = 10 ** random.uniform(0, 3 if single else 8)
    spread = random.choice([0, 0, 1 if single else 4])
    units = 10 ** (random.uniform(-6, 6) + random.uniform(-spread, spread, size))
    bowl, centre = soft_bowl(size, condition, seed)
    offset = random.choice([0, 1, -1e3])
    fun = scaled(lambda x: (bowl(x)[0] + offset, bowl(x)[1]), 10 ** random.uniform(-9, 9), units)
    x0 = units * random.standard_normal(size) * random.choice([0, 1, 30])

    result = minimize(
        fun, x0.astype("f4" if single else "f8"), jac=True, method=method, maxiter=3000
    )
    assert_describes_one_point(result, fun)
    if result.success:
        # Each variable is right in its own units, or else beside the largest, as the test promises.
        allowed = 2e-2 * units if single else np.maximum(1e-4 * units, 1e-6 * units.max())
        assert (np.abs(result.x - units * centre) <= allowed).all()
    else:
        assert method in SLOW or condition > 1e4 or spread > 0, result


@pytest.mark.parametrize("method", KINDS, ids=str)
@pytest.mark.parametrize("fault", ["nan value", "inf value", "nan gradient", "inf gradient"])
def test_one_bad_evaluation_at_any_point_of_a_run(method, fault):
    fun, centre = soft_bowl(4, 5)
    bad, part = fault.split()

    def faulty(x, calls, when):
        value, gradient = fun(x)
        if next(calls) != when:
            return value, gradient
        return (float(bad), gradient) if part == "value" else (value, gradient + float(bad))

    for when in range(1, minimize(fun, np.zeros(4), jac=True, method=method).nfev):
        result = minimize(faulty, np.zeros(4), args=(count(), when), jac=True, method=method)
        assert_describes_one_point(result, fun)
        assert result.success
        assert_allclose(result.x, centre, atol=1e-6)


def disguised(array, random):
    """The same values, in another layout."""
    return [
        array,
        np.asfortranarray(array),
        np.repeat(array, 2, axis=-1)[..., ::2],
        np.flip(np.flip(array).copy()),
        array.astype(array.dtype.newbyteorder()),
    ][random.integers(5)]


@pytest.mark.parametrize("seed", range(200))
def test_a_solves_success_means_its_residual(seed):
    random = np.random.default_rng(seed)
    size, dtype = random.choice([1, 2, 9, 64, 150]), random.choice(["f4", "f8", "c8", "c16"])
    roots = sparse.random(size, size, random.choice([0.02, 0.2, 1]), random_state=seed).toarray()
    roots = roots * np.exp(2j * roots) if dtype[0] == "c" else roots
    units = 10 ** random.uniform(-1, 1, size) * 10 ** random.uniform(-6, 6)
    shift = random.choice([1, 1e-2, 1e-5, 0, -0.05])
    A = (np.outer(units, units) * (roots @ roots.conj().T + shift * np.eye(size))).astype(dtype)
    A = np.triu(A, 1) + np.triu(A, 1).conj().T + np.diag(A.diagonal().real)
    b = (10 ** random.uniform(-9, 9) * random.standard_normal((size, 2)[: 1 + seed % 2])).astype(
        dtype
    )
    form = random.choice(["dense", "csr", "csc", "coo", "bsr"])
    given = disguised(A, random) if form == "dense" else sparse.csr_array(A).asformat(form)

    preconditioner = ["auto", "jacobi", "ic", None][random.integers(4)]
    result = solve(
        given,
        disguised(b, random),
        preconditioner=preconditioner,
        method=["cg", "sd"][seed % 7 == 0],
    )
    residual = np.linalg.norm(b - A.astype(complex) @ result.x, axis=0)
    allowed = (1e-4 if dtype in ("f4", "c8") else 1e-8) * np.linalg.norm(b.astype(complex), axis=0)
    if result.success:
        assert np.all(residual <= 1.01 * allowed)
    else:
        assert shift < 1 or seed % 7 == 0 or dtype in ("f4", "c8"), result


@pytest.mark.parametrize("seed", range(150))
def test_a_fits_success_means_the_least_squares_solution(seed):
    random = np.random.default_rng(seed)
    size = random.choice([1, 2, 5, 20, 70])
    rows, single = size + random.choice([0, 3, 3000]), seed % 4 == 0
    matrix = random.standard_normal((rows, size)) * (random.random((rows, size)) < 0.6) + np.eye(
        rows, size
    )
    matrix = matrix @ spd_matrix(size, 10 ** random.uniform(0, 1 if single else 4), seed)
    b, units = random.standard_normal(rows), 10 ** random.uniform(-5, 5, size)
    scaled_matrix, unit = matrix / units, 10 ** random.uniform(-8, 8)
    form = [None, lambda J: disguised(J, random), sparse.csc_array, aslinearoperator][
        random.integers(4)
    ]
    x0 = (units * random.standard_normal(size)).astype("f4" if single else "f8")

    fit = least_squares(
        lambda x: unit * disguised(scaled_matrix @ x - b, random),
        disguised(x0, random),
        jac=form and (lambda x: form(unit * scaled_matrix)),
    )
    assert fit.success
    best = matrix @ np.linalg.lstsq(matrix, b, rcond=None)[0]
    assert_allclose(scaled_matrix @ fit.x, best, atol=1e-3 if single else 1e-6)
