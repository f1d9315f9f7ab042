import itertools
import pickle

import numpy as np
import pytest
from numpy import exp
from numpy.testing import assert_allclose, assert_array_equal
from scipy import optimize, sparse
from scipy.sparse.linalg import LinearOperator

import nist
from conjgrad import GaussNewton, Status, least_squares, minimize

pytestmark = pytest.mark.filterwarnings("ignore:.*encountered")

T = np.linspace(0, 4, 50)
Y = 2.5 * exp(-1.3 * T) + 0.5 + 0.05 * np.random.default_rng(0).standard_normal(50)
ONES = np.ones(3)


def decay(b):
    return b[0] * exp(-b[1] * T) + b[2] - Y


def decay_jacobian(b):
    return np.c_[exp(-b[1] * T), -b[0] * T * exp(-b[1] * T), np.ones(50)]


def by_scipy(fun, x0, **options):
    return optimize.least_squares(fun, x0, ftol=1e-15, xtol=1e-15, gtol=1e-15, **options)


BEST = by_scipy(decay, ONES, jac=decay_jacobian).x
STDERR = np.sqrt(
    np.diag(np.linalg.inv(decay_jacobian(BEST).T @ decay_jacobian(BEST)))
    * np.sum(decay(BEST) ** 2)
    / 47
)


def as_operator(matrix):
    return LinearOperator(matrix.shape, lambda v: matrix @ v, lambda u: matrix.T @ u, dtype=float)


@pytest.mark.skipif(not nist.DATA, reason="CONJGRAD_DATA is not set")
@pytest.mark.parametrize("start", [0, 1])
@pytest.mark.parametrize("name", nist.MODELS)
def test_nist_certified_values(name, start):
    problem = nist.load(name)
    fit = least_squares(problem.residuals, problem.starts[start], data=problem.data)
    assert fit.success
    assert nist.digits(fit.x, problem.certified) >= 6
    assert nist.digits(fit.stderr, problem.stderr) >= (2 if name == "Lanczos1" else 4)


@pytest.mark.skipif(not nist.DATA, reason="CONJGRAD_DATA is not set")
def test_every_nist_file_has_a_model():
    assert {file.stem for file in nist.FOLDER.glob("*.dat")} == set(nist.MODELS)


@pytest.mark.parametrize(
    "method", ["gauss-newton", GaussNewton(), "cg", "lbfgs", "sd", "gd", "adam"]
)
@pytest.mark.parametrize("form", [None, np.array, sparse.coo_array, sparse.csc_matrix, as_operator])
def test_every_method_and_form_of_jacobian(method, form):
    fit = least_squares(
        decay, ONES, method=method, jac=form and (lambda b: form(decay_jacobian(b)))
    )
    assert fit.success
    assert_allclose(fit.x, BEST, rtol=1e-6)
    assert_array_equal(fit.fun, decay(fit.x))
    assert fit.cost == pytest.approx(fit.fun @ fit.fun / 2)
    assert_allclose(fit.jac @ np.eye(3), decay_jacobian(fit.x), atol=1e-8)
    assert_allclose(fit.grad, decay_jacobian(fit.x).T @ fit.fun, atol=1e-9)
    assert_allclose(pickle.loads(pickle.dumps(fit)).stderr, STDERR, rtol=1e-5)
    assert "cost" in repr(fit)


def smoothing_problem(size, spread):
    """A chain of tanh sensors, with parameters in units that span `spread` orders."""
    random = np.random.default_rng(0)
    units = 10.0 ** random.uniform(-spread / 2, spread / 2, size)
    seen = 0.6 * np.sin(np.arange(size) / 9) + 0.05 * random.standard_normal(size)
    rough = 3 * sparse.diags_array([-1.0, 1], offsets=[0, 1], shape=(size - 1, size))

    def jacobian(x):
        return (
            sparse.vstack([sparse.diags_array(np.cosh(x / units) ** -2), rough])
            .multiply(1 / units)
            .tocsr()
        )

    return lambda x: np.r_[np.tanh(x / units) - seen, rough @ (x / units)], jacobian, units


