"""Inputs on which minimisers go wrong. Success must never be claimed for a wrong answer."""

from itertools import product

import numpy as np
import pytest
from numpy.testing import assert_allclose

from conjgrad import CG, GradientDescent, Status, minimize
from surfaces import (
    FAST,
    KINDS,
    SLOW,
    Logged,
    assert_describes_one_point,
    assert_same_run,
    chain,
    quadratic,
    rosenbrock,
    scaled,
    soft_bowl,
    spd_matrix,
    well,
)

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")
every_method = pytest.mark.parametrize("method", FAST + SLOW, ids=str)
fast_methods = pytest.mark.parametrize("method", FAST, ids=str)


def cosh(x):
    return np.cosh(x).sum(), np.sinh(x)


def quartic(x):
    return np.sum(x**4), 4 * x**3


@every_method
def test_values_drowned_by_an_offset_converge_by_slopes(method):
    curvatures = np.linspace(1, 100, 50)

    def fun(x):
        return 1e10 + 0.5 * curvatures @ (x - 1) ** 2, curvatures * (x - 1)

    result = minimize(fun, np.zeros(50), jac=True, method=method, gtol=1e-8)
    assert result.success
    assert np.abs(fun(result.x)[1]).max() <= 1e-8


@fast_methods
def test_values_drowned_by_cancellation_converge_by_slopes(method):
    fun, centre = soft_bowl(20, 100)

    def cancelling(x):
        value, gradient = fun(x)
        return (value + 1e6 * (1 + x @ x)) - 1e6 * (1 + x @ x), gradient

    result = minimize(cancelling, np.zeros(20), jac=True, method=method, gtol=1e-10)
    assert result.success
    assert_allclose(result.x, centre, atol=1e-9)


@fast_methods
@pytest.mark.parametrize("by", [1e-250, 1e-12, 1, 1e12, 1e250])
def test_the_objective_in_any_unit(method, by):
    result = minimize(scaled(rosenbrock, by), [-1.2, 1], jac=True, method=method)
    assert result.success
    assert_allclose(result.x, 1, atol=1e-7)


@every_method
def test_units_that_are_powers_of_two_change_no_bit(method):
    fun, _ = soft_bowl(40)
    plain = minimize(fun, np.full(40, 0.3), jac=True, method=method)
    for by, unit in [(2.0**-200, 1), (2.0**300, 1), (1, 2.0**-60), (2.0**50, 2.0**70)]:
        result = minimize(scaled(fun, by, unit), np.full(40, 0.3 * unit), jac=True, method=method)
        assert result.success
        assert (result.x / unit == plain.x).all()


@pytest.mark.parametrize("method", ["cg", "lbfgs"])
@pytest.mark.parametrize("spread", [1e4, 1e8, 1e12])
def test_variables_in_very_different_units(method, spread):
    fun, centre = soft_bowl(6)
    units = np.geomspace(1 / np.sqrt(spread), np.sqrt(spread), 6)
    result = minimize(scaled(fun, 1, units), 0.5 * units, jac=True, method=method)
    assert result.success
    assert_allclose(result.x / units, centre, rtol=1e-5)


# Momentum settles the walls so slowly that a valley flatter than the tolerance stays beneath them.
@pytest.mark.parametrize(
    ("method", "condition"),
    [*product([*FAST, "sd", "gd"], [1e6, 1e10, 1e13]), (SLOW[-1], 1e6), (SLOW[-1], 1e8)],
    ids=str,
)
def test_a_narrow_valley_is_not_left_at_its_wall(method, condition):
    A, centre = spd_matrix(2, condition), np.array([1.0, 2.0])

    def fun(x):
        return 0.5 * (x - centre) @ A @ (x - centre), A @ (x - centre)

    result = minimize(fun, [-3, 7], jac=True, method=method)
    assert result.success or method in SLOW
    if result.success:
        assert_allclose(result.x, centre, atol=1e-5)


@every_method
def test_a_variable_that_descent_cannot_feel_is_not_overlooked(method):
    stiff, centre = soft_bowl(30, 30)

    def fun(x):
        value, gradient = stiff(x[1:])
        return value + 1e-24 * (x[0] - 1e12) ** 2, np.r_[2e-24 * (x[0] - 1e12), gradient]

    result = minimize(fun, np.ones(31), jac=True, method=method)
    assert result.success or method in SLOW
    if result.success:
        assert_allclose(result.x, [1e12, *centre], rtol=1e-5)


