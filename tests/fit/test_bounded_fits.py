"""Bounds, patterns and named parameters."""

import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import optimize, sparse

from conjgrad import Status, least_squares, minimize
from systems import normal

T = np.linspace(-5, 5, 50)


def peak(p):
    return p[0] * np.exp(-(((T - p[1]) / p[2]) ** 2)) + p[3]


Y = peak([3, 0.4, 1.5, 0.5]) + 0.05 * normal(50)


def within(fun, lower, upper):
    def checked(x):
        assert np.all((x >= lower) & (x <= upper))
        return fun(x)

    return checked


@pytest.mark.parametrize("seed", range(60))
def test_a_bounded_curve_is_as_good_as_trfs(seed):
    random = np.random.default_rng(seed)
    x0 = [3, 0.4, 1.5, 0.5] + 0.3 * random.standard_normal(4)
    lower, upper = (
        x0 + [[-1], [1]] * random.choice([0, 1e-7, 0.1, 0.4, np.inf], (2, 4)) + [[0], [1e-9]]
    )
    options = {"loss": ["linear", "soft_l1"][seed % 2], "f_scale": 0.1, "bounds": (lower, upper)}
    theirs = optimize.least_squares(
        lambda p: peak(p) - Y, x0, ftol=1e-14, xtol=1e-14, gtol=1e-14, **options
    )
    method = "cg" if seed % 5 == 0 else "gauss-newton"
    fit = least_squares(within(lambda p: peak(p) - Y, lower, upper), x0, method=method, **options)
    assert fit.success, fit.message
    assert fit.cost <= theirs.cost * (1 + 1e-9)


@pytest.mark.parametrize("seed", range(30))
def test_a_bounded_linear_fit_is_exact(seed):
    size, form = [(3, np.array), (25, np.array), (300, sparse.csr_array)][seed % 3]
    random = np.random.default_rng(seed)
    A = random.standard_normal((2 * size, size)) * (random.random((2 * size, size)) < 8 / size)
    A = (A + np.eye(*A.shape)) * 10 ** random.uniform(-2, 2, size)
    b, bounds = random.standard_normal(2 * size), (0, 0.5 / np.linalg.norm(A, axis=0))
    fit = least_squares(
        within(lambda x: A @ x - b, *bounds), np.zeros(size), jac=form(A), bounds=bounds
    )
    assert fit.success, fit.message
    assert fit.cost == pytest.approx(
        optimize.lsq_linear(A, b, bounds, "bvls", 1e-14).cost, rel=1e-10
    )


@pytest.mark.parametrize("form", [None, np.array, sparse.csr_array, sparse.linalg.aslinearoperator])
def test_a_fixed_parameter_takes_no_degree_of_freedom(form):
    A, bounds = np.vander(T, 3), ([None, 2, None], [None, 2, None])
    fit = least_squares(lambda p: A @ p - Y, np.ones(3), jac=form and form(A), bounds=bounds)
    free = least_squares(lambda p: A @ [p[0], 2, p[1]] - Y, np.ones(2))
    assert fit.success
    assert_allclose(fit.x, np.insert(free.x, 1, 2))
    assert_allclose(fit.stderr, np.insert(free.stderr, 1, 0), rtol=1e-6)
    assert "fixed" in repr(fit)


def test_every_parameter_may_be_fixed():
    fit = least_squares(lambda p: peak(p) - Y, np.ones(4), bounds=(2, 2))
    assert (fit.success, fit.nit, fit.x.tolist(), fit.stderr.tolist()) == (
        True,
        0,
        [2] * 4,
        [0] * 4,
    )


def test_a_bound_may_leave_other_parameters_without_effect():
    fit = least_squares(lambda p: p[0] * np.exp(p[1] * T) + 1, [1, 0.1], bounds=([0, -1], [9, 1]))
    assert (fit.success, fit.x[0]) == (True, 0)
    assert np.isnan(fit.stderr[1])


def shared_width(count):
    heights = 2 + normal(count) ** 2

    def model(p):
        return peak([p[1::3, None], p[2::3, None], p[0], p[3::3, None]])

    truth = np.r_[1.5, np.c_[heights, 0.3 * normal(count, 1), normal(count, 2)].ravel()]
    data = model(truth) + 0.05 * normal((count, 50), 3)
    own = sparse.kron(sparse.eye_array(count), np.ones((50, 3)), "csr")
    return (
        lambda p: model(p) - data,
        np.r_[1, np.tile([3, 0, 0], count)],
        sparse.hstack([np.ones((50 * count, 1)), own]),
    )


def test_spectra_that_share_a_parameter_take_few_calls():
    fun, x0, pattern = shared_width(300)
    fit = least_squares(fun, x0, jac_sparsity=pattern)
    assert fit.success
    assert fit.nfev < 100
    assert abs(fit.x[0] - 1.5) < 3 * fit.stderr[0]
    assert_allclose(fit.stderr, np.sqrt(np.diag(fit.covariance)), rtol=1e-8)


@pytest.mark.parametrize(
    "options", [{}, {"jac": "3-point"}, {"bounds": (-0.2, 3)}, {"loss": "huber", "f_scale": 0.05}]
)
@pytest.mark.parametrize("form", [sparse.coo_array, lambda pattern: pattern.toarray() != 0])
def test_a_pattern_changes_only_the_cost_of_differences(options, form):
    fun, x0, pattern = shared_width(8)
    plain, fit = (
        least_squares(fun, x0, jac_sparsity=given, **options) for given in (None, form(pattern))
    )
    assert fit.success
    assert fit.nfev < plain.nfev / 2
    assert_allclose(fit.x, plain.x, atol=1e-7)
    assert_allclose(fit.jac.toarray(), plain.jac, atol=1e-6)


