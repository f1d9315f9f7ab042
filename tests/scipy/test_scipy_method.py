import pickle
from functools import partial

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import optimize
from scipy.optimize import Bounds, OptimizeResult, OptimizeWarning, rosen, rosen_der

import conjgrad
from conjgrad.scipy import method
from surfaces import rosenbrock

X0 = np.linspace(-1, 0.5, 6)
run = partial(optimize.minimize, method=method)


@pytest.mark.parametrize(
    ("fun", "jac"), [(rosenbrock, True), (rosen, rosen_der), (rosen, None), (rosen, "3-point")]
)
def test_it_is_minimize_behind_scipys_interface(fun, jac):
    result = run(fun, X0, jac=jac)
    direct = conjgrad.minimize(fun, X0, jac=None if isinstance(jac, str) else jac)
    assert isinstance(result, OptimizeResult)
    assert (result.success, result.status, result.reason) == (True, 0, conjgrad.Status.CONVERGED)
    for name in ("x", "fun", "jac", "nit", "nfev", "njev", "message"):
        assert_array_equal(result[name], getattr(direct, name))


@pytest.mark.parametrize(
    "bounds",
    [
        [(None, 0.5)] * 6,
        np.tile([-np.inf, 0.5], (6, 1)),
        Bounds(ub=0.5),
        [(None, 0.5)],
        zip([-9] * 6, [0.5] * 6, strict=True),
    ],
)
def test_bounds_in_each_of_scipys_forms(bounds):
    expected = optimize.minimize(rosen, X0, jac=rosen_der, bounds=Bounds(ub=0.5), tol=1e-15)
    assert_allclose(run(rosen, X0, jac=rosen_der, bounds=bounds).x, expected.x, atol=1e-7)


def test_two_pairs_are_one_for_each_variable():
    assert_allclose(run(lambda x: x @ x, [5, 5], bounds=((1, 2), (3, 4))).x, [1, 3])


def test_scipys_options(capsys):
    assert 1e-7 < np.abs(run(rosenbrock, X0, jac=True, tol=1e-2).jac).max() <= 1e-2
    result = run(rosenbrock, X0, jac=True, tol=1, options={"gtol": 1e-3, "norm": 1})
    assert np.abs(result.jac).sum() <= 1e-3
    result = run(rosenbrock, X0, jac=True, options={"maxiter": 3, "return_all": True, "disp": True})
    assert (result.success, result.status, len(result.allvecs)) == (False, 1, 4)
    assert "maxiter" in capsys.readouterr().out
    assert_allclose(
        run(lambda x, centre: (x[0] - centre) ** 2, 0, args=(3,), options={"method": "lbfgs"}).x,
        [3],
    )


def test_habits_from_lbfgsb():
    assert run(rosen, X0, options={"maxfun": 40}).nfev <= 40
    assert run(
        lambda x: x @ x, [5, 5], bounds=[(np.ones(1), np.full(1, 3)), (2, None)]
    ).x.tolist() == [1, 2]


def test_what_is_not_used_is_warned_of():
    with pytest.warns(OptimizeWarning, match="ftol"):
        run(rosenbrock, X0, jac=True, options={"ftol": 1e-3})
    with pytest.warns(RuntimeWarning, match="hess only if it is callable"):
        run(rosenbrock, X0, jac=True, hess="2-point")


def test_both_forms_of_callback():
    points, results = [], []

    def modern(intermediate_result):
        results.append(intermediate_result)
        if len(results) == 20:
            raise StopIteration

    assert run(rosenbrock, X0, jac=True, callback=points.append).nit == len(points)
    stopped = run(rosenbrock, X0, jac=True, callback=modern)
    assert (stopped.success, stopped.status, stopped.nit) == (False, 99, 20)
    assert_array_equal([result.x for result in results], points[:20])
    assert [result.fun for result in results] == [rosenbrock(x)[0] for x in points[:20]]


@pytest.mark.parametrize(
    "constraints",
    [
        {"type": "eq", "fun": sum},
        [{"type": "eq", "fun": sum}],
        optimize.LinearConstraint(np.ones(6), 0, 1),
    ],
)
def test_constraints_are_refused(constraints):
    with pytest.raises(ValueError, match="constraints"):
        run(rosen, X0, constraints=constraints)


def test_basinhopping_finds_the_deepest_well():
    def wells(x):
        return np.sum(np.cos(14.5 * x - 0.3) + (x + 0.2) * x)

    found = optimize.basinhopping(
        wells, [1.0, 1.0], 100, minimizer_kwargs={"method": method}, seed=0
    )
    assert found.success
    assert_allclose(found.x, -0.19506755, atol=1e-6)


def test_a_callback_annotated_for_type_checkers_only():
    seen = []

    def callback(intermediate_result: Unknown) -> None:  # noqa: F821
        seen.append(intermediate_result.fun)

    optimize.minimize(optimize.rosen, [0, 0], method=method, callback=callback)
    assert seen[-1] < 1e-10


@pytest.mark.parametrize("option", ["eps", "finite_diff_rel_step", "ftol", "maxls", "c1"])
def test_an_option_that_is_not_used_says_so(option):
    with pytest.warns(optimize.OptimizeWarning, match=f"Unused solver options: {option}"):
        assert run(rosenbrock, X0, jac=True, options={option: 1}).success


def test_maxcor_is_the_memory_of_lbfgs():
    result = run(rosenbrock, X0, jac=True, options={"maxcor": 2})
    assert result.nfev == conjgrad.minimize(rosenbrock, X0, jac=True, method=conjgrad.LBFGS(2)).nfev


@pytest.mark.parametrize(
    "given", [{"hess": optimize.rosen_hess}, {"hessp": optimize.rosen_hess_prod}]
)
def test_the_hessian_saves_calls(given):
    plain, result = (
        run(optimize.rosen, np.zeros(20), jac=optimize.rosen_der, **extra) for extra in ({}, given)
    )
    assert result.success
    assert result.nfev < 0.75 * plain.nfev


@pytest.mark.parametrize("jac", [None, optimize.rosen_der])
def test_hess_inv(jac):
    result = run(optimize.rosen, np.zeros(3), jac=jac)
    expected = np.linalg.inv(optimize.rosen_hess(np.ones(3)))
    for form in (
        result.hess_inv.todense(),
        result.hess_inv @ np.eye(3),
        np.asarray(result.hess_inv),
        pickle.loads(pickle.dumps(result)).hess_inv,
    ):
        np.testing.assert_allclose(form, expected, rtol=1e-4)

    def inside(x):
        assert x[0] <= 0.5
        return optimize.rosen(x)

    held = run(inside, np.zeros(2), jac=jac, bounds=[(None, 0.5), (None, None)])
    np.testing.assert_allclose(held.hess_inv.todense(), [[0, 0], [0, 1 / 200]], rtol=1e-5)
