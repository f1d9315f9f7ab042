"""Seeded families of hard problems with known answers. Each returns how one run of it ended.

A run is "right" if it succeeds at the answer, or fails where there is none; "doubted" if it is at
the answer with no success; "failed" if it is neither; "local" if a fit succeeds at another
local minimum; and "wrong" if it succeeds anywhere else.
"""

import numpy as np
from scipy import optimize, sparse, special

from conjgrad import CG, GradientDescent, least_squares, minimize, solve
from surfaces import rosenbrock, soft_bowl, spd_matrix

FAST = ["auto", "lbfgs", CG("hager-zhang"), CG("polak-ribiere+", "wolfe"), CG(line_search="exact")]
SLOW = ["sd", "gd", "adam", GradientDescent(momentum=0.8, nesterov=True)]
FAMILIES = {}


def family(function):
    FAMILIES[function.__name__] = function
    return function


def run(name, seed, *, plain=False):
    """With `plain`, in float64 and by a fast method, where a well-posed family must end right."""
    with np.errstate(all="ignore"):
        result, at_answer = FAMILIES[name](Draw(seed, plain))
    if isinstance(at_answer, str):
        return "local"
    if at_answer is None:  # there is no answer
        return "wrong" if result.success else "right"
    return [["failed", "doubted"], ["wrong", "right"]][result.success][bool(at_answer)]


class Draw:
    """A seed's random numbers, and its method, precision, gradient and bounds."""

    def __init__(self, seed, plain):
        self.seed, self.random = seed, np.random.default_rng(seed)
        methods = FAST if plain else 2 * FAST + SLOW
        self.method = methods[self.random.integers(len(methods))]
        self.single, self.differences, self.boxed = self.random.random(3) < [0.25, 0.3, 0.25]
        self.single &= not plain
        self.dtype = np.float32 if self.single else np.float64
        self.digits = 3e-2 if self.single else 1e-4

    def decades(self, low, high, size=None):
        return 10 ** self.random.uniform(low, high, size)

    def minimize(self, fun, x0, *, span=None, bounds=None):
        """Bounds at ±span, if it is given, are never active at the answer."""
        if self.boxed and span is not None:
            bounds = (-span, span)
        x0 = np.asarray(x0, self.dtype)
        given = not self.differences or x0.size > 30
        objective = fun if given else lambda x: fun(x)[0]
        return minimize(objective, x0, jac=given, method=self.method, bounds=bounds, maxiter=2000)


def in_units(fun, units, origin=0):
    def scaled(x):
        value, gradient = fun((x - origin) / units)
        return value, gradient / units

    return scaled


@family
def mixed_units(draw):
    size = draw.random.choice([2, 3, 6, 12])
    units = draw.decades(-4, 4, size) if draw.single else draw.decades(-11, 11, size)
    fun, centre = soft_bowl(size, draw.decades(0, 2), draw.seed)
    if draw.seed % 2:
        size, fun, centre = 3, lambda u: beside(rosenbrock, u), np.ones(3)
    units, start = np.resize(units, size), centre + draw.random.standard_normal(size)
    start[-1] = centre[-1] if draw.seed % 3 else start[-1]
    result = draw.minimize(in_units(fun, units), start * units, span=100 * units)
    return result, np.abs(result.x / units - centre).max() < draw.digits


def beside(fun, u):
    """With one more variable, whose minimum is at 1."""
    value, gradient = fun(u[:-1])
    return value + (u[-1] - 1) ** 2, np.append(gradient, 2 * (u[-1] - 1))


@family
def many_mixed_units(draw):
    size, fun, centre = 400, *soft_bowl(399, 10, draw.seed % 3)
    units = np.append(np.ones(size - 1), draw.decades(3, 5) if draw.single else draw.decades(6, 12))
    start = np.append(draw.random.standard_normal(size - 1), 1) * units
    result = draw.minimize(in_units(lambda u: beside(fun, u), units), start, span=100 * units)
    return result, np.abs(result.x / units - np.append(centre, 1)).max() < draw.digits


@family
def one_unit_apart(draw):
    """In a large run, one variable is far larger or far smaller than the rest."""
    fun, centre = soft_bowl(399, 10, draw.seed % 3)
    unit = draw.decades(3, 5) if draw.single else draw.decades(5, 10)
    units = np.append(np.ones(399), unit ** draw.random.choice([-1, 1]))
    start = np.append(draw.random.standard_normal(399), draw.random.choice([0, 0.5, 3])) * units
    result = draw.minimize(in_units(lambda u: beside(fun, u), units), start, span=100 * units)
    return result, np.abs(result.x / units - np.append(centre, 1)).max() < draw.digits


@family
def large_offset(draw):
    width = draw.decades(-3, 7)
    centre = width * (draw.decades(1, 3) if draw.single else draw.decades(3, 9))
    u = np.linspace(-5, 5, 40)

    def fun(p):
        shape = np.exp(-((u - p[1]) ** 2) / 2)
        misfit = p[0] * shape - 2 * np.exp(-(u**2) / 2)
        return misfit @ misfit / 2, np.array([shape, p[0] * shape * (u - p[1])]) @ misfit

    units, origin = np.array([1, width]), np.array([0, centre])
    start = origin + units * [draw.random.uniform(1, 3), draw.random.uniform(-1, 1)]
    result = draw.minimize(in_units(fun, units, origin), start, span=10 * (origin + units))
    return result, np.abs((result.x - origin) / units - [2, 0]).max() < 10 * draw.digits