@pytest.mark.parametrize("loss", ["linear", "soft_l1"])
@pytest.mark.parametrize("spread", [0, 10])
@pytest.mark.parametrize(
    ("size", "form"),
    [
        (300, sparse.csr_array),
        (300, as_operator),
        (20_000, sparse.coo_array),
        (1100, lambda J: J.toarray()),
    ],
)
def test_matrix_free_steps_reach_the_minimum(size, form, spread, loss):
    fun, jacobian, units = smoothing_problem(size, spread)
    fit = least_squares(fun, 2 * units, jac=lambda x: form(jacobian(x)), loss=loss, f_scale=0.1)
    assert fit.success
    pull = fit.fun if loss == "linear" else fit.fun / np.sqrt(1 + (fit.fun / 0.1) ** 2)
    assert np.abs(units * (jacobian(fit.x).T @ pull)).max() < 1e-7


def test_threads_change_no_bit():
    fun, jacobian, units = smoothing_problem(20_000, 0)
    assert_array_equal(*(least_squares(fun, units, jac=jacobian, threads=n).x for n in (1, 3)))
    t = np.linspace(0, 4, 100_000)
    y = exp(-t) + 0.01 * np.sin(1000 * t)
    assert_array_equal(
        *(least_squares(lambda b: b[0] * exp(-b[1] * t) - y, [2, 2], threads=n).x for n in (1, 3))
    )


@pytest.mark.parametrize("method", ["gauss-newton", "cg"])
@pytest.mark.parametrize("scale", [1, 0.05])
@pytest.mark.parametrize("loss", ["huber", "soft_l1", "cauchy"])
def test_robust_losses_agree_with_scipy(loss, scale, method):
    def with_outliers(b):
        return decay(b) + 30 * (np.arange(50) % 7 == 0)

    expected = by_scipy(with_outliers, ONES, jac=decay_jacobian, loss=loss, f_scale=scale)
    fit = least_squares(with_outliers, ONES, loss=loss, f_scale=scale, method=method)
    assert fit.success
    assert fit.cost == pytest.approx(expected.cost, rel=1e-12)
    assert_allclose(fit.x, expected.x, rtol=1e-5)
    assert_allclose(fit.jac, expected.jac, atol=1e-4)


def test_covariance_agrees_with_curve_fit():
    for absolute in (False, True):
        _, expected = optimize.curve_fit(
            lambda _, *b: decay(b), T, 0 * T, BEST, absolute_sigma=absolute
        )
        assert_allclose(
            least_squares(decay, ONES, absolute_sigma=absolute).covariance, expected, rtol=1e-5
        )


@pytest.mark.parametrize(
    ("merge", "undetermined"),
    [
        (lambda b: [b[0] * b[3], b[1], b[2]], [0, 3]),
        (lambda b: [b[0], b[1], b[2] + 7 * b[3]], [2, 3]),
        (lambda b: b[:3], [3]),
    ],
)
def test_errors_are_undefined_just_where_the_fit_is_rank_deficient(merge, undetermined):
    fit = least_squares(lambda b: decay(merge(b)), np.ones(4))
    assert fit.success
    assert_allclose(merge(fit.x), BEST, rtol=1e-7)
    assert np.abs(fit.x).max() < 3
    expected = np.r_[STDERR, 0]
    expected[undetermined] = np.nan
    assert_allclose(fit.stderr, expected, rtol=1e-5)


def test_errors_are_undefined_with_no_residual_to_spare():
    fit = least_squares(lambda x: [x @ x - 1], [1.0, 2, 3])
    assert fit.success
    assert fit.x @ fit.x == pytest.approx(1, abs=1e-14)
    assert np.isnan(fit.covariance).all()


def test_a_huge_covariance_is_refused():
    fit = least_squares(lambda x: x - 1, np.zeros(6000), jac=lambda x: sparse.eye_array(6000))
    with pytest.raises(ValueError, match="5,000 parameters"):
        fit.covariance  # noqa: B018


def test_residuals_and_parameters_keep_their_shapes():
    inputs, truth = np.random.default_rng(0).standard_normal((20, 2)), np.arange(6.0).reshape(2, 3)

    def jacobian(x, inputs, outputs):
        return np.einsum("ri,jk->rjik", inputs, np.eye(3))

    for jac, options in itertools.product(
        (None, jacobian), ({}, {"method": "gd", "batch_size": 6, "seed": 0})
    ):
        fit = least_squares(
            lambda x, u, v: u @ x - v,
            np.zeros((2, 3)),
            data=(inputs, inputs @ truth),
            jac=jac,
            **options,
        )
        assert_allclose(fit.x, truth, atol=1e-7)
        assert (fit.fun.shape, fit.jac.shape, fit.grad.shape, fit.stderr.shape) == (
            (20, 3),
            (60, 6),
            (2, 3),
            (2, 3),
        )


