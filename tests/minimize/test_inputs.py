"""Every usual form of input gives the same result; bad input gets an error that names it."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from conjgrad import CG, LBFGS, GradientDescent, SteepestDescent, minimize
from surfaces import KINDS, assert_describes_one_point, assert_same_run, chain, rosenbrock

TARGET = np.arange(12.0).reshape(4, 3) / 7
START = np.arange(12).reshape(4, 3) % 5


def grid(x):
    assert x.shape == (4, 3)
    assert x.flags.writeable
    return np.sum(np.cosh(x - TARGET)), np.sinh(x - TARGET)


def read_only(array):
    array.flags.writeable = False
    return array


def unaligned(array):
    return np.frombuffer(b"\0" + array.tobytes(), offset=1).reshape(array.shape)


FORMS = {
    "list": lambda a: a.tolist(),
    "fortran": np.asfortranarray,
    "strided": lambda a: np.repeat(a, 2, axis=1)[:, ::2],
    "reversed": lambda a: a[::-1].copy()[::-1],
    "read-only": read_only,
    "big-endian": lambda a: a.astype(">f8"),
    "long double": lambda a: a.astype(np.longdouble),
    "objects": lambda a: a.astype(object),
    "unaligned": unaligned,
    "frame": pd.DataFrame,
    "masked": np.ma.array,
}


@pytest.mark.parametrize("form", [*FORMS.values(), np.int8, np.uint64], ids=[*FORMS, "i1", "u8"])
def test_forms_of_x0(form):
    x0 = form(START.astype(float))
    result = minimize(grid, x0, jac=True)
    assert_same_run(result, minimize(grid, START.astype(float), jac=True))
    assert result.x.shape == result.jac.shape == (4, 3)
    assert result.x.dtype == np.float64
    assert_allclose(result.x, TARGET, atol=1e-7)
    assert_array_equal(x0, START)


@pytest.mark.parametrize("form", [*FORMS.values(), np.ravel], ids=[*FORMS, "flat"])
def test_forms_of_the_gradient(form):
    result = minimize(lambda x: (grid(x)[0], form(grid(x)[1])), START, jac=True)
    assert_same_run(result, minimize(grid, START, jac=True))


@pytest.mark.parametrize("form", [float, np.array, np.atleast_2d, np.longdouble, lambda v: [v]])
def test_forms_of_the_value(form):
    result = minimize(lambda x: [form(grid(x)[0]), grid(x)[1]], START, jac=True)
    assert_same_run(result, minimize(grid, START, jac=True))


@pytest.mark.parametrize("x0", [0, 0.5, np.float64(7), np.array(1.0)])
@pytest.mark.parametrize("jac", [None, lambda x: 2 * (x - 3)])
def test_a_scalar_start(x0, jac):
    result = minimize(lambda x: (x - 3) ** 2, x0, jac=jac)
    assert result.success
    assert result.x.shape == result.jac.shape == ()
    assert_allclose(result.x, 3)


@pytest.mark.parametrize("method", KINDS, ids=str)
def test_float32_stays_float32(method):
    fun = chain(200)

    def checked(x):
        assert x.dtype == np.float32
        return fun(x)

    result = minimize(checked, np.zeros(200, np.float32), jac=True, method=method)
    assert result.success
    assert result.x.dtype == result.jac.dtype == np.float32
    assert_describes_one_point(result, fun)
    assert_allclose(result.x, minimize(fun, np.zeros(200), jac=True).x, atol=2e-5)


@pytest.mark.parametrize("args", [(TARGET,), TARGET])
def test_args_reach_fun_and_jac(args):
    result = minimize(
        lambda x, c: np.sum((x - c) ** 2), START, args=args, jac=lambda x, c: 2 * (x - c)
    )
    assert_allclose(result.x, TARGET, atol=1e-8)


@pytest.mark.parametrize(
    ("options", "error", "words"),
    [
        ({"x0": []}, ValueError, "x0 is empty"),
        ({"x0": [1, np.nan]}, ValueError, r"x0 must be finite, but holds nan at index \(1,\)"),
        ({"x0": [1j, 1]}, TypeError, "x0 is complex; view it as real"),
        ({"x0": ["1", "2"]}, TypeError, "x0 must be an array of numbers"),
        ({"x0": [[1], [1, 2]]}, TypeError, "x0 must be an array of numbers"),
        ({"x0": None}, TypeError, "x0 must be an array of numbers"),
        ({"x0": np.ma.array([1, 2], mask=[0, 1])}, ValueError, "x0 has masked entries"),
        ({"fun": 3}, TypeError, "fun must be callable"),
        ({"fun": lambda x: (1.0, np.ones(3))}, ValueError, r"gradient has shape \(3,\).*\(2,\)"),
        ({"fun": lambda x: (1.0, 1.0)}, ValueError, r"gradient has shape \(\)"),
        ({"fun": lambda x: (1.0, x.T), "x0": START}, ValueError, r"gradient has shape \(3, 4\)"),
        ({"fun": lambda x: (1.0, None)}, TypeError, "the gradient must be an array of numbers"),
        ({"fun": lambda x: (1.0, x * 1j)}, TypeError, "the gradient is complex"),
        ({"fun": lambda x: (x, x)}, ValueError, "fun must return one number"),
        ({"fun": lambda x: (1j, x)}, TypeError, "fun must return a real number"),
        ({"fun": lambda x: 1.0}, TypeError, r"fun must return \(value, gradient\)"),
        ({"fun": lambda x: None, "jac": None}, TypeError, "fun must return a real number"),
        ({"jac": None}, TypeError, "pass jac=True"),
        ({"jac": "2-point"}, TypeError, "jac must be"),
        ({"method": "conjugate"}, ValueError, "method must be one of 'auto', 'cg', 'sd'"),
        ({"method": CG}, TypeError, "method must be a name or a value"),
        ({"gtol": -1}, ValueError, "gtol must be at least 0"),
        ({"gtol": np.nan}, ValueError, "gtol must be at least 0"),
        ({"gtol": "small"}, TypeError, "gtol must be a number"),
        ({"maxiter": 2.5}, ValueError, "maxiter must be a whole number"),
        ({"maxiter": -1}, ValueError, "maxiter must be at least 0"),
        ({"maxfev": 0}, ValueError, "maxfev must be at least 1"),
        ({"fun": np.sum, "jac": None, "maxfev": 2}, ValueError, "maxfev is below the 3 calls"),
        ({"maxtime": -1}, ValueError, "maxtime must be at least 0"),
        ({"max_step": 0}, ValueError, "max_step must be above 0"),
        ({"threads": 0}, ValueError, "threads must be at least 1"),
        ({"callback": 1}, TypeError, "callback must be callable"),
        ({"history": "all"}, ValueError, "history must be"),
        ({"preconditioner": np.eye(2)}, TypeError, "preconditioner must be callable"),
        ({"preconditioner": lambda g: g[:1]}, ValueError, "preconditioner's result has shape"),
    ],
)
def test_bad_arguments(options, error, words):
    with pytest.raises(error, match=words):
        minimize(**{"fun": rosenbrock, "x0": [0, 0], "jac": True, **options})


@pytest.mark.parametrize(
    ("kind", "name", "value"),
    [
        (CG, "beta", "polak"),
        (CG, "line_search", "armijo"),
        (CG, "restart", 0),
        (CG, "restart", "never"),
        (CG, "restart", True),
        (SteepestDescent, "line_search", None),
        (LBFGS, "memory", 0),
        (LBFGS, "memory", 10**9),
        (GradientDescent, "rate", 0),
        (GradientDescent, "rate", np.inf),
        (GradientDescent, "momentum", 1),
        (GradientDescent, "nesterov", "yes"),
        (GradientDescent, "decay", -1),
    ],
)
def test_bad_method_options(kind, name, value):
    with pytest.raises((ValueError, TypeError), match=f"^{name} must"):
        kind(**{name: value})


def test_methods_are_frozen_values():
    assert CG("Polak-Ribiere", restart=np.int64(3)) == CG("polak-ribiere", restart=3)
    assert len({CG(), CG(), LBFGS()}) == 2
    with pytest.raises(AttributeError):
        CG().beta = "hager-zhang"
    for name, value in [
        ("CG", CG()),
        ("sd", SteepestDescent()),
        ("lbfgs", LBFGS()),
        ("gd", GradientDescent()),
    ]:
        assert_same_run(*(minimize(grid, START, jac=True, method=m) for m in (name, value)))