@fast_methods
@pytest.mark.parametrize(
    ("fun", "x0"), [(rosenbrock, [-1.2, 1]), (soft_bowl(50, 100)[0], np.zeros(50)), (cosh, [50])]
)
def test_a_converged_start_succeeds_again_cheaply(method, fun, x0):
    first = minimize(fun, x0, jac=True, method=method)
    again = minimize(fun, first.x, jac=True, method=method)
    assert again.success
    assert again.nfev <= len(x0) * 2 + (
        30 if getattr(method, "line_search", "auto") == "auto" else 120
    )
    assert_allclose(again.x, first.x, atol=1e-7)


@every_method
@pytest.mark.parametrize(("fun", "start"), [(cosh, 50), (cosh, 700), (quartic, 1)])
def test_a_gradient_that_spans_many_decades(method, fun, start):
    result = minimize(fun, [start], jac=True, method=method)
    assert result.success
    assert abs(result.x[0]) < 1e-8


@fast_methods
def test_a_distant_start_does_not_loosen_the_test(method):
    fun, centre = soft_bowl(5)
    result = minimize(fun, np.full(5, 1e9), jac=True, method=method)
    assert result.success
    assert_allclose(result.x, centre, rtol=1e-7)


@every_method
@pytest.mark.parametrize("gtol", [None, 1e-8])
def test_an_interpolated_gradient_is_not_trusted(method, gtol):
    def fun(w):
        x, y = w
        value = (x - 1) ** 2 / 2 + y**2 / 2 + 3 * x * y * (x - 2) + (x * y) ** 2
        return value, np.array(
            [x - 1 + 6 * y * (x - 1) + 2 * x * y * y, y + 3 * x * (x - 2) + 2 * x * x * y]
        )

    result = minimize(fun, [0, 0], jac=True, method=method, gtol=gtol)
    assert_describes_one_point(result, fun)
    assert result.success
    assert np.abs(result.jac).max() < 1e-6


@every_method
@pytest.mark.parametrize("outside", [np.inf, np.nan])
def test_steps_out_of_the_domain_are_shortened(method, outside):
    def fun(x):
        return (100 * x[0] - np.log(x[0]), 100 - 1 / x) if x[0] > 0 else (outside, x * outside)

    result = minimize(fun, [0.5], jac=True, method=method)
    assert result.success
    assert_allclose(result.x, 0.01, rtol=1e-7)


@every_method
def test_a_parabola_whose_minimum_is_outside_the_domain(method):
    def fun(x):
        return (np.sum((x - 3) ** 2), 2 * (x - 3)) if x[0] < 2 else (np.nan, None)

    result = minimize(fun, [1.0], jac=True, method=method)
    assert result.status == Status.NOT_FINITE
    assert_describes_one_point(result, fun)
    assert_allclose(result.x, 2, atol=1e-6)


@pytest.mark.parametrize("value", [np.nan, np.inf, -np.inf])
@pytest.mark.parametrize("jac", [None, np.zeros_like])
def test_a_value_that_is_not_finite_at_the_start(value, jac):
    with pytest.raises(ValueError, match="at the starting point"):
        minimize(lambda x: value, [1.0], jac=jac)


def test_a_search_from_a_wrongly_interpolated_point_gives_up_soon():
    def mccormick(v):
        x, y = v
        value = np.sin(x + y) + (x - y) ** 2 - 1.5 * x + 2.5 * y
        return value, np.cos(x + y) + np.array([2 * (x - y) - 1.5, 2.5 - 2 * (x - y)])

    result = minimize(mccormick, [0, 0], jac=True, gtol=1e-6)
    assert result.success
    assert result.nfev < 25


def test_a_gradient_that_is_not_finite_at_the_start():
    with pytest.raises(ValueError, match="gradient contains NaN"):
        minimize(lambda x: (1.0, np.array([0, np.nan])), [1.0, 1.0], jac=True)