@pytest.mark.parametrize("method", ["gauss-newton", "cg"])
@pytest.mark.parametrize("given", [False, True])
def test_reused_arrays_and_an_edited_x_change_nothing(method, given):
    out, matrix = np.empty(50), np.empty((50, 3), order="F")

    def fun(b):
        out[:], matrix[:], b[:] = decay(b), np.nan, np.nan
        return out

    def jac(b):
        matrix[:], out[:], b[:] = decay_jacobian(b), np.nan, np.nan
        return matrix

    fit = least_squares(fun, ONES, jac=jac if given else None, method=method)
    clean = least_squares(decay, ONES, jac=decay_jacobian if given else None, method=method)
    fun(ONES.copy())
    for name in ("x", "fun", "jac"):
        assert_array_equal(getattr(fit, name), getattr(clean, name))


@pytest.mark.parametrize("units", [[1e5, 1e-5, 1], [1e-7, 1e-7, 1e-7], [1e-100, 1e100, 1e10]])
@pytest.mark.parametrize("start", [[1, 1, 1], [1, 1, 0]])
def test_the_units_of_the_parameters_do_not_matter(units, start):
    fit = least_squares(lambda b: decay(b / units), np.multiply(start, units))
    assert fit.success
    assert_allclose(fit.x / units, BEST, rtol=1e-7)
    assert_allclose(fit.stderr / units, STDERR, rtol=1e-5)


@pytest.mark.parametrize("unit", [1e-200, 1e-20, 1e20, 1e200])
def test_the_units_of_the_residuals_do_not_matter(unit):
    fit = least_squares(lambda b: unit * decay(b), ONES)
    assert fit.success
    assert_allclose(fit.x, BEST, rtol=1e-7)
    assert_allclose(fit.stderr, STDERR, rtol=1e-5)


def test_a_parameter_with_a_large_offset():
    times = np.linspace(0, 100, 200)
    y = 3 * exp(-(((times - 42) / 9) ** 2)) + 0.05 * np.random.default_rng(0).standard_normal(200)
    plain, stamped = (
        least_squares(
            lambda b, t: b[0] * exp(-(((t - b[1]) / b[2]) ** 2)) - y,
            [1, epoch + 50, 10],
            args=(times + epoch,),
        )
        for epoch in (0, 1.7e9)
    )
    assert stamped.success
    assert_allclose(stamped.x - [0, 1.7e9, 0], plain.x, rtol=1e-5)
    assert_allclose(stamped.stderr, plain.stderr, rtol=1e-4)


@pytest.mark.parametrize(
    ("fun", "dtype"),
    [
        (decay, np.float32),
        (lambda b: decay(b).astype(np.float32), np.float64),
        (lambda b: decay(b.astype(np.float32)), np.float64),
        (lambda b: (decay(b) + Y).astype(np.float32) - Y, np.float64),
        (lambda b: (decay(b) + Y + 1e9) - (Y + 1e9), np.float64),
        (lambda b: np.r_[decay(b), 1e10], np.float64),
    ],
)
def test_coarse_residuals_give_what_digits_they_can(fun, dtype):
    fit = least_squares(fun, ONES.astype(dtype))
    assert fit.success
    assert fit.x.dtype == dtype
    assert_allclose(fit.x, BEST, rtol=1e-4)


U, I10 = np.arange(1, 21) / 5, np.arange(1, 11)


