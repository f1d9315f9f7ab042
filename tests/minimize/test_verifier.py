"""Points that pass a convergence test, and are no minimum."""

import numba
import numpy as np
import pytest
from numba import types
from numpy.testing import assert_allclose
from scipy import special

from conjgrad import Compiled, Status, minimize
from families import beside, in_units
from surfaces import half_square, rosenbrock

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")
methods = pytest.mark.parametrize("method", ["cg", "lbfgs"])


@methods
def test_a_large_variable_loosens_nothing(method):
    units = np.array([1, 1, 2e11])
    fun = in_units(lambda u: beside(rosenbrock, u), units)
    result = minimize(fun, [-1.2, 1, 2e11], jac=True, method=method)
    assert result.success
    assert_allclose(result.x, units, rtol=1e-7)


@pytest.mark.parametrize("given", [True, False])
def test_a_variable_leaves_its_bound(given):
    units = np.array([1e4, 1e-4])
    fun = in_units(lambda u: (np.sum((u - 1) ** 2), 2 * (u - 1)), units)
    result = minimize(
        fun if given else lambda x: fun(x)[0], [2e4, 0], jac=given, bounds=(None, [2e4, None])
    )
    assert result.success
    assert_allclose(result.x, units, rtol=1e-7)


@pytest.mark.parametrize("method", ["cg", "sd", "gd", "adam"])
@pytest.mark.parametrize("size", [1, 3, 1000])
def test_a_start_on_a_maximum_at_zero(method, size):
    result = minimize(
        lambda x: (np.sum((x * x - 1) ** 2), 4 * x * (x * x - 1)),
        np.zeros(size),
        jac=True,
        method=method,
    )
    assert result.success
    assert_allclose(np.abs(result.x), 1, rtol=1e-6)


@methods
@pytest.mark.parametrize("offset", [0, 1])
def test_an_infimum_is_named(method, offset):
    def fun(x):
        gradient = [2 * (x[0] - 1), special.expit(x[1])]
        return offset + (x[0] - 1) ** 2 + np.logaddexp(0, x[1]), gradient

    result = minimize(fun, [0, 0], jac=True, method=method)
    assert result.status == Status.NO_MINIMUM
    assert "as x[1] moves on" in result.message


@pytest.mark.parametrize("seed", range(12))
def test_differences_follow_the_noise_as_it_falls(seed):
    x0 = np.random.default_rng(seed).standard_normal(2)
    assert minimize(lambda x: x[0] ** 2 + np.logaddexp(0, x[1]), x0).status == Status.NO_MINIMUM


@methods
@pytest.mark.parametrize("offset", [0, 1])
@pytest.mark.parametrize("size", [1, 3, 400])
def test_a_set_of_minima_with_an_edge_is_a_success(method, offset, size):
    def squared_hinge(x):
        short = np.maximum(1 - x, 0)
        return offset + short @ short, -2 * short

    result = minimize(squared_hinge, np.full(size, -3.0), jac=True, method=method)
    assert result.success
    assert result.fun == pytest.approx(offset, abs=1e-14)


def test_noise_is_named():
    random = np.random.default_rng(0)
    result = minimize(lambda x: 1 + np.sum((x - 1) ** 2) + 1e-3 * random.standard_normal(), [3, 3])
    assert result.status == Status.PRECISION_LIMIT
    assert "noise" in result.message


def test_collinear_columns_in_float32():
    X = np.random.default_rng(0).standard_normal((500, 20), "f4")
    X[:, 1] = X[:, 0] + 0.005 * X[:, 1]
    result = minimize(half_square(X, X.sum(1) + X[:, 0]), np.zeros(20, "f4"), jac=True)
    assert result.success
    assert_allclose(result.x[:3], [2, 1, 1], atol=1e-3)


def test_a_parabola_in_unix_time():
    u = np.linspace(-1, 1, 100)
    fun = half_square(np.vander(1.7e9 + 43200 * (u + 1), 3), np.cos(2 * u) + u)
    result = minimize(fun, np.zeros(3), jac=True)
    assert result.fun == pytest.approx(0.0958, rel=1e-2)


def test_a_penalty_with_no_gradient():
    def fun(p):
        return np.sum(np.sqrt(0.01 + p**2)) + 100 * (
            (p.sum() - 1) ** 2 + (p @ [1, 2, 3, 4] - 3.4) ** 2
        )

    result = minimize(fun, np.full(4, 0.25))
    assert result.success
    assert result.fun == pytest.approx(1.124952, abs=1e-6)


@pytest.mark.parametrize("size", [1, 1e160])
def test_adam_ends_at_any_scale(size):
    weights = size * np.array([1, 1000])
    result = minimize(
        lambda x: (weights @ x**2 / 2, weights * x), [1, 1e-5], jac=True, method="adam"
    )
    assert np.abs(result.x).max() < 1e-6


def test_a_compiled_objective_that_raises():
    doubles = types.CPointer(types.float64)

    @numba.cfunc(types.float64(types.int64, doubles, doubles, types.voidptr))
    def failing(n, x, gradient, data):
        gradient[0] = 0.0
        if x[0] > 0:
            raise KeyError("mine")
        return 1.0

    with pytest.raises(ValueError, match=r"compiled objective raised.*mine"):
        minimize(Compiled(failing), [1.0])


def test_ambiguous_bounds_show_both_spellings():
    with pytest.raises(ValueError, match=r"\(\[0, 1\], \[2, 3\]\).*\(\[0, 2\], \[1, 3\]\)"):
        minimize(rosenbrock, [0, 0], jac=True, bounds=((0, 1), (2, 3)))


def test_a_masked_gradient_is_refused():
    with pytest.raises(ValueError, match="masked"):
        minimize(lambda x: (x @ x, np.ma.array(2 * x, mask=[0, 1])), [1, 1], jac=True)


def kinked(size, seed):
    random = np.random.default_rng(seed)
    centre, tilt = random.uniform(1, 2, size), random.uniform(-0.8, 0.8, size)

    def fun(x):
        slopes = np.where(x < centre, -1, 1) + tilt
        return slopes @ (x - centre), slopes

    return fun, centre


@pytest.mark.parametrize("seed", range(8))
def test_a_kink_is_no_wrong_gradient(seed):
    result = minimize(kinked(4, seed)[0], np.zeros(4), jac=True, bounds=(-9, 9))
    assert result.status != Status.GRADIENT_MISMATCH


@pytest.mark.parametrize("seed", range(8))
def test_a_kink_in_one_variable_is_a_minimum(seed):
    fun, centre = kinked(1, seed)
    result = minimize(fun, [0.0], jac=True)
    assert result.success
    assert_allclose(result.x, centre, rtol=1e-8)