@every_method
@pytest.mark.parametrize("gtol", [None, 1e-6])
@pytest.mark.parametrize("factor", [-1, -1e-3, -1e3])
@pytest.mark.parametrize("x0", [[-1.2, 1], [0, 0]])
def test_a_flipped_gradient_is_named(method, gtol, factor, x0):
    def fun(x):
        return rosenbrock(x)[0], factor * rosenbrock(x)[1]

    result = minimize(fun, x0, jac=True, method=method, gtol=gtol)
    assert result.status == Status.GRADIENT_MISMATCH
    assert "gradient disagrees with the values" in result.message
    assert result.nfev < 300


@fast_methods
@pytest.mark.parametrize("wrong", [np.zeros_like, lambda x: 2 * (x - 2)])
def test_a_gradient_that_vanishes_in_the_wrong_place_is_named(method, wrong):
    result = minimize(lambda x: np.sum((x - 1) ** 2), [5.0, 4, 6], jac=wrong, method=method)
    assert result.status == Status.GRADIENT_MISMATCH


@pytest.mark.parametrize("method", ["cg", "lbfgs"])
@pytest.mark.parametrize("bias", [lambda x: 0.01, lambda x: -2e-3 * x])
def test_a_slightly_wrong_gradient_is_no_success(method, bias):
    def fun(x):
        return rosenbrock(x)[0], rosenbrock(x)[1] + bias(x)

    assert minimize(fun, [-1.2, 1], jac=True, method=method).status == Status.GRADIENT_MISMATCH


@pytest.mark.parametrize(
    ("dtype", "start", "spread"),
    [("f8", 1.7e9, 3e6), ("f8", 1.7e12, 3e9), ("f8", 1.7e18, 3e15), ("f4", 2e5, 7e5)],
)
def test_a_straight_line_through_timestamps(dtype, start, spread):
    times = np.linspace(start, start + spread, 200)
    target = 20 * (times - start) / spread + np.random.default_rng(0).normal(0, 0.7, 200)
    design, observed = np.c_[times, np.ones(200)].astype(dtype), target.astype(dtype)

    def fun(w):
        misfit = design @ w - observed
        return misfit @ misfit / 400, design.T @ misfit / 200

    result = minimize(fun, np.zeros(2, dtype), jac=True)
    assert_allclose(result.x, np.polyfit(times, target, 1), rtol=1e-6 if dtype == "f8" else 1e-3)


@pytest.mark.parametrize("with_gradient", [True, False])
@pytest.mark.parametrize("centre", [2e5, 2459005, 1.7e9])
def test_a_peak_far_narrower_than_its_position(with_gradient, centre):
    times = centre + np.linspace(-50, 50, 60)
    observed = 3 * np.exp(-(((times - centre) / 10) ** 2))

    def fun(p):
        z = (times - p[1]) / p[2]
        shape = np.exp(-z * z)
        misfit = p[0] * shape - observed
        pull = 2 * p[0] / p[2] * z * shape
        gradient = np.array([shape, pull, pull * z]) @ misfit
        return (misfit @ misfit / 2, gradient) if with_gradient else misfit @ misfit / 2

    result = minimize(fun, [2, centre + 5, 15], jac=with_gradient)
    assert result.success
    assert_allclose(result.x, [3, centre, 10], rtol=0, atol=1e-3)


@every_method
def test_a_kink_gives_the_best_point_seen(method):
    fun = Logged(lambda x: (np.abs(x).sum(), np.sign(x)))
    result = minimize(fun, [1.1], jac=True, method=method)
    assert abs(result.x[0]) < 1e-8
    assert result.success or result.fun == min(fun.values)


@fast_methods
def test_a_crease_is_not_taken_for_a_minimum(method):
    def fun(x):
        crease = x[0] - 2 * x[1]
        gradient = 10 * np.sign(crease) * np.array([1, -2]) + [2 * (x[0] - 5), 0]
        return 10 * abs(crease) + (x[0] - 5) ** 2, gradient

    result = minimize(fun, [-1.0, 3.0], jac=True, method=method)
    assert result.fun < 1e-6
    # No gradient can show that no descent lies along a crease.
    assert result.status == Status.PRECISION_LIMIT


@every_method
@pytest.mark.parametrize("dtype", [np.float64, np.float32])
def test_a_plane_is_unbounded(method, dtype):
    slope = np.array([1, -2], dtype)
    result = minimize(lambda x: (slope @ x, slope), np.zeros(2, dtype), jac=True, method=method)
    assert result.status == Status.UNBOUNDED
    assert "unbounded below" in result.message
    assert result.nfev < 30
    assert np.isfinite(result.x).all()