def test_a_pattern_that_lacks_entries_is_no_success():
    A = sparse.diags_array([0.4, 1, 0.4], offsets=[-1, 0, -2], shape=(40, 30))
    pattern = sparse.diags_array([1.0, 1], offsets=[-1, 0], shape=(40, 30))
    fit = least_squares(lambda x: A @ x - normal(40), np.ones(30), jac_sparsity=pattern)
    assert fit.status == Status.GRADIENT_MISMATCH
    for shape, words in [((40, 29), r"shape \(residuals, 30\)"), ((39, 30), "a row for each")]:
        with pytest.raises(ValueError, match=words):
            least_squares(lambda x: A @ x, np.ones(30), jac_sparsity=np.ones(shape))


def test_a_gauge_freedom_does_not_drift_and_has_no_errors():
    """Differences along a chain leave its level free. The last 50 parameters are measured alone."""
    size = 6000
    steps = [
        sparse.eye_array(size - k, size, k=k) - sparse.eye_array(size - k, size) for k in (1, 7)
    ]
    A = sparse.block_diag([sparse.vstack(steps), sparse.vstack([sparse.eye_array(50)] * 4)], "csr")
    b = normal(A.shape[0])
    fit = least_squares(lambda x: A @ x - b, np.zeros(size + 50), jac=A)
    assert fit.success
    assert abs(fit.x[:size].mean()) < fit.x[:size].std()
    assert np.isnan(fit.stderr[:size]).all()
    assert_allclose(fit.stderr[size:], np.sqrt(2 * fit.cost / (b.size - size - 49) / 4))


NAMED = {"height": 1, "shape": {"centre": 0.0, "width": np.array([[1.0]])}, "floor": [0]}


def named_residuals(p):
    assert (p["shape"]["width"].shape, isinstance(p["height"], float)) == ((1, 1), True)
    return peak([p["height"], p["shape"]["centre"], p["shape"]["width"][0, 0], p["floor"][0]]) - Y


def flat(p):
    return np.r_[p["height"], p["shape"]["centre"], p["shape"]["width"].flat, p["floor"]]


def test_a_dict_gives_what_a_vector_does():
    states, upper = [], {"height": 2.9, "shape": 1.4}
    fit = least_squares(
        named_residuals, NAMED, bounds=(None, upper), history="path", callback=states.append
    )
    plain = least_squares(lambda p: peak(p) - Y, [1, 0, 1, 0], bounds=(None, [2.9, 1.4, 1.4, None]))
    fit = pickle.loads(pickle.dumps(fit))
    for name in ("x", "stderr", "grad"):
        assert_array_equal(flat(getattr(fit, name)), getattr(plain, name))
    assert_array_equal(flat(states[-1].x), plain.x)
    assert fit.history.x["shape"]["width"].shape == (fit.nit + 1, 1, 1)
    table = [line.split() for line in repr(fit).splitlines()[-4:]]
    assert [row[0] for row in table] == ["height", "shape.centre", "shape.width[0,", "floor[0]"]
    assert float(table[0][-1]) == pytest.approx(plain.stderr[0], rel=0.05)


def test_a_jacobian_may_be_a_dict_of_columns():
    fit = least_squares(
        lambda p: p["a"] * T + p["b"] @ [T**0, T**2] - Y,
        {"a": 0, "b": [0, 0]},
        jac=lambda p: {"b": np.c_[T**0, T**2], "a": T},
    )
    assert_allclose([fit.x["b"][1], fit.x["a"], fit.x["b"][0]], np.polyfit(T, Y, 2))


@pytest.mark.parametrize("dtype", ["f4", "f8"])
@pytest.mark.parametrize("joint", [True, False, None])
def test_minimize_takes_a_dict(dtype, joint):
    def value(p):
        return np.sum((p["w"] - [1, 2]) ** 2) + (p["b"] - 3) ** 2

    def gradient(p):
        return {"b": 2 * (p["b"] - 3), "w": 2 * (p["w"] - [1, 2])}

    fun, jac = (
        (lambda p: (value(p), gradient(p)), True) if joint else (value, joint is False and gradient)
    )
    result = minimize(fun, {"w": np.zeros(2, dtype), "b": 0}, jac=jac, bounds=(None, {"b": 2}))
    assert (result.success, result.x["b"], result.x["w"].dtype) == (True, 2, dtype)
    assert_allclose(result.x["w"], [1, 2], rtol=1e-3)
    assert result.jac["b"] == pytest.approx(-2, rel=1e-2)


def test_a_message_names_the_parameter():
    result = minimize(lambda p: np.logaddexp(0, p["rate"]) + p["a"] ** 2, {"a": 1, "rate": 0})
    assert "as rate moves" in result.message


@pytest.mark.parametrize(
    ("options", "error", "words"),
    [
        ({"bounds": ({"c": 0}, None)}, ValueError, "lower bound has 'c', which x0 does not"),
        ({"bounds": ({"b": [0, 0, 0]}, None)}, ValueError, r"shape \(3,\) for 'b'"),
        ({"bounds": {"a": (0, 1)}}, TypeError, "each of which may be a dict"),
        ({"jac": lambda p: {"a": 0}}, ValueError, "gradient lacks 'b'"),
        ({"jac": lambda p: {"a": 0, "b": 0}}, ValueError, "for 'b'"),
        ({"jac": lambda p: np.zeros(3)}, TypeError, "must be a dict"),
        ({"x0": {"a": np.nan}}, ValueError, "a must be finite"),
        ({"x0": {}}, ValueError, "x0 is empty"),
    ],
)
def test_bad_dicts(options, error, words):
    with pytest.raises(error, match=words):
        minimize(lambda p: p["a"] ** 2, **{"x0": {"a": 1, "b": [1, 2]}, **options})
