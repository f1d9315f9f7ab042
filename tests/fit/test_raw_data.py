"""Fits to data in the units that they came in, from the starts that people try first."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import optimize, special, stats

from conjgrad import least_squares, minimize
from surfaces import drift, half_square

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")
seeds = pytest.mark.parametrize("seed", range(5))


def noise(seed, size):
    return np.random.default_rng(seed).standard_normal(size)


def least_cost(residuals, truth):
    return optimize.least_squares(residuals, truth, x_scale=np.abs(truth), ftol=1e-14).cost


def cooling(seed):
    t = np.linspace(0, 3600, 100)
    y = 293 + 60 * np.exp(-t / 900) + 0.15 * noise(seed, 100)

    def jacobian(b):
        decay = np.exp(-t / b[2])
        return np.column_stack([np.ones_like(t), decay, b[1] * decay * t / b[2] ** 2])

    return lambda b: b[0] + b[1] * np.exp(-t / b[2]) - y, jacobian


@seeds
def test_a_time_constant_far_longer_than_its_start(seed):
    residuals, _ = cooling(seed)
    fit = least_squares(residuals, [1, 1, 1])
    assert fit.success
    assert_allclose(fit.cost, least_cost(residuals, [293, 60, 900]), rtol=1e-8)


@seeds
@pytest.mark.parametrize("given", [False, True])
def test_parameters_that_run_off_get_other_starts(seed, given):
    residuals, jacobian = cooling(seed)
    fit = least_squares(residuals, [1, 1, 1000], jac=jacobian if given else None)
    assert fit.success
    assert "other starts" in fit.message
    assert fit.cost < 1.001 * least_cost(residuals, [293, 60, 900])


@seeds
def test_a_saturation_curve_in_float32(seed):
    dose = np.geomspace(1e-6, 1e-3, 30)
    rate = 2e-3 * dose / (5e-5 + dose) * (1 + 0.02 * noise(seed, 30))

    def residuals(b):
        return b[0] * dose.astype(b.dtype) / (b[1] + dose.astype(b.dtype)) - rate.astype(b.dtype)

    fit = least_squares(residuals, np.ones(2, np.float32))
    assert fit.success
    assert fit.cost < 1.01 * least_cost(residuals, [2e-3, 5e-5])


@seeds
@pytest.mark.parametrize("method", ["cg", "lbfgs"])
def test_a_descent_fit_against_unix_time(seed, method):
    matrix, y, slope = drift(seed)
    fit = least_squares(lambda b: matrix @ b - y, [1, 1], method=method)
    assert fit.success
    assert_allclose(fit.x[0], slope, rtol=1e-4)


@seeds
@pytest.mark.parametrize("method", ["cg", "lbfgs"])
def test_a_valley_that_rounding_hides(seed, method):
    matrix, y, slope = drift(seed)
    result = minimize(half_square(matrix, y), [1, 1], jac=True, method=method)
    assert result.success
    assert_allclose(result.x[0], slope, rtol=1e-3)


@seeds
def test_a_tiny_coefficient_with_no_gradient(seed):
    x = np.geomspace(1e2, 1e4, 40)
    y = 3e-9 * x**2.5 * (1 + 0.02 * noise(seed, 40))

    def residuals(b):
        return b[0] * x ** b[1] / y - 1

    result = minimize(lambda b: np.sum(residuals(b) ** 2) / 2, [1, 1])
    assert result.success
    assert_allclose(result.fun, least_cost(residuals, [3e-9, 2.5]), rtol=1e-8)


@pytest.mark.parametrize("seed", range(20))
def test_a_likelihood_with_edges_and_no_gradient(seed):
    counts = np.random.default_rng(seed).negative_binomial(3, 0.1, 200)
    result = minimize(lambda b: -stats.nbinom.logpmf(counts, *b).sum(), [1, 0.5])
    size, chance = result.x
    assert_allclose(size * (1 - chance) / chance, counts.mean(), rtol=1e-4)


@seeds
def test_a_spread_in_float32_is_unbiased(seed):
    sample = (50 + 3 * noise(seed, 1000)).astype(np.float32)

    def cost(b):
        return np.sum(np.log(b[1]) + ((sample - b[0]) / b[1]) ** 2 / 2)

    result = minimize(cost, np.ones(2, np.float32))
    assert result.success
    assert_allclose(result.x, [sample.mean(), sample.std()], rtol=2e-3)


@seeds
def test_a_column_of_years_within_loose_bounds(seed):
    random = np.random.default_rng(seed)
    X = np.column_stack([np.ones(500), random.integers(1990, 2025, 500), noise(seed + 9, 500)])
    y = random.random(500) < special.expit(X @ [-160.5, 0.08, 1])

    def cost(w):
        return np.logaddexp(0, X @ w).sum() - y @ X @ w, (special.expit(X @ w) - y) @ X

    free = minimize(cost, np.zeros(3), jac=True)
    boxed = minimize(cost, np.zeros(3), jac=True, bounds=(-1e3, 1e3))
    assert free.success
    assert boxed.success
    assert_allclose(boxed.x, free.x, rtol=1e-4)


@seeds
def test_a_narrow_peak_on_an_offset_in_float32(seed):
    wavelength = np.linspace(1549, 1551, 200, dtype=np.float32)

    def peak(b):
        return b[0] * np.exp(-(((wavelength - b[1]) / b[2]) ** 2) / 2)

    seen = (peak([3, 1550.1, 0.1]) + 0.03 * noise(seed, 200)).astype(np.float32)
    result = minimize(lambda b: np.sum((peak(b) - seen) ** 2), np.float32([1, 1550, 0.3]))
    assert result.success
    assert_allclose(result.x, [3, 1550.1, 0.1], atol=0.03)


@seeds
@pytest.mark.parametrize("method", ["gauss-newton", "cg"])
def test_a_parabola_in_years_in_float32(seed, method):
    years = np.arange(1990, 2025, dtype=np.float32)
    y = (20 + 0.01 * (years - 2000) ** 2 + 0.3 * noise(seed, 35)).astype(np.float32)
    start = np.float32([0.3, -0.12, 6.5e-5])  # on the floor of the valley, far from its end
    fit = least_squares(lambda b: b[0] + b[1] * years + b[2] * years**2 - y, start, method=method)
    assert fit.success
    assert_allclose(fit.x[2], np.polyfit(years - 2000, y, 2)[0], rtol=0.01)