@family
def bound_or_frozen(draw):
    units = np.array([draw.decades(2, 8), draw.decades(-9, -2)])

    def fun(u):
        return np.sum((u - 1) ** 2 + (u - 1) ** 4), 2 * (u - 1) + 4 * (u - 1) ** 3

    frozen = draw.seed % 2
    edge = float(draw.dtype(2 * units[0]))
    bounds = [edge if frozen else None, None], [edge, None]
    result = draw.minimize(
        in_units(fun, units), [edge, units[1] * draw.random.choice([0, 1.5, 3])], bounds=bounds
    )
    return result, np.abs(result.x / units - [1 + frozen, 1]).max() < draw.digits


@family
def saddle(draw):
    size = draw.random.choice([1, 2, 5, 20, 300])
    units = draw.decades(-3, 3)
    v = draw.random.standard_normal(size) * (np.arange(size) % 2 == 0)
    v /= np.linalg.norm(v)

    def fun(u):
        along = v @ u
        rest = u - along * v
        return (along**2 - 1) ** 2 + rest @ rest, 4 * along * (along**2 - 1) * v + 2 * rest

    start = draw.random.standard_normal(size) * (v == 0) * (draw.seed % 2)
    result = draw.minimize(in_units(fun, units), start * units, span=100 * units)
    return result, result.fun < draw.digits**2


@family
def no_minimum(draw):
    random, kind = draw.random, draw.seed % 4
    X = random.standard_normal((40, 3))
    y = np.sign(X @ random.standard_normal(3))
    if kind == 0:
        X, y = np.ones((1, 1)), np.ones(1)
    elif kind == 1:  # one column separates its few rows
        y, X[:, 2] = np.sign(random.standard_normal(40)), np.arange(40) < 4
        y[:4] = 1
    sample = random.standard_normal()

    def logistic(w):
        return np.logaddexp(0, -y * (X @ w)).sum(), -(y * special.expit(-y * (X @ w))) @ X

    def equal_samples(p):
        z = (sample - p[0]) * np.exp(-p[1])
        return p[1] + z * z / 2, np.array([-z * np.exp(-p[1]), 1 - z * z])

    fun, size = (equal_samples, 2) if kind == 3 else (logistic, X.shape[1])
    return draw.minimize(fun, random.standard_normal(size) * (draw.seed % 3 > 0)), None


@family
def many_separable(draw):
    X = draw.random.standard_normal((100, 200)) * draw.decades(-1, 1)

    def logistic(w):
        return np.logaddexp(0, -X @ w).sum(), -special.expit(-X @ w) @ X

    return draw.minimize(logistic, np.zeros(200)), None


@family
def wrong_slope_at_a_bound(draw):
    centre = draw.random.uniform(1, 2, draw.random.choice([2, 5, 200]))
    signs, draw.differences = np.where(np.arange(centre.size) == 0, -1, 1), False

    def fun(x):
        return np.sum((x - centre) ** 2), 2 * signs * (x - centre)

    return draw.minimize(fun, 0 * centre, bounds=(0, None)), None


@family
def flat_at_zero(draw):
    size, power = draw.random.choice([2, 3, 8, 200]), draw.random.choice([2, 4, 6])
    A = spd_matrix(size, 10, draw.seed)

    def fun(x):
        return np.sum((A @ x) ** power), power * (A @ x) ** (power - 1) @ A

    result = draw.minimize(fun, draw.random.standard_normal(size))
    return result, np.abs(result.x).max() < draw.digits


@family
def ill_conditioned(draw):
    size = draw.random.choice([2, 3, 8, 20])
    condition = draw.decades(1, 3.5) if draw.single else draw.decades(2, 7)
    matrix = spd_matrix(size, condition, draw.seed).astype(draw.dtype)
    centre = draw.random.uniform(1, 2, size)
    target = (matrix @ centre).astype(draw.dtype)

    def fun(x):
        misfit = matrix @ x - target
        return misfit @ misfit / 2, misfit @ matrix

    result = draw.minimize(fun, draw.random.standard_normal(size), span=1e4)
    return result, np.abs(result.x - centre).max() < draw.digits


@family
def raw_polynomial(draw):
    u = np.linspace(-1, 1, 60)
    offset = draw.decades(0.5, 2.2) if draw.single else draw.decades(1, 4.6)
    t = (offset + u) * draw.decades(0, 4)
    matrix, y = np.vander(t, 3).astype(draw.dtype), (np.cos(2 * u) + u).astype(draw.dtype)
    least = np.sum((np.polyval(np.polyfit(u, y, 2), u) - y) ** 2) / 2

    def fun(x):
        misfit = matrix @ x - y
        return misfit @ misfit / 2, misfit @ matrix

    result = draw.minimize(fun, np.zeros(3))
    return result, result.fun < least * (1 + 10 * draw.digits)


