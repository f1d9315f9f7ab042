"""The core against the mathematics: reference iterates, published step counts, identities."""

from itertools import islice, pairwise

import numpy as np
import pytest
from numpy.testing import assert_allclose

from conjgrad import CG, LBFGS, GradientDescent, SteepestDescent, line_minimize, minimize
from reference import descent
from surfaces import bowl, cosines, quadratic, rosenbrock, soft_bowl, spd_matrix, well

SD = SteepestDescent("exact")
BETAS = list(descent.BETAS)
PROBLEMS = {
    "soft bowl": (soft_bowl(12, 100)[0], np.zeros(12)),
    "rosenbrock": (rosenbrock, np.linspace(0.2, 0.9, 12)),
}


def path(fun, x0, method, steps, **options):
    result = minimize(
        fun, x0, jac=True, method=method, gtol=0, maxiter=steps, history="path", **options
    )
    return result.history.x


def assert_follows(reference, fun, x0, method, **options):
    expected = list(islice(reference, 10))
    assert_allclose(path(fun, x0, method, 10, **options)[1:], expected, rtol=1e-9, atol=1e-10)


@pytest.mark.parametrize("problem", PROBLEMS)
class TestFirstTenIterates:
    def test_steepest_descent(self, problem):
        fun, x0 = PROBLEMS[problem]
        assert_follows(descent.steepest_descent(fun, x0), fun, x0, SD)

    @pytest.mark.parametrize("restart", [None, 3])
    @pytest.mark.parametrize("beta", BETAS)
    def test_conjugate_gradient(self, problem, beta, restart):
        fun, x0 = PROBLEMS[problem]
        reference = descent.conjugate_gradient(fun, x0, beta, restart)
        assert_follows(reference, fun, x0, CG(beta, "exact", restart))

    @pytest.mark.parametrize("preconditioned", [False, True])
    @pytest.mark.parametrize("beta", BETAS)
    def test_each_beta_after_rough_searches(self, problem, beta, preconditioned):
        # Line minima hide the terms in g·d that tell the formulas apart. max_step cuts them short.
        fun, x0 = PROBLEMS[problem]
        M = spd_matrix(12, 5, seed=3) if preconditioned else None

        def capped(fun, x, d):
            return min(descent.line_minimum(fun, x, d), 0.05 / np.abs(d).max())

        reference = descent.conjugate_gradient(fun, x0, beta, M=M, search=capped)
        inverse = (lambda g: np.linalg.solve(M, g)) if preconditioned else None
        method = CG(beta, "exact", None)
        assert_follows(reference, fun, x0, method, max_step=0.05, preconditioner=inverse)

    @pytest.mark.parametrize(
        "options",
        [
            {},
            {"momentum": 0.7},
            {"momentum": 0.7, "nesterov": True},
            {"momentum": 0.5, "decay": 0.3},
        ],
    )
    def test_gradient_descent(self, problem, options):
        fun, x0 = PROBLEMS[problem]
        reference = descent.gradient_descent(fun, x0, 1e-3, **options)
        assert_follows(reference, fun, x0, GradientDescent(1e-3, **options))


@pytest.mark.parametrize("memory", [1, 3, 6])
def test_lbfgs_directions_are_those_of_the_bfgs_matrix(memory):
    M = spd_matrix(12, 5, seed=3)
    x0, states = np.linspace(-1, 0.5, 12), []
    options = {"preconditioner": lambda g: np.linalg.solve(M, g), "callback": states.append}
    minimize(rosenbrock, x0, jac=True, method=LBFGS(memory), maxiter=40, **options)
    points = [(x0, rosenbrock(x0)[1]), *((state.x, state.jac) for state in states)]
    pairs = [(x1 - x, g1 - g) for (x, g), (x1, g1) in pairwise(points)]
    for k in range(1, 40):
        # After an interpolated step the starting matrix keeps its scale.
        if k == 1 or states[k - 1].evaluated:
            s, y = pairs[k - 1]
            start = np.linalg.inv(M) * (s @ y) / (y @ np.linalg.solve(M, y))
        d = descent.lbfgs_direction(points[k][1], pairs[:k][-memory:], start)
        step = pairs[k][0]
        assert_allclose(step / np.linalg.norm(step), d / np.linalg.norm(d), atol=1e-8)


