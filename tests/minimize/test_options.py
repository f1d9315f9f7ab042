"""Limits, observers, results, and the options that shape a step."""

import pickle
import time
from itertools import pairwise

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from conjgrad import CG, LBFGS, GradientDescent, Status, minimize
from reference.descent import BETAS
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
    soft_bowl,
    spd_matrix,
)

each_kind = pytest.mark.parametrize("method", [*KINDS, CG(line_search="exact")], ids=str)
X0 = np.zeros(50)


@each_kind
def test_maxiter(method):
    fun = chain(50)
    for limit in range(20):
        result = minimize(fun, X0, jac=True, method=method, maxiter=limit)
        assert (result.status, result.nit) == (Status.MAX_ITERATIONS, limit)
        assert_describes_one_point(result, fun)


@each_kind
@pytest.mark.parametrize("fun", [chain(50), rosenbrock])
def test_maxfev_is_never_exceeded_and_the_best_point_comes_back(method, fun):
    for limit in range(1, 40):
        logged = Logged(fun)
        result = minimize(logged, X0, jac=True, method=method, maxfev=limit)
        assert result.status == Status.MAX_EVALUATIONS
        assert limit - 1 <= result.nfev == result.njev == len(logged.values) <= limit
        assert result.fun == pytest.approx(min(logged.values), rel=1e-14)
        assert_describes_one_point(result, fun)


def test_maxtime():
    def slow(x):
        time.sleep(0.002)
        return rosenbrock(x)

    result = minimize(slow, X0, jac=True, method="sd", maxtime=0.02)
    assert result.status == Status.MAX_TIME
    assert result.nfev <= 12
    assert_describes_one_point(result, rosenbrock)


def test_every_run_has_a_default_limit():
    result = minimize(rosenbrock, [0, 0], jac=True, method=GradientDescent(1e-7))
    assert (result.status, result.nit) == (Status.MAX_ITERATIONS, 10_000)


@each_kind
@pytest.mark.parametrize("gtol", [1e-2, 1e-9])
def test_gtol_is_absolute_on_the_largest_entry(method, gtol):
    result = minimize(chain(50), X0, jac=True, method=method, gtol=gtol)
    assert result.success
    assert gtol / 20 < np.abs(result.jac).max() <= gtol
    assert_describes_one_point(result, chain(50))


@pytest.mark.parametrize("method", [*FAST, *SLOW, GradientDescent(0.05)], ids=str)
def test_max_step(method):
    fun, centre = soft_bowl(5)
    result = minimize(fun, np.full(5, 4.0), jac=True, method=method, max_step=0.1, history="path")
    assert result.success
    assert_allclose(result.x, centre, rtol=1e-7)
    assert np.abs(np.diff(result.history.x, axis=0)).max() == pytest.approx(0.1, rel=1e-12)


@pytest.mark.parametrize("method", FAST + SLOW, ids=str)
def test_a_preconditioner_removes_the_conditioning(method):
    A, b = spd_matrix(60, 1e6), np.ones(60)
    inverse, out = np.linalg.inv(A + 0.5 * np.eye(60)), np.empty((6, 10))

    def fun(x):
        return quadratic(A, b)(x.ravel())

    def precondition(g):
        assert g.shape == (6, 10)
        out.flat = inverse @ g.ravel()
        g[:] = np.nan
        return out

    result = minimize(
        fun, np.zeros((6, 10)), jac=True, method=method, preconditioner=precondition, gtol=1e-7
    )
    assert result.success
    assert result.nit < (20 if method in FAST else 80)
    assert_allclose(result.x.ravel(), np.linalg.solve(A, b), atol=1e-6)


def test_the_default_learns_a_scaling():
    fun, x0 = chain(2000, spread=1e6), np.zeros(2000)
    learned, plain = (
        minimize(fun, x0, jac=True, method=method, gtol=1e-5)
        for method in ("cg", CG("hager-zhang"))
    )
    assert learned.success
    assert learned.nfev < plain.nfev / 2


@pytest.mark.parametrize("seed", range(3))
def test_it_learns_the_scaling_of_many_variables_as_well(seed):
    random = np.random.default_rng(seed)
    load, stiffness = random.standard_normal(40_000), random.lognormal(0, 1.5, 40_000)

    def fun(x):
        cube = x * x * x
        return x @ (stiffness * x / 2 + cube / 4 - load), stiffness * x + cube - load

    result = minimize(fun, np.zeros(40_000), jac=True, method="cg", gtol=1e-6)
    assert result.success
    assert result.nfev < 125  # a named β takes 580 to 1,060