@family
def symmetry(draw):
    size = draw.random.choice([2, 4, 9])
    matrix = draw.random.standard_normal((size // 2, size))
    bowl, centre = soft_bowl(size // 2, 5, draw.seed)

    def redundant(x):
        value, gradient = bowl(matrix @ x)
        return 1 + value, gradient @ matrix

    def ring(x):
        return 1 + (x @ x - 4) ** 2, 4 * (x @ x - 4) * x

    start = draw.random.standard_normal(size)
    result = draw.minimize(redundant if draw.seed % 2 else ring, start, span=1e3)
    moved = np.linalg.pinv(matrix) @ (centre - matrix @ start) if draw.seed % 2 else 2
    near = np.linalg.norm(result.x) < 10 * (np.linalg.norm(start) + np.linalg.norm(moved))
    return result, result.fun < 1 + draw.digits**2 and near


@family
def noise(draw):
    draw.differences, level = True, draw.decades(-9, -2)
    result = draw.minimize(
        lambda x: (1 + np.sum((x - 1) ** 2) + level * draw.random.standard_normal(), None),
        [3, 3],
        span=10,
    )
    return result, np.abs(result.x - 1).max() < max(3 * level**0.5, draw.digits)


CURVES = {
    "exponential": (lambda b, t: b[0] * np.exp(-b[1] * t) + b[2], lambda a, T, c: [a, 3 / T, c]),
    "sigmoid": (
        lambda b, t: b[0] * special.expit(b[1] * (t - b[2])),
        lambda a, T, c: [a, 8 / T, T / 2],
    ),
    "power_law": (lambda b, t: b[0] * t ** b[1] + b[2], lambda a, T, c: [a / T**1.5, 1.5, c]),
    "saturation": (lambda b, t: b[0] * t / (b[1] + t) + b[2], lambda a, T, c: [a, T / 4, c]),
    "peak": (
        lambda b, t: b[0] * np.exp(-(((t - b[1]) / b[2]) ** 2)),
        lambda a, T, c: [a, T / 2, T / 6],
    ),
}


def curve_family(model, parameters):
    def fit(draw):
        length, height = draw.decades(-1, 2.7), draw.decades(-1, 3) * draw.random.choice([-1, 1, 1])
        truth = parameters(height, length, height * draw.random.normal())
        truth *= draw.random.uniform(0.7, 1.3, 3)
        t = np.linspace(0.05, 1, draw.random.choice([8, 30])) * length
        y = model(truth, t) + 0.01 * height * draw.random.standard_normal(t.size)
        best = least_squares(lambda b: model(b, t) - y, truth)
        result = least_squares(lambda b: model(b, t) - y, np.ones(3, draw.dtype))
        if result.cost < best.cost * (1 + 10 * draw.digits) or not result.success:
            return result, result.cost < best.cost * (1 + 10 * draw.digits)
        polished = optimize.least_squares(
            lambda b: model(b, t) - y, result.x.astype(float), x_scale="jac"
        )
        return result, polished.cost > result.cost * (1 - draw.digits) and "local"

    return fit


FAMILIES |= {name: curve_family(*parts) for name, parts in CURVES.items()}


def grid(side, weights):
    """The Laplacian of a square grid, whose edge from i to j weighs weights(i, j)."""
    nodes = np.arange(side * side).reshape(side, side)
    i, j = (np.r_[nodes[:-1].flat, nodes[:, :-1].flat], np.r_[nodes[1:].flat, nodes[:, 1:].flat])
    links = sparse.coo_array((weights(i, j), (i, j)), (side * side,) * 2)
    links = links + links.T
    return sparse.diags_array(links.sum(axis=1)) - links


def solved(draw, A, b, x, *, operator=False):
    forms = [A.tocsr(), A.tocoo(), A.toarray(), *[sparse.linalg.aslinearoperator(A)] * operator]
    given = forms[draw.random.integers(len(forms))]
    names = (
        ["auto", "jacobi", "ic", "amg", "cholesky", "approximate-cholesky", None]
        if hasattr(given, "sum")
        else [None]
    )
    result = solve(given, b, preconditioner=names[draw.random.integers(len(names))])
    return result, np.abs(result.x - x).max() < 1e-3 * np.abs(x).max()


@family
def penalty(draw):
    side = draw.random.choice([2, 5, 12])
    A = grid(side, lambda i, j: draw.random.uniform(1, 3, i.size))
    held, value = draw.decades(6, 16) * (np.arange(side * side) < side), draw.random.normal()
    return solved(draw, A + sparse.diags_array(held), held * value, value, operator=True)


@family
def weak_links(draw):
    side, weak = draw.random.choice([2, 6, 12]), draw.decades(-11, -6)
    half = side * side // 2
    A = grid(side, lambda i, j: np.where((i < half) == (j < half), 1, weak))
    held = 1.0 * (np.arange(side * side) < side)
    return solved(draw, A + sparse.diags_array(held), held, 1)
