import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import optimize

from conjgrad import CG, Adam, GradientDescent, Network, Status, minimize
from surfaces import FAST, SLOW, half_square, rosenbrock, spd_matrix


def fenced(fun, lower, upper):
    def checked(x):
        assert np.all((lower <= x.astype(float)) & (x.astype(float) <= upper))
        return fun(x)

    return checked


def projected(x, gradient, lower, upper):
    return np.where(((x <= lower) & (gradient > 0)) | ((x >= upper) & (gradient < 0)), 0, gradient)


@pytest.mark.parametrize("method", [*FAST, *SLOW, "adam", GradientDescent(0.005)], ids=str)
@pytest.mark.parametrize("start", [0, 1, -5])
@pytest.mark.parametrize("seed", range(3))
def test_non_negative_least_squares_agrees_with_nnls(method, start, seed):
    random = np.random.default_rng(seed)
    A, b = random.standard_normal((60, 25)), random.standard_normal(60)
    expected = optimize.nnls(A, b)[0]
    fun = fenced(half_square(A, b), 0, np.inf)
    result = minimize(fun, np.full(25, start), jac=True, bounds=(0, None), method=method)
    assert result.success
    assert_allclose(result.x, expected, atol=1e-7)
    assert_array_equal(result.x == 0, expected == 0)
    assert_allclose(result.jac, fun(result.x)[1])


@pytest.mark.parametrize("seed", range(150))
def test_any_success_meets_the_optimality_conditions(seed):
    random = np.random.default_rng(seed)
    size = random.choice([1, 2, 5, 30, 200])
    A, b = spd_matrix(size, 10 ** random.uniform(0, 3), seed), 3 * random.standard_normal(size)
    lower = np.where(random.random(size) < 0.3, -np.inf, random.uniform(-2, 0.5, size))
    upper = np.maximum(lower, -0.5) + random.choice([0, 1e-9, 0.1, 2, np.inf], size)

    def fun(x):
        return x @ (A @ x / 2 - b) + np.sum(np.cos(2 * x)), A @ x - b - 2 * np.sin(2 * x)

    given = seed % 3 > 0 or size > 30
    inside = fenced(fun if given else lambda x: fun(x)[0], lower, upper)
    x0, method = 3 * random.standard_normal(size), FAST[seed % len(FAST)]
    result = minimize(inside, x0, jac=given, bounds=(lower, upper), method=method)
    assert result.success
    assert np.abs(projected(result.x, fun(result.x)[1], lower, upper)).max() < 1e-4


@pytest.mark.parametrize("method", ["cg", "lbfgs", "sd", "gd", CG("polak-ribiere+")], ids=str)
@pytest.mark.parametrize("dtype", [np.float64, np.float32])
def test_many_bounds_are_taken_up_and_released_at_once(method, dtype):
    centre = np.random.default_rng(0).uniform(-2, 2, 100_000)
    fun = fenced(lambda x: (np.sum(np.cosh(x - centre)), np.sinh(x - centre)), -0.7, 0.7)
    x0 = np.full(centre.size, 9, dtype)
    result = minimize(fun, x0, jac=True, bounds=(-0.7, 0.7), method=method, gtol=1e-5)
    assert result.success
    assert result.nfev < 80
    assert_allclose(result.x, np.clip(centre, -0.7, 0.7), atol=2e-5)


@pytest.mark.parametrize("method", ["cg", "sd", "gd", "adam"])
@pytest.mark.parametrize("bend", [0, -0.1])
def test_a_plane_or_a_dome_ends_in_a_corner(method, bend):
    slope = np.random.default_rng(0).standard_normal(5000)
    fun = lambda x: (x @ (slope + bend * x / 2), slope + bend * x)  # noqa: E731
    result = minimize(fun, np.zeros(5000), jac=True, bounds=(-10, 10), method=method)
    assert result.success
    assert result.nit < 200
    assert_array_equal(result.x, -10 * np.sign(slope))


def test_a_plane_that_is_open_on_one_side_is_unbounded():
    result = minimize(lambda x: (x[0] - x[1], [1, -1]), [1, 1], jac=True, bounds=(0, None))
    assert result.status == Status.UNBOUNDED


@pytest.mark.parametrize("jac", [True, None])
def test_equal_bounds_freeze_a_variable(jac):
    fun = rosenbrock if jac else lambda x: rosenbrock(x)[0]
    result = minimize(fun, [0, 0], jac=jac, bounds=([0.3, None], [0.3, None]))
    assert result.success
    assert result.x[0] == 0.3
    assert result.x[1] == pytest.approx(0.09)
    frozen = minimize(fun, [5, 5], jac=jac, bounds=(2, 2))
    assert (frozen.success, frozen.nit, frozen.x.tolist()) == (True, 0, [2, 2])


