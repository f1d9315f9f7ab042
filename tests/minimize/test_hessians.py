"""`hess`, `hess_sparsity`, the search for a stencil, and `hessian`."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from scipy.optimize import rosen, rosen_der, rosen_hess
from scipy.sparse.linalg import aslinearoperator, splu
from scipy.special import gammaln

import conjgrad
from conjgrad import Status, minimize
from systems import laplacian


class Membrane:
    """½ x·Lx + ¼ k Σ x⁴ - load·x, whose minimum is `answer`."""

    def __init__(self, L, k=1e-3):
        self.L, self.k, self.calls = sparse.csr_array(L), k, 0
        self.answer = 1 + np.sin(np.linspace(0, 5, L.shape[0]))
        self.load = L @ self.answer + k * self.answer**3
        self.x0 = np.zeros(L.shape[0])

    def __call__(self, x):
        self.calls += 1
        force = self.L @ x
        return x @ (force / 2 + self.k * x**3 / 4 - self.load), force + self.k * x**3 - self.load

    def hess(self, x):
        return self.L + sparse.diags_array(3 * self.k * x**2)

    def solve(self, **options):
        self.calls = 0
        result = minimize(self, self.x0, jac=True, **options)
        assert result.success
        assert result.nfev == self.calls
        assert_allclose(result.x, self.answer, atol=1e-6)
        return result


def ring(side):
    line = sparse.diags_array(
        [-1, -1, 2, -1, -1], offsets=[1 - side, -1, 0, 1, side - 1], shape=(side, side), dtype=float
    )
    return sparse.kronsum(line, line)


FORMS = {
    "csr": lambda H: H,
    "coo": lambda H: H.tocoo(),
    "dense": lambda H: H.toarray(),
    "operator": aslinearoperator,
    "callable": lambda H: H.dot,
}


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("method", ["auto", "cg", "lbfgs"])
def test_a_hessian_saves_evaluations(form, method):
    problem = Membrane(laplacian(600), 1e-6)
    result = problem.solve(hess=lambda x: FORMS[form](problem.hess(x)), method=method)
    assert result.nfev < problem.solve(method="cg").nfev / 8


@pytest.mark.parametrize("form", [lambda L: L, sparse.triu, lambda L: L.toarray() != 0])
def test_a_pattern_saves_evaluations(form):
    problem = Membrane(laplacian(1500), 1e-7)
    assert problem.solve(hess_sparsity=form(problem.L)).nfev < 100


def test_a_hub_takes_one_colour():
    spokes = sparse.coo_array(
        (np.full(2000, 1e-8), (np.zeros(2000, int), np.arange(2000))), (2000, 2000)
    )
    problem = Membrane(laplacian(2000) + spokes + spokes.T, 1e-7)
    assert problem.solve(hess_sparsity=problem.L).nfev < 120


STENCILS = {
    "line": lambda: laplacian(5000),
    "grid": lambda: laplacian(250, 120),
    "torus": lambda: ring(200) + 1e-6 * sparse.eye_array(40_000),
    "interleaved": lambda: sparse.kron(laplacian(2000), [[2, 1], [1, 3]], "csr"),
    "stacked": lambda: sparse.kron([[2, 1], [1, 3]], laplacian(2000), "csr"),
}


@pytest.mark.parametrize("name", STENCILS)
def test_a_stencil_is_found_unasked(name):
    problem = Membrane(STENCILS[name](), 1e-6)
    found = problem.solve()
    assert (
        minimize(problem, problem.x0, jac=True, method="cg", maxfev=2 * found.nfev).status
        == Status.MAX_EVALUATIONS
    )


@pytest.mark.parametrize("kind", ["shuffled", "coupled"])
def test_a_wrong_guess_costs_a_few_evaluations(kind):
    order = np.random.default_rng(0).permutation(3000)
    problem = Membrane(
        sparse.csr_array(laplacian(3000))[order][:, order]
        if kind == "shuffled"
        else laplacian(3000)
    )

    def fun(x):
        value, gradient = problem(x)
        excess = x.mean() * (kind == "coupled")
        return value + excess**2, gradient + 2 * excess / x.size

    found, plain = (
        minimize(fun, problem.x0, jac=True, method=method, maxiter=400) for method in ("auto", "cg")
    )
    assert plain.nfev < found.nfev <= 1.03 * plain.nfev


@pytest.mark.parametrize("given", ["dense", "operator", "pattern"])
@pytest.mark.parametrize("seed", range(5))
def test_an_indefinite_hessian(given, seed):
    options = {
        "dense": {"hess": rosen_hess},
        "operator": {"hess": lambda x: rosen_hess(x).dot},
        "pattern": {"hess_sparsity": laplacian(6)},
    }[given]
    result = minimize(
        rosen, np.random.default_rng(seed).uniform(-2, 2, 6), jac=rosen_der, **options
    )
    assert result.success
    assert np.abs(rosen_der(result.x)).max() < 1e-5
    assert np.linalg.eigvalsh(rosen_hess(result.x))[0] > 0


def test_a_large_saddle_is_left():
    L = laplacian(3000)
    shifted = L - 3 * (np.pi / 3001) ** 2 * sparse.eye_array(3000)  # one eigenvalue is negative

    def fun(x):
        return x @ (shifted @ x) / 2 + 1e-6 * np.sum(x**4) / 4, shifted @ x + 1e-6 * x**3

    result = minimize(fun, np.zeros(3000), jac=True, hess_sparsity=L)
    assert result.success
    assert result.fun < -1e-4


@pytest.mark.parametrize(
    "wrong", [np.zeros, np.ones, lambda shape: -np.eye(*shape), lambda shape: 1e9 * np.eye(*shape)]
)
def test_a_wrong_hessian_gives_no_wrong_answer(wrong):
    result = minimize(rosen, [-1.2, 1], jac=rosen_der, hess=lambda x: wrong((2, 2)))
    assert result.success
    assert_allclose(result.x, 1, rtol=1e-6)


@pytest.mark.parametrize("way", ["hess", "operator", "hess_sparsity", "preconditioner"])
def test_only_the_free_variables_are_preconditioned(way):
    problem = Membrane(laplacian(30, 30))
    upper = np.where(np.arange(900) % 7 == 0, 0.5, 1.2)

    def fun(x):
        assert np.all(x <= upper)
        return problem(x)

    options = {
        "hess": {"hess": problem.hess},
        "operator": {"hess": lambda x: problem.hess(x).dot},
        "hess_sparsity": {"hess_sparsity": problem.L},
        "preconditioner": {"preconditioner": splu(problem.L.tocsc()).solve},
    }[way]
    plain, result = (
        minimize(fun, problem.x0, jac=True, bounds=(None, upper), **extra)
        for extra in ({}, options)
    )
    assert result.success
    assert_allclose(result.x, plain.x, atol=1e-6)
    assert result.nit < plain.nit / 2


def test_single_precision_shapes_and_threads():
    problem = Membrane(laplacian(150, 150), 0.1)

    def fun(x):
        value, gradient = problem(x.ravel().astype(float))
        return value, gradient.reshape(x.shape)

    x0 = np.zeros((150, 150), "f4")
    one, many = (minimize(fun, x0, jac=True, hess_sparsity=problem.L, threads=n) for n in (1, 7))
    assert one.success
    assert_allclose(one.x.ravel(), problem.answer, atol=1e-3)
    assert_array_equal(one.x, many.x)


@pytest.mark.parametrize("maxfev", [1, 3, 6, 9, 14])
def test_colours_stay_within_maxfev(maxfev):
    problem = Membrane(laplacian(20, 20))
    minimize(problem, problem.x0, jac=True, hess_sparsity=problem.L, maxfev=maxfev)
    assert problem.calls <= maxfev


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"hess": np.eye(2)}, "hess must be callable"),
        ({"hess": lambda x: np.eye(3)}, r"Hessian must have shape \(2, 2\)"),
        ({"hess": lambda x: np.full((2, 2), np.nan)}, "Hessian must be finite"),
        ({"hess": rosen_hess, "method": "adam"}, "Hessian is for the methods"),
        ({"hess": rosen_hess, "preconditioner": abs}, "either the Hessian or a preconditioner"),
        ({"hess_sparsity": np.ones((2, 3))}, "hess_sparsity must have shape"),
        ({"hess_sparsity": np.ones((2, 2)), "jac": None}, "hess_sparsity needs jac"),
    ],
)
def test_bad_input_is_refused_by_name(options, cause):
    with pytest.raises((TypeError, ValueError), match=cause):
        minimize(rosen, [-1.2, 1], **{"jac": rosen_der, **options})


@pytest.mark.filterwarnings("ignore:overflow")  # a variable at 0 shows no size
@pytest.mark.parametrize("given", [True, False])
@pytest.mark.parametrize("seed", range(20))
def test_hessian_in_any_units(given, seed):
    random = np.random.default_rng(seed)
    units, offsets = 10 ** random.uniform(-8, 8, 4), random.choice([0, 0, 1e3], 4)
    point = random.uniform(-2, 2, 4) * random.choice([1, 1, 0, 1e-9], 4)
    x, constant = units * (offsets + point), random.choice([0, 1e4])
    H = conjgrad.hessian(
        lambda x: constant + rosen(x / units - offsets) + np.exp(x / units - offsets).sum(),
        x,
        jac=(lambda x: (rosen_der(x / units - offsets) + np.exp(x / units - offsets)) / units)
        if given
        else None,
    )
    expected = rosen_hess(point) + np.diag(np.exp(point))
    assert_array_equal(H, H.T)
    assert_allclose(
        H * np.outer(units, units),
        expected,
        atol=(1e-7 if given else 1e-5) * np.abs(expected).max(),
    )


@pytest.mark.parametrize("mean", [0, 1, 1e3, 1e6])
@pytest.mark.parametrize("sigma", [1e-3, 1, 1e3])
def test_a_likelihood_has_standard_errors(mean, sigma):
    y = mean + sigma * np.random.default_rng(0).standard_normal(500)

    def cost(p):
        return y.size * np.log(p["sigma"]) + np.sum((y - p["mean"]) ** 2) / 2 / p["sigma"] ** 2

    H = conjgrad.hessian(cost, {"mean": y.mean(), "sigma": y.std()})
    assert_allclose(np.sqrt(np.diag(np.linalg.inv(H))), y.std() / np.sqrt([500, 1000]), rtol=1e-5)


@pytest.mark.parametrize("given", [True, False])
@pytest.mark.parametrize("seed", range(20))
def test_hessian_where_large_terms_cancel(given, seed):
    random = np.random.default_rng(seed)
    x, large = 10 ** random.uniform(-6, 0, 3), 10 ** random.uniform(3, 6, (3, 1))
    weights = random.uniform(1, 2, 50) * large

    def cancelling(x):
        return np.sum(
            weights * x[:, None] / x[:, None] * (1 + x[:, None] / 3) / (1 + x[:, None] / 3)
            - weights,
            axis=1,
        )

    H = conjgrad.hessian(
        lambda x: np.exp(x).sum() + cancelling(x).sum(),
        x,
        jac=(lambda x: np.exp(x) + cancelling(x)) if given else None,
    )
    assert_allclose(H, np.diag(np.exp(x)), atol=1e-3)


@pytest.mark.filterwarnings("ignore:invalid value")
@pytest.mark.parametrize("alpha", [1e-2, 1e-4, 1e-6])
def test_hessian_of_a_likelihood_near_its_limit(alpha):
    y = np.random.default_rng(0).poisson(4, 2000)

    def cost(p):  # of the negative binomial, which is Poisson's at alpha = 0
        k = 1 / p[0]
        return -np.sum(gammaln(y + k) - gammaln(k) - k * np.log1p(4 / k) - y * np.log(abs(k + 4)))

    def exact(a):
        rising = sum(np.sum(y > j) * np.log1p(j * a) for j in range(y.max()))
        return y.size * np.log1p(4 * a) / a + y.sum() * np.log1p(4 * a) - rising

    expected = (exact(alpha + 3e-4) - 2 * exact(alpha) + exact(alpha - 3e-4)) / 9e-8
    assert_allclose(conjgrad.hessian(cost, [alpha]), expected, rtol=0.02)
    if alpha == 1e-6:
        with pytest.raises(ValueError, match=r"x\[0\] is too near the edge"):
            conjgrad.hessian(lambda p: cost(p) if p[0] > 0 else np.inf, [alpha])
