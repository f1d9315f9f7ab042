import numpy as np
import pytest
from matplotlib.figure import Figure
from numpy.testing import assert_array_equal

from conjgrad import minimize, plot, solve
from surfaces import bowl


@pytest.fixture
def ax():
    return Figure().subplots()


def test_convergence_draws_each_history(ax):
    run = minimize(bowl, [1, 2], jac=True, method="sd", history=True)
    solved = solve(np.diag([1.0, 2, 3]), np.ones((3, 2)), preconditioner=None, history=True)
    assert plot.convergence(run, solved, ax=ax, labels=["run", "solve"]) is ax
    assert_array_equal(ax.lines[0].get_ydata(), run.history.fun)
    assert_array_equal(ax.lines[2].get_ydata(), solved.history[1].residual_norm)
    assert ax.get_yscale() == "log"


def test_negative_values_get_a_linear_scale(ax):
    run = minimize(lambda x: x @ x - 1, [1, 2], history=True)
    assert plot.convergence(run, ax=ax).get_yscale() == "linear"


@pytest.mark.parametrize("fun", [bowl, lambda w: bowl(w)[0], lambda w: (w[0], w[1])])
def test_path_draws_the_iterates_over_contours(ax, fun):
    run = minimize(bowl, [1, 2], jac=True, method="sd", history="path")
    assert plot.path(fun, run, ax=ax) is ax
    assert_array_equal(ax.lines[0].get_xydata(), run.history.x)
    assert ax.collections


@pytest.mark.parametrize(
    ("x0", "history", "cause"),
    [
        ([1, 2], False, "no history"),
        ([1, 2], True, "no path"),
        ([1, 2, 3], "path", "two variables"),
    ],
)
def test_what_cannot_be_drawn_is_refused(ax, x0, history, cause):
    with pytest.raises(ValueError, match=cause):
        plot.path(np.sum, minimize(lambda x: x @ x, x0, history=history), ax=ax)
