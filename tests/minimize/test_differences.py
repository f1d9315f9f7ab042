"""Minimising with no gradient, line minimisation, and the gradient check."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from conjgrad import CG, Status, check_gradient, line_minimize, minimize
from surfaces import (
    FAST,
    SLOW,
    Logged,
    assert_describes_one_point,
    chain,
    rosenbrock,
    scaled,
    soft_bowl,
    well,
)


def values(fun, offset=0):
    return lambda x: fun(x)[0] + offset


@pytest.mark.parametrize("method", FAST + SLOW, ids=str)
@pytest.mark.parametrize("offset", [0, 100])
@pytest.mark.parametrize("unit", [1e-9, 1, 1e9])
def test_minimising_by_differences(method, offset, unit):
    fun, centre = soft_bowl(6)
    logged = Logged(values(scaled(fun, 1, unit), offset))
    result = minimize(logged, np.full(6, 0.5 * unit), method=method)
    assert result.success
    assert result.nfev == len(logged.values)
    assert_allclose(result.x / unit, centre, atol=1e-6)


@pytest.mark.parametrize("method", FAST, ids=str)
@pytest.mark.parametrize(("dtype", "error"), [(np.float64, 1e-6), (np.float32, 3e-2)])
def test_rosenbrock_by_differences(method, dtype, error):
    result = minimize(values(rosenbrock), np.array([-1.2, 1], dtype), method=method)
    assert result.success or dtype == np.float32
    assert_allclose(result.x, 1, atol=error)


@pytest.mark.parametrize("offset", [0, 1])
@pytest.mark.parametrize("jac", [None, lambda x: np.sinh(x) + x[[1, 0, 2]] * [0.5, 0.5, 0]])
def test_a_minimum_at_zero(offset, jac):
    result = minimize(
        lambda x: np.sum(np.cosh(x) - 1) + offset + x[0] * x[1] / 2, [1.0, -2, 0], jac=jac
    )
    assert result.success
    assert_allclose(result.x, 0, atol=1e-7)


@pytest.mark.parametrize("shift", [1e3, 1e4])
def test_features_far_finer_than_x(shift):
    result = minimize(lambda x: rosenbrock(x - shift)[0], np.array([-1.2, 1]) + shift)
    assert result.success
    assert_allclose(result.x - shift, 1, atol=1e-4)


@pytest.mark.parametrize(("dtype", "far"), [(np.float32, 1e6), (np.float64, 1e15)])
def test_a_minimum_far_from_a_zero_start(dtype, far):
    result = minimize(lambda x: np.sum((x - dtype(far)) ** 2), np.zeros(2, dtype))
    assert_allclose(result.x, far, rtol=1e-5)


@pytest.mark.parametrize(
    "fun", [values(rosenbrock, 1e13), lambda x: x[0] + x[1] + (x[0] - x[1]) ** 2]
)
def test_differences_that_rounding_swamps_are_no_success(fun):
    assert not minimize(fun, [-1.2, 1]).success


@pytest.mark.parametrize(("atoms", "seed"), [(2, 2), *((n, k) for n in (3, 4) for k in range(8))])
def test_differences_stop_on_a_minimum_with_flat_directions(atoms, seed):
    def lennard_jones(x):
        inverse = np.sum((x[:, None] - x) ** 2, axis=2)[np.triu_indices(atoms, 1)] ** -3
        return 4 * np.sum(inverse**2 - inverse)

    x0 = np.eye(4, 3)[:atoms] + np.random.default_rng(seed).uniform(0, 0.3, (atoms, 3))
    result = minimize(lennard_jones, x0)
    assert result.success
    assert result.fun == pytest.approx(-atoms * (atoms - 1) / 2, rel=1e-10)
    assert result.nfev < 600 * x0.size


def test_gtol_is_judged_on_central_differences():
    result = minimize(values(rosenbrock), [-1.2, 1], gtol=1e-7)
    assert result.success
    assert np.abs(rosenbrock(result.x)[1]).max() < 2e-7


def test_differences_at_the_edge_of_the_domain():
    result = minimize(lambda x: (x[0] - 0.5) ** 2 if x[0] <= 1 else np.nan, [1.0])
    assert result.success
    assert_allclose(result.x, 0.5)


@pytest.mark.parametrize("method", ["cg", "gd", CG(line_search="exact")], ids=str)
def test_differences_keep_within_maxfev(method):
    for limit in range(4, 250, 3):
        logged = Logged(lambda x: 1 + x[0] ** 2 + 3 * x[1] ** 4)
        result = minimize(logged, [1.0, 2, 3], method=method, maxfev=limit)
        assert len(logged.values) == result.nfev <= limit
        assert result.fun == logged.fun(result.x)


@pytest.mark.parametrize("sign", [1, -1])
@pytest.mark.parametrize("length", [1e-12, 1, 1e12])
@pytest.mark.parametrize("with_gradient", [True, False])
def test_line_minimize_in_either_direction(sign, length, with_gradient):
    x, direction = np.array([1.0, 2.0]), -sign * length * np.array([1.0, 1.0])
    fun = Logged(well if with_gradient else values(well))
    result = line_minimize(fun, x, direction, jac=with_gradient)
    assert result.success
    assert result.step * length == pytest.approx(sign * 7 / 6, rel=1e-14 if with_gradient else 1e-7)
    assert_array_equal(result.x, x + result.step * direction)
    assert result.fun == well(result.x)[0]
    assert result.nfev == len(fun.values) < 40
    if with_gradient:
        assert_describes_one_point(result, well)
    else:
        assert result.jac is None


@pytest.mark.parametrize("jac", [None, lambda x: -np.sin(x)])
@pytest.mark.parametrize(
    ("start", "end"), [(0, np.pi), (1e-4, np.pi), (100, 31 * np.pi), (0.5, np.pi), (np.pi, np.pi)]
)
def test_line_minimize_finds_the_nearest_minimum(jac, start, end):
    result = line_minimize(np.cos, start, 1, jac=jac)
    assert result.success
    assert abs(result.x) == pytest.approx(end, rel=1e-7)


@pytest.mark.parametrize("jac", [None, np.ones_like])
def test_line_minimize_on_a_plane(jac):
    result = line_minimize(np.sum, [1, 2], [1, 0], jac=jac)
    assert result.status == Status.UNBOUNDED
    assert result.fun == result.x.sum() < -1e30


@pytest.mark.parametrize("jac", [None, np.ones_like])
def test_line_minimize_does_not_call_the_edge_of_the_domain_a_minimum(jac):
    result = line_minimize(lambda x: x if x > 1 else np.nan, 2, 1, jac=jac)
    assert result.status == Status.NOT_FINITE
    assert result.fun == result.x == pytest.approx(1)


def test_line_minimize_with_a_shifted_gradient():
    result = line_minimize(lambda x: (x - 3) ** 2, 1, 1, jac=lambda x: 2 * (x - 2))
    assert result.status == Status.GRADIENT_MISMATCH


def test_line_minimize_with_a_flipped_gradient():
    result = line_minimize(lambda x: x**2, 1, 1, jac=lambda x: -2 * x)
    assert (result.status, result.step) == (Status.GRADIENT_MISMATCH, 0)


@pytest.mark.parametrize(
    ("direction", "words"),
    [([0, 0], "is zero"), ([1], "has shape"), ([1, np.inf], "must be finite")],
)
def test_line_minimize_refuses_a_bad_direction(direction, words):
    with pytest.raises(ValueError, match=f"direction {words}"):
        line_minimize(well, [1, 2], direction, jac=True)


RIGHT = {
    "ordinary": (rosenbrock, [-1.2, 1, 0.3]),
    "at zero": (rosenbrock, [0, 0, 0]),
    "at the minimum": (rosenbrock, [1, 1, 1]),
    "float32": (rosenbrock, np.float32([-1.2, 1, 0.3])),
    "tiny values": (scaled(rosenbrock, 1e-200), [-1.2, 1]),
    "tiny x": (scaled(rosenbrock, 1, 1e-9), [-1.2e-9, 1e-9]),
    "mixed units": (scaled(rosenbrock, 1, np.array([1e-7, 1e5])), [-1.2e-7, 1e5]),
    "offset": (lambda x: (1e8 + x @ x, 2 * x), [1, 2]),
    "near an edge": (lambda x: (np.log(x).sum() if x.min() > 0 else np.nan, 1 / x), [1e-9, 2]),
    "fine features": (lambda x: (np.cos(x).sum(), -np.sin(x)), [1e6, 1e6]),
    "large": (chain(100_000), np.linspace(-1, 2, 100_000)),
}


@pytest.mark.parametrize("case", RIGHT)
def test_check_gradient_passes_a_right_gradient(case):
    fun = Logged(RIGHT[case][0])
    report = check_gradient(fun, RIGHT[case][1], jac=True)
    assert report.ok
    assert report.error <= report.tolerance
    assert len(fun.values) <= 50


@pytest.mark.parametrize("case", sorted(RIGHT.keys() - {"at the minimum"}))
@pytest.mark.parametrize("factor", [-1, 0, 2, np.nan])
def test_check_gradient_fails_one_wrong_entry(case, factor):
    fun, x = RIGHT[case]

    def wrong(x):
        gradient = fun(x)[1]
        gradient[0] *= factor
        return gradient

    report = check_gradient(values(fun), x, jac=wrong)
    assert not report.ok
    assert not report


def test_check_gradient_needs_a_gradient():
    with pytest.raises(ValueError, match="no gradient to check"):
        check_gradient(np.sum, [1.0], jac=None)


@pytest.mark.parametrize("start", [0, 1])
@pytest.mark.parametrize(
    ("fun", "dtype", "minimum"),
    [
        (lambda x: (x[0] / 1e20 - 1) ** 2, np.float64, 1e20),
        (lambda x: (x[0] / np.float32(1e9) - 1) ** 2, np.float32, 1e9),
        (lambda x: 1e17 + (x[0] - 3) ** 2, np.float64, 3),
    ],
)
def test_values_that_do_not_respond_are_no_minimum(fun, dtype, minimum, start):
    result = minimize(fun, np.array([start], dtype))
    assert not np.isclose(start, minimum, rtol=1e-3)
    assert result.status == Status.PRECISION_LIMIT


@pytest.mark.parametrize("method", ["cg", "gd"])
@pytest.mark.parametrize("offset", [0, 1e4, 1e8, 1e12, 1e16])
def test_gtol_is_met_only_where_differences_can_tell(offset, method):
    result = minimize(lambda x: offset + np.cosh(x[0] - np.pi), [1.0], gtol=1e-7, method=method)
    assert result.success or offset > 1e4
    assert not result.success or abs(np.sinh(result.x[0] - np.pi)) < 2e-7