@fast_methods
@pytest.mark.parametrize(
    "fun",
    [
        lambda x: (x[0] + x[1] ** 2, np.array([1, 2 * x[1]])),
        lambda x: (-np.exp(x).sum(), -np.exp(x)),
        lambda x: (-np.log(x).sum(), -1 / x),
        lambda x: (x[0] ** 2 - x[1] ** 2, 2 * x * [1, -1]),
    ],
)
def test_other_functions_with_no_minimum_never_succeed(method, fun):
    result = minimize(fun, [1.0, 2.0], jac=True, method=method)
    assert not result.success
    assert_describes_one_point(result, fun)


@every_method
def test_gtol_zero_stops_at_the_limit_of_precision(method):
    A, b = spd_matrix(30, 30), np.ones(30)
    result = minimize(quadratic(A, b), np.zeros(30), jac=True, method=method, gtol=0)
    assert result.status == Status.PRECISION_LIMIT
    assert "limit of precision" in result.message
    assert np.abs(result.jac).max() < 1e-13


def test_gtol_zero_can_be_met_exactly():
    result = minimize(lambda x: (np.sum((x - 1) ** 2), 2 * (x - 1)), [0.0], jac=True, gtol=0)
    assert result.success
    assert "limit of precision" in result.message


@fast_methods
@pytest.mark.parametrize("start", [(1, 2), (2, 3), (3, 3), (0.1, 6)])
def test_a_plateau_is_not_a_minimum(method, start):
    result = minimize(well, start, jac=True, method=method)
    assert result.success
    assert_allclose(result.x, 0, atol=1e-7)


@fast_methods
def test_a_narrow_well_far_from_the_origin(method):
    result = minimize(lambda x: well(x - 1000), [1000.5, 1001], jac=True, method=method)
    assert result.success
    assert_allclose(result.x, 1000, atol=1e-4)


@every_method
def test_a_start_on_a_maximum_moves_off(method):
    result = minimize(
        lambda x: (np.cos(x - 1).sum(), -np.sin(x - 1)), [1.0], jac=True, method=method
    )
    assert result.success
    assert result.fun == pytest.approx(-1)


@every_method
def test_a_start_on_the_minimum_stays(method):
    result = minimize(rosenbrock, np.ones(4), jac=True, method=method)
    assert (result.success, result.nit) == (True, 0)
    assert (result.x == 1).all()


@fast_methods
@pytest.mark.parametrize(("rank", "size"), [(1, 2), (1, 9), (2, 3), (4, 12), (19, 20), (25, 60)])
def test_a_whole_valley_of_minima(method, rank, size):
    for seed in range(10):
        random = np.random.default_rng(seed)
        B = random.standard_normal((40, rank)) @ spd_matrix(size, 3)[:rank]
        b = 10 * random.standard_normal(40)
        result = minimize(quadratic(B.T @ B, B.T @ b), np.ones(size), jac=True, method=method)
        assert result.success
        assert_allclose(B @ result.x, B @ np.linalg.lstsq(B, b, rcond=1e-10)[0], atol=1e-6)


def test_the_rounding_of_a_singular_matrix_is_seldom_taken_for_a_way_down():
    def succeeds(rank, size, seed):
        random = np.random.default_rng(seed)
        B = random.standard_normal((40, rank)) @ spd_matrix(size, 3)[:rank]
        fun = quadratic(B.T @ B, B.T @ (10 * random.standard_normal(40)))
        return minimize(fun, np.ones(size), jac=True).success

    assert sum(not succeeds(1, size, seed) for size in (3, 9) for seed in range(200)) <= 2