@pytest.mark.parametrize("beta", [*BETAS, "auto"])
def test_a_scheduled_restart(beta):
    method = CG(beta, "exact", restart=4)
    result = minimize(chain(50), X0, jac=True, method=method, maxiter=13, history=True)
    assert_array_equal(np.flatnonzero(result.history.beta[1:] == 0), [0, 4, 8, 12])


@pytest.mark.parametrize("beta", [*BETAS, "auto"])
def test_wolfe_steps_are_evaluated_and_meet_the_conditions(beta):
    states = []
    minimize(rosenbrock, X0, jac=True, method=CG(beta, "wolfe"), maxiter=50, callback=states.append)
    for before, after in pairwise(states):
        assert after.evaluated
        assert_describes_one_point(after, rosenbrock)
        step = after.x - before.x
        assert after.fun <= before.fun + 1e-4 * (before.jac @ step)
        assert abs(after.jac @ step) <= -0.9 * (before.jac @ step)


def test_the_callback_sees_each_step_in_arrays_of_its_own():
    fun, states = chain(50), []
    result = minimize(fun, X0 + 9, jac=True, gtol=1e-6, callback=states.append, history="path")
    assert [state.nit for state in states] == list(range(1, result.nit + 1))
    assert_array_equal([state.x for state in states], result.history.x[1:])
    assert {state.evaluated for state in states} == {True, False}
    for state in states:
        if state.evaluated:
            assert_describes_one_point(state, fun)
    # Near the minimum the function is a quadratic, on which interpolation is exact.
    for state in states[-10:]:
        assert_allclose(state.jac, fun(state.x)[1], atol=1e-3 * np.abs(state.jac).max())


@each_kind
def test_stop_iteration_ends_the_run_with_a_usable_result(method):
    def stop(state):
        if state.nit == 15:
            raise StopIteration

    result = minimize(chain(50), X0, jac=True, method=method, callback=stop)
    assert (result.status, result.nit, result.success) == (Status.STOPPED, 15, False)
    assert_describes_one_point(result, chain(50))


@each_kind
def test_observers_do_not_change_the_iterates(method, capsys):
    def meddle(state):
        state.x[:] = state.jac[:] = np.nan
        return True

    plain = minimize(chain(50), X0, jac=True, method=method)
    assert plain.history is None
    assert capsys.readouterr() == ("", "")
    for observers in [
        {"callback": meddle},
        {"history": True},
        {"history": "path", "progress": True},
    ]:
        assert_same_run(minimize(chain(50), X0, jac=True, method=method, **observers), plain)
    bar = capsys.readouterr().err
    assert f"{plain.nit}step" in bar
    assert "fun=" in bar


def test_history():
    result = minimize(
        rosenbrock, [-1.2, 1], jac=True, method=CG(line_search="wolfe"), history="path"
    )
    history = result.history
    assert list(history) == ["fun", "gradient_norm", "step", "beta", "nfev", "time", "x"]
    assert {len(column) for column in history.values()} == {result.nit + 1}
    assert_array_equal(history["fun"], [rosenbrock(x)[0] for x in history.x])
    assert_array_equal(history.gradient_norm, [np.abs(rosenbrock(x)[1]).max() for x in history.x])
    assert history.nfev[0] == 1
    assert (np.diff(history.nfev) > 0).all()
    assert (np.diff(history.time) >= 0).all()
    assert_array_equal(history.x[-1], result.x)
    with pytest.raises(AttributeError, match="but no x"):
        _ = minimize(rosenbrock, [0, 0], jac=True, history=True).history.x


def test_a_result_prints_and_pickles():
    result = minimize(chain(50), X0, jac=True, history="path")
    lines = repr(result).splitlines()
    assert lines[:2] == ["success: True", " status: CONVERGED"]
    assert len(lines) < 16
    stored = pickle.dumps((result, CG("hager-zhang"), LBFGS(3)))
    assert b"conjgrad._" not in stored
    restored, *methods = pickle.loads(stored)
    assert_same_run(restored, result)
    assert restored.status is Status.CONVERGED
    assert_array_equal(restored.history.x, result.history.x)
    assert methods == [CG("hager-zhang"), LBFGS(3)]


def test_a_separate_jac_is_counted_and_not_called_outside_the_domain():
    value = Logged(lambda x: 100 * x[0] - np.log(x[0]) if x[0] > 0 else np.inf)
    jac = Logged(lambda x: 100 - 1 / x)
    result = minimize(value, [0.5], jac=jac)
    assert (result.nfev, result.njev) == (len(value.points), len(jac.points))
    assert result.njev < result.nfev
    assert np.min(jac.points) > 0