# Costs from Moré, Garbow and Hillstrom, ACM TOMS 7, 1981.
@pytest.mark.parametrize(
    ("fun", "x0", "sum_of_squares"),
    [
        (lambda x: [10 * (x[1] - x[0] ** 2), 1 - x[0]], [-1.2, 1], 0),
        (lambda x: [1e4 * x[0] * x[1] - 1, exp(-x[0]) + exp(-x[1]) - 1.0001], [0, 1], 0),
        (lambda x: [x[0] - 1e6, x[1] - 2e-6, x[0] * x[1] - 2], [1, 1], 0),
        (
            lambda x: [x[0] + 10 * x[1], x[2] - x[3], (x[1] - 2 * x[2]) ** 2, (x[0] - x[3]) ** 2],
            [3, -1, 0, 1],
            0,
        ),
        (
            lambda x: [
                x[0] - 13 + ((5 - x[1]) * x[1] - 2) * x[1],
                x[0] - 29 + ((1 + x[1]) * x[1] - 14) * x[1],
            ],
            [0.5, -2],
            48.9842,
        ),
        (lambda x: 2 + 2 * I10 - exp(I10 * x[0]) - exp(I10 * x[1]), [0.3, 0.4], 124.362),
        (
            lambda x: (x[0] + U * x[1] - exp(U)) ** 2 + (x[2] + x[3] * np.sin(U) - np.cos(U)) ** 2,
            [25, 5, -5, -1],
            85822.2,
        ),
        (lambda x: x**2 + 1, 1, 1),
        (lambda x: x**2 - 1, 0, 0),
        (lambda x: np.log(x) + 10, 3, 0),
        (lambda x: np.sqrt(x) - 2, 0, 0),
    ],
)
def test_singular_badly_scaled_and_large_residual_problems(fun, x0, sum_of_squares):
    fit = least_squares(fun, x0)
    assert fit.success
    assert 2 * fit.cost == pytest.approx(sum_of_squares, rel=1e-5, abs=1e-24)


@pytest.mark.parametrize("factors", [-1, 2, [1, 0.4, 1], [1, 0, 1], np.c_[T**0, 1 + 0.1 * T, T**0]])
def test_a_wrong_jacobian_is_named(factors):
    fit = least_squares(decay, ONES, jac=lambda b: decay_jacobian(b) * factors)
    assert fit.status == Status.GRADIENT_MISMATCH
    assert "Jacobian disagrees" in fit.message


@pytest.mark.parametrize(
    ("fun", "x0", "status"),
    [
        (lambda b: b[0] * exp(-((T - b[1]) ** 2)) - Y, [1, -1e9], Status.DEGENERATE),
        (lambda b: (1 - exp(-b * (T + 1))) - 2, 1, Status.DEGENERATE),
        (lambda b: np.sqrt(b) + 1, 3, Status.NOT_FINITE),
    ],
)
def test_plateaus_and_edges_are_no_success(fun, x0, status):
    assert least_squares(fun, x0).status == status


@pytest.mark.parametrize("seed", range(60))
def test_no_success_can_be_improved_on(seed):
    random = np.random.default_rng(seed)
    truth = random.uniform(0.5, 3, 5)

    def curve(b):
        return b[0] * exp(-b[1] * T) + b[2] / (1 + ((T - b[3]) / b[4]) ** 2)

    y = curve(truth) + 10 ** random.uniform(-8, -1) * random.standard_normal(50)
    fit = least_squares(
        lambda b: curve(b) - y, truth * exp(0.7 * random.standard_normal(5)), maxiter=2000
    )
    polished = by_scipy(lambda b: curve(b) - y, fit.x, jac="3-point", x_scale="jac", max_nfev=50)
    assert (
        fit.success or seed == 22
    )  # whose parameters run away from every start that maxiter allows
    assert not fit.success or polished.cost > fit.cost * (1 - 1e-6)


@pytest.mark.parametrize("method", ["gauss-newton", "cg"])
def test_a_polynomial_in_calendar_years(method):
    years = np.linspace(1990, 2020, 60)
    y = 10 * ((years - 2005) / 15) ** 4 + 0.05 * np.random.default_rng(0).standard_normal(60)
    best = np.sum((np.polynomial.Polynomial.fit(years, y, 4)(years) - y) ** 2) / 2
    fit = least_squares(lambda b: np.polyval(b, years) - y, np.zeros(5), method=method)
    assert fit.success
    assert fit.cost < 1.001 * best


@pytest.mark.parametrize("seed", range(20))
def test_a_broken_line_is_fitted_promptly_and_no_worse_than_by_scipy(seed):
    t = np.linspace(0, 10, 40)
    y = (
        1
        + 0.5 * t
        + 2 * np.maximum(t - 5.1, 0)
        + 0.74 * np.random.default_rng(seed).standard_normal(40)
    )

    def residuals(b):
        return b[0] + b[1] * t + b[2] * np.maximum(t - b[3], 0) - y

    fit = least_squares(residuals, [1, 1, 1, 4])
    assert fit.nfev < 2000
    assert fit.cost <= by_scipy(residuals, fit.x).cost * (1 + 1e-7)


