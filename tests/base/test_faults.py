"""A fault at every call of a run, through every entry point. The result is always consistent."""

import gc
import itertools
import weakref
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from conjgrad import Network, Status, least_squares, line_minimize, minimize, solve
from surfaces import soft_bowl, spd_matrix

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")

BOWL = soft_bowl(4, 5)[0]
A, B, ZERO = spd_matrix(6, 10), np.arange(1.0, 7), np.zeros(4)


def residuals(x, rows=A[:, :4], targets=B):
    return np.sinh(rows @ x / 4) - targets


def mean_square(x, rows=A[:, :4], targets=B):
    errors = rows @ x - targets
    return np.mean(errors**2) / 2, errors @ rows / len(rows)


def describes_its_point(fun):
    return lambda result: assert_allclose(result.fun, fun(result.x), rtol=1e-13)


def residual_is_true(result):
    assert result.residual_norm == pytest.approx(np.linalg.norm(B - A @ result.x), abs=1e-12)


def on_bowl(**options):
    return (
        BOWL,
        lambda f, **more: minimize(f, ZERO, jac=True, **options, **more),
        describes_its_point(lambda x: BOWL(x)[0]),
    )


def on_residuals(**options):
    return (
        residuals,
        lambda f, **more: least_squares(f, ZERO, **options, **more),
        describes_its_point(residuals),
    )


def value(x):
    return BOWL(x)[0]


BATCHES = {"data": (A[:, :4], B), "batch_size": 4, "epochs": 4, "seed": 0}

# The user's function, a run of it, and a check that its result is consistent.
RUNS = {
    "cg": on_bowl(),
    "lbfgs in a box": on_bowl(method="lbfgs", bounds=(-0.2, 0.3)),
    "gd in a box": on_bowl(method="gd", bounds=(-0.2, 0.3)),
    "adam": on_bowl(method="adam", maxiter=40),
    "differences": (value, lambda f, **more: minimize(f, ZERO, **more), describes_its_point(value)),
    "preconditioner": (
        np.copy,
        lambda f, **more: minimize(BOWL, ZERO, jac=True, preconditioner=f, **more),
        describes_its_point(value),
    ),
    "batches": (
        mean_square,
        lambda f, **more: minimize(f, ZERO, jac=True, method="gd", **BATCHES, **more),
        describes_its_point(lambda x: mean_square(x)[0]),
    ),
    "gauss-newton": on_residuals(),
    "squares by cg": on_residuals(method="cg"),
    "squares in batches": on_residuals(method="adam", **BATCHES),
    "solve": (A.dot, lambda f, **more: solve(f, B, **more), residual_is_true),
    "solve's preconditioner": (
        np.copy,
        lambda f, **more: solve(A, B, preconditioner=f, **more),
        residual_is_true,
    ),
}


# The others step around a bad value, and must end as the clean run does.
FAILURES = {
    "preconditioner": [Status.INDEFINITE_PRECONDITIONER],
    "solve's preconditioner": [Status.INDEFINITE_PRECONDITIONER],
    "solve": [Status.NOT_FINITE],
    "batches": [Status.DIVERGED],
    "squares in batches": [Status.DIVERGED],
}


class FaultError(Exception):
    pass


def spoiled(function, when, fault):
    calls = itertools.count()

    def faulty(*args):
        returned = function(*args)
        if next(calls) != when:
            return returned
        if fault is FaultError:
            raise FaultError(when)
        return (
            tuple(part + fault for part in returned)
            if isinstance(returned, tuple)
            else returned + fault
        )

    return faulty


def count_calls(function, run):
    calls = []
    run(lambda *args: calls.append(1) or function(*args))
    return len(calls)


@pytest.mark.parametrize("fault", [np.nan, np.inf])
@pytest.mark.parametrize("name", RUNS)
def test_a_value_that_is_not_finite(name, fault):
    function, run, check = RUNS[name]
    clean, outcomes = run(function), []
    for when in range(count_calls(function, run)):
        try:
            outcomes.append(result := run(spoiled(function, when, fault)))
        except ValueError as error:  # only where a run takes its bearings
            assert "starting point" in str(error)  # noqa: PT017
            continue
        check(result)
        assert result.status in (clean.status, *FAILURES.get(name, ()))
        if result.success:
            assert_allclose(result.x, clean.x, atol=1e-5)
    assert len(outcomes) > count_calls(function, run) / 2


@pytest.mark.parametrize("name", RUNS)
def test_an_exception_reaches_the_caller_and_nothing_is_kept(name):
    function, run, _ = RUNS[name]
    references = []
    for when in range(count_calls(function, run)):
        references.append(weakref.ref(faulty := spoiled(function, when, FaultError)))
        with pytest.raises(FaultError, match=f"^{when}$"):
            run(faulty)
    del faulty
    gc.collect()
    assert not any(reference() for reference in references)


@pytest.mark.parametrize("name", RUNS)
def test_a_stop_after_any_step(name):
    function, run, check = RUNS[name]
    for steps in range(1, run(function).nit + 1):
        result = run(
            function, callback=lambda state, steps=steps: state.nit < steps or next(iter(()))
        )
        assert (result.status, result.nit) == (Status.STOPPED, steps)
        check(result)


@pytest.mark.parametrize("jac", [True, None])
def test_a_fault_at_any_call_of_a_line_minimisation(jac):
    function, direction = BOWL if jac else value, -BOWL(ZERO)[1]
    clean = line_minimize(function, ZERO, direction, jac=jac)
    for when in range(1, clean.nfev):
        result = line_minimize(spoiled(function, when, np.nan), ZERO, direction, jac=jac)
        assert result.fun == value(result.x)
        # A NaN before the minimum looks like the edge of the domain, so no success is due.
        assert not result.success or result.step == pytest.approx(clean.step, rel=1e-5)


def train(seed):
    X, net = np.random.default_rng(seed).standard_normal((20_000, 4)), Network([4, 16, 1])
    weights = minimize(net.objective(X, X[:, 0] ** 2), net.initial_weights(), maxiter=5).x
    return np.r_[weights, least_squares(lambda b: np.tanh(X @ b) - X[:, 1] / 9, np.ones(4)).x]


def test_fits_from_several_threads_are_as_alone():
    with ThreadPoolExecutor(4) as pool:
        assert_array_equal(list(pool.map(train, range(8))), list(map(train, range(8))))


@pytest.mark.measures_resources
def test_memory_stays_flat_over_many_fits_and_a_fork(run_python):
    script = """
        import contextlib, os, resource
        from test_faults import *

        def many(rounds):
            net = Network([4, 3, 1])
            for when in range(rounds):
                for function, run, _ in RUNS.values():
                    with contextlib.suppress(FaultError):
                        run(spoiled(function, when % 12, FaultError))
                least_squares(residuals, ZERO).stderr
                minimize(net.objective(A[:, :4], B), net.initial_weights(), maxiter=2)
            return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss

        before = many(100)
        print(many(1000) - before)
        expected = train(0)
        if os.fork() == 0:
            os._exit(int(np.any(train(0) != expected)))
        assert os.wait()[1] == 0
    """
    assert int(run_python(script)) < 1000  # KB