class TestUntidyObjectives:
    @pytest.fixture(params=KINDS, ids=str)
    def same_as_clean(self, request):
        def check(untidy, clean=None, x0=None, **options):
            x0 = np.zeros(40) if x0 is None else x0
            expected = minimize(clean or chain(40), x0, jac=True, method=request.param)
            result = minimize(untidy, x0, **{"jac": True, "method": request.param, **options})
            assert result.success
            assert_same_run(result, expected)
            return result

        return check

    @pytest.mark.parametrize("view", [lambda a: a, lambda a: a[:]])
    def test_one_gradient_array_is_reused(self, same_as_clean, view):
        buffer, clean = np.empty(40), chain(40)

        def fun(x):
            value, buffer[:] = clean(x)
            return value, view(buffer)

        assert not np.shares_memory(same_as_clean(fun).jac, buffer)

    def test_x_itself_is_the_gradient(self, same_as_clean):
        x0 = np.linspace(1, 2, 40)
        same_as_clean(lambda x: (x @ x / 2, x), lambda x: (x @ x / 2, x.copy()), x0)

    def test_x_is_edited(self, same_as_clean):
        clean = chain(40)

        def spoiling(part):
            def fun(x):
                returned = part(clean(x))
                x[:] = np.nan
                x.flags.writeable = False
                return returned

            return fun

        same_as_clean(spoiling(lambda pair: pair))
        same_as_clean(spoiling(lambda pair: pair[0]), jac=spoiling(lambda pair: pair[1]))

    def test_x_and_the_gradient_are_kept(self, same_as_clean):
        kept, clean = [], chain(40)

        def fun(x):
            value, gradient = clean(x)
            kept.extend((array, array.copy()) for array in (x[::2], gradient))
            return value, gradient

        same_as_clean(fun)
        assert all((array == copy).all() for array, copy in kept)


@every_method
@pytest.mark.parametrize("start", [0.0, 1e-3, 100.0])
@pytest.mark.parametrize("kind", [np.float32, float])
def test_float32_arithmetic_with_no_gradient(method, start, kind):
    result = minimize(
        lambda x: kind(np.square(np.float32(x[0]) - np.float32(3))), [start], method=method
    )
    assert result.success
    assert_allclose(result.x, 3, atol=1e-4)


@fast_methods
def test_float32_arithmetic_with_a_gradient(method):
    fun, centre = soft_bowl(20)

    def rounded(x):
        value, gradient = fun(x.astype(np.float32))
        return np.float32(value + 1), gradient.astype(np.float32)

    result = minimize(rounded, np.zeros(20), jac=True, method=method)
    assert result.success
    assert_allclose(result.x, centre, atol=1e-5)


@pytest.mark.parametrize("momentum", [0, 0.9])
def test_a_rate_far_too_large_diverges(momentum):
    fun = quadratic(spd_matrix(5, 10), np.ones(5))
    result = minimize(fun, np.zeros(5), jac=True, method=GradientDescent(10, momentum))
    assert result.status == Status.DIVERGED
    assert result.nit < 20
    assert result.fun == 0
    assert_describes_one_point(result, fun)


@pytest.mark.parametrize(
    "method", [*KINDS, GradientDescent(0.01), CG(line_search="exact")], ids=str
)
@pytest.mark.parametrize("inverse", [np.negative, np.zeros_like, lambda g: g * np.nan])
def test_a_preconditioner_that_is_not_positive_definite_is_named(method, inverse):
    result = minimize(chain(10), np.zeros(10), jac=True, method=method, preconditioner=inverse)
    assert result.status == Status.INDEFINITE_PRECONDITIONER


@pytest.mark.parametrize("seed", range(5))
@pytest.mark.parametrize("centre", [0, 1e-3])
@pytest.mark.parametrize("dtype", [np.float64, np.float32])
def test_terms_that_cancel_near_the_minimum(dtype, centre, seed):
    def pseudo_huber(x):
        u = x - dtype(centre)
        root, coupled = np.sqrt(1 + u**2), (np.roll(u, 1) + np.roll(u, -1) + 2 * u) / 4
        return np.sum(root - 1) + u @ coupled / 2, u / root + coupled

    x0 = np.random.default_rng(seed).standard_normal(10).astype(dtype)
    result = minimize(pseudo_huber, x0, jac=True)
    assert result.success
    assert_allclose(result.x, centre, atol=1e-10 if dtype == np.float64 else 1e-6)


@pytest.mark.parametrize("distance", [1, 1e3, 1e7])
@pytest.mark.parametrize("size", [2, 40])
@pytest.mark.parametrize("dtype", [np.float64, np.float32])
def test_a_far_start_does_not_hide_a_wrong_gradient(dtype, size, distance):
    def biased(x):
        return np.sum((x - 1) ** 2), 2 * (x - 1) + dtype(0.3) * (np.arange(size) == 0)

    x0 = distance * np.random.default_rng(size).standard_normal(size)
    assert minimize(biased, x0.astype(dtype), jac=True).status == Status.GRADIENT_MISMATCH