@pytest.mark.parametrize(
    ("fun", "start", "method", "steps"),
    [
        *((bowl, (1, 2), CG(beta, "exact"), 2) for beta in [*BETAS, "auto"]),
        (bowl, (1, 2), SD, 17),
        (well, (0.2, 0.5), SD, 25),
        (well, (0.2, 0.5), CG("polak-ribiere", "exact", 2), 4),
        (well, (1, 2), SD, 24),
        (well, (1, 2), CG("polak-ribiere", "exact", None), 5),
        (well, (1, 2), CG("polak-ribiere", "exact", 2), 9),
        (well, (1, 2), GradientDescent(0.1), 940),
    ],
)
def test_published_step_counts(fun, start, method, steps):
    values = minimize(fun, start, jac=True, method=method, history=True).history.fun
    assert np.flatnonzero(values < 1e-12)[0] == steps


@pytest.mark.parametrize("size", [2, 5, 8])
class TestQuadratics:
    @pytest.fixture(autouse=True)
    def _problem(self, size):
        self.A, self.b = spd_matrix(size, 10, seed=size), np.arange(1.0, size + 1)
        self.fun, self.x0 = quadratic(self.A, self.b), np.zeros(size)

    @pytest.mark.parametrize("search", ["exact", "auto"])
    @pytest.mark.parametrize("beta", BETAS)
    def test_conjugacy_orthogonality_and_finite_termination(self, size, beta, search):
        xs = path(self.fun, self.x0, CG(beta, search), size)
        directions, gradients = np.diff(xs, axis=0), (xs @ self.A - self.b)[:-1]
        identity = np.eye(size)
        assert_allclose(cosines(directions, directions, self.A), identity, atol=1e-8)
        assert_allclose(cosines(gradients, gradients, identity), identity, atol=1e-8)
        assert_allclose(np.tril(cosines(gradients, directions, identity), -1), 0, atol=1e-8)
        assert_allclose(xs[-1], np.linalg.solve(self.A, self.b), rtol=1e-9)

    @pytest.mark.parametrize("beta", BETAS)
    def test_steps_and_betas_have_their_closed_forms(self, size, beta):
        method = CG(beta, "exact")
        history = minimize(
            self.fun, self.x0, jac=True, method=method, maxiter=size, history="path"
        ).history
        directions = np.diff(history.x, axis=0) / history.step[1:, None]
        for k, d in enumerate(directions):
            g, g1 = history.x[k : k + 2] @ self.A - self.b
            assert history.step[k + 1] == pytest.approx(-(d @ g) / (d @ self.A @ d), rel=1e-9)
            if k + 1 < size:
                expected = g1 @ self.A @ d / (d @ self.A @ d)
                assert history.beta[k + 2] == pytest.approx(expected, rel=1e-7)

    @pytest.mark.parametrize("method", ["cg", CG(line_search="exact"), "lbfgs"])
    def test_the_default_directions_also_end_in_w_steps(self, size, method):
        xs = path(self.fun, self.x0, method, size)
        assert_allclose(xs[-1], np.linalg.solve(self.A, self.b), rtol=1e-9)

    def test_steepest_descent_turns_at_right_angles(self, size):
        xs = path(self.fun, self.x0, SD, 6)
        for x, x1 in pairwise(xs):
            r, r1 = self.b - self.A @ x, self.b - self.A @ x1
            assert_allclose(x1, x + (r @ r) / (r @ self.A @ r) * r, rtol=1e-12)
            assert abs(r @ r1) < 1e-11 * (r @ r)

    def test_line_minimisation_finds_the_closed_form_step(self, size):
        x, d = np.random.default_rng(size).standard_normal((2, size))
        expected = -(d @ self.fun(x)[1]) / (d @ self.A @ d)
        assert line_minimize(self.fun, x, d, jac=True).step == pytest.approx(expected, rel=1e-12)


@pytest.mark.parametrize("method", ["cg", "lbfgs", CG("hager-zhang")])
def test_a_large_quadratic_takes_one_evaluation_for_each_step_of_linear_cg(method):
    # Evenly spaced eigenvalues: with others, the count of steps depends on the rounding.
    rotation = np.linalg.eigh(spd_matrix(300, 10))[1]
    A, b = rotation * np.linspace(1, 1000, 300) @ rotation.T, np.ones(300)
    x, r, d, steps = np.zeros(300), b, b, 0
    while np.abs(r).max() > 1e-6:
        alpha = (r @ r) / (d @ A @ d)
        x, r, old = x + alpha * d, r - alpha * A @ d, r
        d, steps = r + (r @ r) / (old @ old) * d, steps + 1
    result = minimize(quadratic(A, b), np.zeros(300), jac=True, method=method, gtol=1e-6)
    assert result.success
    assert result.nfev <= steps + 5