def test_differences_are_accurate_at_and_near_a_bound():
    centre = np.array([-1, 1e-7, 0.5, 1 - 1e-7, 2])
    fun = fenced(lambda x: np.sum(np.cosh(x - centre)), 0, 1)
    result = minimize(fun, np.full(5, 0.3), bounds=(0, 1))
    assert result.success
    assert_allclose(result.jac, np.sinh(result.x - centre), atol=1e-8)
    assert_allclose(result.x, np.clip(centre, 0, 1), atol=2e-8)


def test_differences_on_a_bound_find_the_variables_own_scale():
    t = np.linspace(0, 1e4, 30)
    result = minimize(
        lambda x: np.sum((x[0] * np.exp(-x[1] * t) - 5 * np.exp(-4e-4 * t)) ** 2),
        np.float32([1, 1e-3]),
        bounds=(0, None),
    )
    assert_allclose(result.x, [5, 4e-4], rtol=1e-3)


def test_a_flipped_gradient_is_no_success_even_in_a_corner():
    result = minimize(
        lambda x: (np.sum((x - 1) ** 2), 2 * (1 - x)), np.zeros(3), jac=True, bounds=(0, None)
    )
    assert result.status == Status.GRADIENT_MISMATCH


def test_bounds_that_are_never_met_change_nothing():
    free, boxed = (
        minimize(rosenbrock, [-1.2, 1], jac=True, bounds=b, history="path")
        for b in (None, (-1e6, 1e6))
    )
    assert_array_equal(boxed.history.x, free.history.x)


def test_a_preconditioner_and_a_cap_work_in_a_box():
    A, b = spd_matrix(30, 100), 30 * np.random.default_rng(0).standard_normal(30)
    options = {
        "preconditioner": lambda g: np.linalg.solve(A @ A, g),
        "max_step": 0.2,
        "history": "path",
    }
    result = minimize(half_square(A, b), np.zeros(30), jac=True, bounds=(0, None), **options)
    assert result.success
    assert_allclose(result.x, optimize.nnls(A, b)[0], atol=1e-6)
    assert np.abs(np.diff(result.history.x, axis=0)).max() <= 0.2 * (1 + 1e-12)


@pytest.mark.parametrize("method", ["gd", "adam", Adam(0.1, decay=0.1)], ids=str)
def test_batches_stay_in_the_box(method):
    random = np.random.default_rng(0)
    X = random.standard_normal((400, 4))
    y = X @ [1, -1, 2, -0.5] + 1 + 0.1 * random.standard_normal(400)
    options = {"method": method, "batch_size": 20, "seed": 0, "history": "path"}
    result = minimize(Network([4, 1]).objective(X, y), np.ones(5), bounds=(0, None), **options)
    assert result.history.x.min() == 0
    assert_allclose(result.x, optimize.nnls(np.c_[X, np.ones(400)], y)[0], atol=0.02)


@pytest.mark.parametrize(
    "bounds",
    [
        ([0, -1], 1),
        (np.tile([0.0, -1], (3, 1)), np.ones((3, 1))),
        optimize.Bounds([0, -1], 1),
        ([0, None], [1, 1]),
        np.array([[0, -1], [1, 1]]),
    ],
)
def test_bounds_are_broadcast_to_x(bounds):
    target, x0 = np.array([[-3, -0.5], [0.5, 3], [3, 0]]), np.full((3, 2), 7.0)
    result = minimize(lambda x: np.sum((x - target) ** 2), x0, bounds=bounds)
    assert_allclose(result.x, np.clip(target, [0, -1], 1), atol=1e-7)
    assert_array_equal(x0, 7)


@pytest.mark.parametrize(
    ("bounds", "cause"),
    [
        (([0, 2], 1), r"crossed at index \(1,\): from 2.0 to 1.0"),
        ((np.inf, None), "crossed"),
        ((0, np.nan), "upper bound contains NaN"),
        (([0, 0, 0], 1), "lower bound has shape"),
        ([(0, 1), (2, 3)], "a pair for each variable"),
        (((0, None), (0, None)), "a pair for each variable"),
        (0, r"\(lower, upper\)"),
    ],
)
def test_bad_bounds_are_refused(bounds, cause):
    with pytest.raises(ValueError, match=cause):
        minimize(rosenbrock, [0, 0], jac=True, bounds=bounds)


@pytest.mark.parametrize("pairs", [[[-5, 5]] * 2, np.array([(-5, 5)] * 2), ((0, None),) * 2])
def test_one_interval_for_each_of_two_variables_is_refused(pairs):
    with pytest.raises(ValueError, match="a pair for each variable"):
        minimize(lambda x: np.sum((x - 1) ** 2), [0, 0], bounds=pairs)
