from functools import partial

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.optimize import rosen, rosen_der

from conjgrad import BFGS, minimize
from reference.descent import self_scaled_broyden
from surfaces import chain


@pytest.mark.parametrize("size", [2, 7, 400])
def test_each_direction_is_the_references(size):
    states, x0 = [], np.random.default_rng(size).uniform(-1, 1, size)
    minimize(
        rosen, x0, jac=rosen_der, method=BFGS(), maxiter=min(12, 3 * size), callback=states.append
    )
    steps = np.diff([x0, *(state.x for state in states)], axis=0)
    gradients = [rosen_der(x0), *(state.jac for state in states)]
    H, condition = None, 1
    for s, before, after, following in zip(
        steps, gradients, gradients[1:], steps[1:], strict=False
    ):
        y = after - before
        H = self_scaled_broyden(np.eye(size) * (y @ s) / (y @ y) if H is None else H, before, s, y)
        d, condition = -H @ after, max(condition, np.linalg.cond(H))
        assert_allclose(
            following / np.linalg.norm(following),
            d / np.linalg.norm(d),
            atol=1e-9 + 1e-15 * condition,
        )


@pytest.mark.parametrize(
    "options", [{}, {"bounds": (None, 0.1)}, {"preconditioner": lambda g: g / 3}]
)
@pytest.mark.parametrize("size", [1, 30, 600])
def test_it_finds_what_cg_finds_on_any_threads(size, options):
    one, many = (
        minimize(chain(size), np.zeros(size), jac=True, method="bfgs", threads=n, **options)
        for n in (1, 7)
    )
    assert one.success
    assert_array_equal(one.x, many.x)
    assert_allclose(one.x, minimize(chain(size), np.zeros(size), jac=True, **options).x, atol=1e-6)


@pytest.mark.parametrize("scale", [1e-200, 1e200])
def test_the_objectives_units_do_not_matter(scale):
    result = minimize(
        lambda x: (scale * rosen(x), scale * rosen_der(x)), [-1.2, 1], jac=True, method="bfgs"
    )
    assert result.success
    assert_allclose(result.x, 1, rtol=1e-6)


def test_a_large_problem_is_refused_before_any_call():
    with pytest.raises(ValueError, match="up to 20000 variables, and 100000 would need 40000 MB"):
        minimize(pytest.fail, np.zeros(100_000), jac=True, method="bfgs")


def small_network(seed):
    """The squared error of 20 tanh units on a sine, which is far from quadratic."""
    t = np.linspace(-1, 1, 80)

    def loss(w):
        slope, offset, height = w.reshape(3, -1)
        units = np.tanh(np.outer(t, slope) + offset)
        misfit = units @ height - np.sin(4 * t)
        inner = misfit[:, None] * height * (1 - units**2)
        return misfit @ misfit / 2, np.concatenate([t @ inner, inner.sum(0), misfit @ units])

    return loss, np.random.default_rng(seed).standard_normal(60)


def test_most_first_trials_are_taken_far_from_a_quadratic():
    """One run's path depends on rounding, so the count is over many."""
    runs = [
        minimize(*small_network(seed), jac=True, method="bfgs", gtol=0, maxiter=400)
        for seed in range(24)
    ]
    assert sum(run.nfev for run in runs) < 1.5 * sum(run.nit for run in runs)


@pytest.mark.parametrize("seed", range(4))
def test_a_slow_default_run_goes_over_to_bfgs(seed):
    default, cg = (
        minimize(*small_network(seed), jac=True, method=method, gtol=0, maxfev=1000)
        for method in ("auto", "cg")
    )
    assert default.fun < cg.fun / 100


@pytest.mark.parametrize("steps", [109, 110, 111, 150])
def test_a_default_run_resumes_to_the_bit_on_either_side_of_that(steps):
    run = partial(minimize, *small_network(0), jac=True, gtol=0)
    rest = run(resume=run(maxiter=steps, checkpoint=True), maxiter=200 - steps)
    assert_array_equal(rest.x, run(maxiter=200).x)