@pytest.mark.parametrize("form", [sparse.csr_array, as_operator])
def test_rows_weighted_beyond_what_cg_can_see(form):
    random = np.random.default_rng(0)
    ends = np.c_[random.integers(0, 200, (2, 600)), [[0, 2, 4], [1, 3, 5]]]
    matrix = np.vstack([np.eye(200)[ends[0]] - np.eye(200)[ends[1]], np.eye(200) / 10])
    matrix[600:603] *= 1e9
    b = np.r_[random.standard_normal(600), np.zeros(203)]
    dense, other = (
        least_squares(lambda x: matrix @ x - b, np.zeros(200), jac=lambda x, f=f: f(matrix))
        for f in (np.array, form)
    )
    assert other.success
    assert other.cost == pytest.approx(dense.cost, rel=1e-6)


def test_a_converged_fit_passes_again_at_once():
    again = least_squares(decay, least_squares(decay, ONES).x)
    assert again.success
    assert again.nit <= 1


@pytest.mark.parametrize("method", ["gauss-newton", "cg"])
@pytest.mark.parametrize("jac", [None, decay_jacobian])
def test_limits_and_observers(method, jac):
    options = {"method": method, "jac": jac}
    for maxfev in range(14, 70):
        calls = []
        fit = least_squares(
            lambda b, calls=calls: calls.append(1) or decay(b), ONES, maxfev=maxfev, **options
        )
        assert len(calls) == fit.nfev <= maxfev
        assert_array_equal(fit.fun, decay(fit.x))
    assert least_squares(decay, ONES, maxiter=2, **options).status == Status.MAX_ITERATIONS
    assert least_squares(decay, ONES, maxtime=0, **options).status == Status.MAX_TIME
    loose = least_squares(decay, ONES, gtol=1e-2, **options)
    assert loose.success
    assert 1e-9 < np.abs(loose.grad).max() <= 1e-2

    states = []
    watched = least_squares(decay, ONES, callback=states.append, history="path", **options)
    assert_array_equal(watched.x, least_squares(decay, ONES, **options).x)
    assert_array_equal([state.x for state in states], watched.history.x[1:])
    assert watched.history.fun[0] == pytest.approx(np.sum(decay(ONES) ** 2) / 2)
    assert (
        least_squares(decay, ONES, callback=lambda _: next(iter(())), **options).status
        == Status.STOPPED
    )


@pytest.mark.parametrize("fault", [np.nan, np.inf, KeyError])
def test_a_fault_at_any_evaluation_leaves_a_consistent_result(fault):
    for when in range(1, least_squares(decay, ONES).nfev):
        counter = itertools.count()

        def faulty(b, counter=counter, when=when):
            if next(counter) != when:
                return decay(b)
            if fault is KeyError:
                raise KeyError(when)
            return np.full(50, fault)

        if fault is KeyError:
            with pytest.raises(KeyError):
                least_squares(faulty, ONES)
        else:
            fit = least_squares(faulty, ONES)
            assert_array_equal(fit.fun, decay(fit.x))
            assert_allclose(fit.x, BEST, rtol=1e-6)


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"fun": lambda b: decay(b) * np.nan}, "residuals contain NaN"),
        ({"fun": lambda b: []}, "no residuals"),
        ({"fun": lambda b: None}, "not None"),
        ({"fun": lambda b: decay(b) * 1j}, "complex"),
        ({"fun": lambda b: decay(b)[: 50 - int(b[0] != 1)]}, "49 residuals, after returning 50"),
        ({"jac": lambda b: decay_jacobian(b).T}, r"\(50, 3\), not \(3, 50\)"),
        ({"jac": lambda b: sparse.eye_array(3)}, r"\(50, 3\), not \(3, 3\)"),
        ({"jac": lambda b: decay_jacobian(b) * np.nan}, "Jacobian contains NaN"),
        ({"jac": 3}, "jac must be callable"),
        ({"jac": "5-point"}, "jac must be one of"),
        ({"x0": [1, np.nan, 1]}, "x0 must be finite"),
        ({"loss": "arctan"}, "loss"),
        ({"f_scale": 0}, "f_scale"),
        ({"method": "lm"}, "gauss-newton"),
        ({"maxfev": 3}, "maxfev"),
    ],
)
def test_bad_input_is_refused_by_name(options, cause):
    with pytest.raises((ValueError, TypeError), match=cause):
        least_squares(**{"fun": decay, "x0": ONES, **options})


