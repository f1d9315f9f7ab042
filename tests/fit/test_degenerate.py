"""Fits that run away or stop on a plateau, and Jacobians that are hard to take."""

import numpy as np
import pytest
from numpy import exp, log
from numpy.testing import assert_allclose
from scipy import sparse

from conjgrad import Status, least_squares

pytestmark = pytest.mark.filterwarnings("ignore:.*encountered")


def decay(b, t, y):
    return b[0] * exp(-b[1] * t) + b[2] - y


@pytest.mark.parametrize("method", ["gauss-newton", "cg"])
@pytest.mark.parametrize(
    ("residuals", "t", "y", "answer"),
    [
        (decay, [1, 2, 3], [1, 2, 4], [0.5, -log(2), 0]),
        (decay, [0, 1, 2, 3], [100, 104, 106, 107], [-8, log(2), 108]),
        (
            lambda b, t, y: 1 / (1 + exp(-b[0] * (t - b[1]))) - y,
            [400, 800, 1200],
            [0, 0.1, 0.75],
            [0.00825, 1066.8],
        ),
        (
            lambda b, t, y: b[0] * exp(-t / b[1]) + b[2] - y,
            [60, 120, 180, 240],
            [8, 4, 2, 1],
            [16, 60 / log(2), 0],
        ),
    ],
)
def test_curves_from_ones(residuals, t, y, answer, method):
    fit = least_squares(residuals, np.ones(len(answer)), data=(t, y), method=method)
    if method == "cg" and not fit.success:  # a descent may use up its steps in running away
        assert fit.status == Status.MAX_ITERATIONS
    else:
        assert fit.success
        assert_allclose(fit.x, answer, rtol=1e-3, atol=1e-6)


def test_a_model_whose_best_fit_is_at_infinity():
    t = np.arange(6.0)
    fit = least_squares(lambda b: b[0] * t / (b[1] ** 2 + t) - t**1.2, [1, 1])
    assert fit.status == Status.DEGENERATE
    assert "x[0] and x[1] move" in fit.message
    assert "other starts" in fit.message


@pytest.mark.parametrize("error", [OverflowError, KeyboardInterrupt])
def test_a_start_at_which_the_model_raises_is_skipped(error):
    def fussy(b, t, y):
        if b[1] < -3:
            raise error
        return decay(b, t, y)

    data = [0, 1, 2, 3], [100, 104, 106, 107]
    if error is KeyboardInterrupt:
        with pytest.raises(KeyboardInterrupt):
            least_squares(fussy, np.ones(3), data=data)
    else:
        assert_allclose(least_squares(fussy, np.ones(3), data=data).x, [-8, log(2), 108], rtol=1e-6)


def test_other_starts_keep_within_the_limits():
    for maxfev in range(50, 1500, 97):
        fit = least_squares(decay, np.ones(3), data=([1, 2, 3], [1, 2, 4]), maxfev=maxfev)
        assert fit.nfev <= maxfev
        assert fit.success == (fit.cost < 1e-20) or fit.status == Status.MAX_EVALUATIONS


def test_redundant_columns_do_not_drift():
    a, c, e = np.random.default_rng(1).standard_normal((3, 30))
    fit = least_squares(lambda x: np.c_[1e4 * a, c, 3e4 * a] @ x - (a + c + 0.1 * e), np.zeros(3))
    assert fit.success
    assert_allclose(fit.x, [4.9e-5, 0.9663, 1.6e-5], rtol=0.03)
    assert np.isfinite(fit.stderr).tolist() == [False, True, False]


def test_huge_outliers_with_no_jacobian():
    matrix = np.vander(np.linspace(0, 1, 40), 2)
    y = matrix @ [2, 1] + 0.1 * np.random.default_rng(0).standard_normal(40)
    y[::9] = 1e12
    given, differenced = (
        least_squares(lambda x: matrix @ x - y, [1, 1], loss="huber", jac=jac)
        for jac in (lambda x: matrix, None)
    )
    assert_allclose(differenced.x, given.x, rtol=1e-3)


@pytest.mark.parametrize("form", [None, np.array, sparse.csr_array])
def test_masked_residuals_are_left_out(form):
    matrix, y = (
        np.vander(np.arange(5.0), 2),
        np.ma.array([1, 3.1, 99, 7, 8.9], mask=[0, 0, 1, 0, 0]),
    )
    fit = least_squares(lambda x: matrix @ x - y, [0, 0], jac=form and (lambda x: form(matrix)))
    clean = least_squares(lambda x: matrix[~y.mask] @ x - y.compressed(), [0, 0])
    assert_allclose([fit.x, fit.stderr], [clean.x, clean.stderr], rtol=1e-6)


def test_no_step_is_no_move():
    fit = least_squares(lambda x: x**2 - 1, 0, maxiter=0)
    assert (fit.status, fit.x) == (Status.MAX_ITERATIONS, 0)


@pytest.mark.parametrize("unit", [1e-170, 1e170])
def test_a_sparse_jacobian_in_any_unit(unit):
    matrix = sparse.csr_array(np.vander(np.arange(5.0), 2))
    fit = least_squares(
        lambda x: unit * (matrix @ x) - matrix @ [2, 1], [0, 0], jac=lambda x: unit * matrix
    )
    assert fit.success
    assert_allclose(unit * fit.x, [2, 1], rtol=1e-10)


def test_a_redundant_parameter_beside_a_plateau():
    t = np.linspace(60, 240, 9)
    y = 16 * exp(-t / 90) + 0.01 * np.random.default_rng(0).standard_normal(9)
    plain = least_squares(lambda b: b[0] * exp(-t / b[1]) + b[2] - y, [16, 90, 0])
    fit = least_squares(lambda b: b[0] * exp(-t / b[1]) + b[2] + b[3] - y, np.ones(4))
    assert fit.success
    assert fit.cost == pytest.approx(plain.cost, rel=1e-8)