def test_minimize_refuses_gauss_newton():
    with pytest.raises(ValueError, match="least_squares"):
        minimize(np.sum, ONES, method=GaussNewton())


@pytest.mark.parametrize("given", [False, True])
@pytest.mark.parametrize("second_start", [0, 3, -4, 8])
@pytest.mark.parametrize(
    ("dtype", "weight", "centre"),
    [(np.float64, 1e12, 1e4), (np.float64, 1e9, 1e4), (np.float32, 1, 1e7), (np.float32, 1, 1e6)],
)
def test_the_rounding_of_a_large_row_does_not_excuse_a_small_one(
    dtype, weight, centre, second_start, given
):
    def rows(x):
        return np.array([weight * (x[0] - centre), exp(x[1]) - 3], dtype)

    jac = (lambda x: np.diag([weight, exp(x[1])])) if given else None
    for first_start in (centre, 0.9 * centre, 1):
        result = least_squares(rows, np.array([first_start, second_start], dtype), jac=jac)
        assert result.success
        assert_allclose(result.x, [centre, np.log(3)], rtol=1e-7 if dtype == np.float64 else 1e-4)


def test_a_huge_jacobian_does_not_pass_the_residuals_off_as_rounding():
    result = least_squares(lambda x: x - 3, [1.0], jac=lambda x: [[1e16]])
    assert result.status == Status.GRADIENT_MISMATCH


@pytest.mark.parametrize("start", [np.array([1e14]), np.array([-1e19]), np.float32([1e8])])
def test_a_solution_far_smaller_than_the_start_is_not_taken_for_zero(start):
    result = least_squares(lambda x: (x - 1) ** 3 + (x - 1), start)
    assert result.success
    assert_allclose(result.x, 1, rtol=1e-5)


@pytest.mark.parametrize("loss", ["huber", "soft_l1", "cauchy"])
def test_a_robust_loss_takes_residuals_far_beyond_its_scale(loss):
    result = least_squares(lambda x: 1e100 * (x - [1, 2, 9]), [2.2], loss=loss, f_scale=1e-60)
    assert 0 < result.cost < np.inf
    assert result.success
    assert abs(result.x[0] - 2) < 1e-6


def test_a_descent_that_cannot_be_confirmed_within_maxfev_is_no_success():
    whole = least_squares(decay, ONES, jac=decay_jacobian, method="cg")
    cut = least_squares(decay, ONES, jac=decay_jacobian, method="cg", maxfev=whole.nfev - 1)
    assert whole.success
    assert cut.status == Status.MAX_EVALUATIONS


def test_common_slips_are_named():
    with pytest.raises(ValueError, match="first at entry 2"):
        least_squares(lambda b: b - [1, 2, np.nan], [0.0])
    assert "not their sum" in least_squares(lambda b: np.sum((b - 1) ** 2), [0, 3]).message


@pytest.mark.parametrize("seed", range(3))
def test_a_singular_solution_at_zero_ends_promptly(seed):
    random = np.random.default_rng(seed)
    A = random.standard_normal((8, 3))
    fit = least_squares(lambda x: (A @ x) ** 2, random.standard_normal(3))
    assert fit.success
    assert fit.nfev < 3000


@pytest.mark.parametrize("seed", range(10))
def test_nearly_equal_sparse_columns_are_resolved(seed):
    random = np.random.default_rng(seed)
    A = sparse.random_array((3000, 80), density=0.05, rng=seed).toarray()
    A[:, 1] = A[:, 0] + 10 ** (-5 - 0.6 * seed) * A[:, 1]
    y = A @ random.standard_normal(80) + 1e-3 * random.standard_normal(3000)
    J = sparse.csr_array(A)
    fit = least_squares(lambda x: J @ x - y, np.zeros(80), jac=J)
    assert fit.success
    assert fit.cost <= (1 + 1e-6) * np.linalg.lstsq(A, y, rcond=1e-16)[1][0] / 2
