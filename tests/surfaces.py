"""Test functions, each returning the value and the gradient, and a few ways to watch them."""

import numpy as np

import conjgrad
from reference.descent import BETAS

# Methods that finish a moderately hard problem; SLOW ones need an easy one.
FAST = [
    "cg",
    "lbfgs",
    conjgrad.CG(line_search="wolfe"),
    conjgrad.CG(line_search="exact"),
    *(conjgrad.CG(beta) for beta in BETAS),
]
SLOW = ["sd", "gd", conjgrad.GradientDescent(momentum=0.8, nesterov=True)]
KINDS = ["cg", "lbfgs", conjgrad.CG("hager-zhang"), "sd", "gd"]


def bowl(w):
    return 20 * w[0] ** 2 + w[1] ** 2, np.array([40 * w[0], 2 * w[1]])


def well(w):
    depth = np.exp(-5 * w[0] ** 2 - w[1] ** 2)
    return 1 - depth, depth * np.array([10 * w[0], 2 * w[1]])


def rosenbrock(x):
    valley = x[1:] - x[:-1] ** 2
    gradient = np.zeros_like(x)
    gradient[:-1] = -400 * x[:-1] * valley - 2 * (1 - x[:-1])
    gradient[1:] += 200 * valley
    return np.sum(100 * valley**2 + (1 - x[:-1]) ** 2), gradient


def spd_matrix(size, condition, seed=0):
    rotation = np.linalg.qr(np.random.default_rng(seed).standard_normal((size, size)))[0]
    return rotation * np.geomspace(1, condition, size) @ rotation.T


def quadratic(A, b):
    return lambda x: (0.5 * x @ A @ x - b @ x, A @ x - b)


def soft_bowl(size, condition=10, seed=0):
    """Convex, but not quadratic. Returns the function and its minimum."""
    A = spd_matrix(size, condition, seed)
    centre = np.random.default_rng(seed + 1).uniform(1, 2, size)

    def fun(x):
        e = x - centre
        return 0.5 * e @ A @ e + 0.25 * np.sum(e**4), A @ e + e**3

    return fun, centre


def chain(size, spread=1.0):
    """Quartic wells of stiffness 1 to `spread`, joined by springs. Cheap at any size."""
    stiffness = np.geomspace(1, spread, size)
    load = np.random.default_rng(0).standard_normal(size)

    def fun(x):
        stretch = np.diff(x)
        gradient = stiffness * x + x * x * x - load
        gradient[1:] += 10 * stretch
        gradient[:-1] -= 10 * stretch
        energy = np.sum((stiffness / 2 + x * x / 4) * x * x - load * x) + 5 * np.sum(stretch**2)
        return energy, gradient

    return fun


def scaled(fun, by=1.0, x_unit=1.0):
    def rescaled(x):
        value, gradient = fun(x / x_unit)
        return by * value, by / x_unit * gradient

    return rescaled


def cosines(u, v, metric):
    lengths = [np.sqrt(np.einsum("ij,jk,ik->i", w, metric, w)) for w in (u, v)]
    return u @ metric @ v.T / np.outer(*lengths)


class Logged:
    """Remembers every evaluation."""

    def __init__(self, fun):
        self.fun, self.points, self.values = fun, [], []

    def __call__(self, x):
        self.points.append(x.copy())
        returned = self.fun(x)
        self.values.append(returned[0] if isinstance(returned, tuple) else returned)
        return returned


def assert_describes_one_point(result, fun):
    value, gradient = fun(result.x.copy())
    assert result.fun == value
    np.testing.assert_array_equal(result.jac, np.asarray(gradient, result.x.dtype))


def assert_same_run(a, b):
    np.testing.assert_array_equal(a.x, b.x)
    assert (a.fun, a.nit, a.nfev, a.status) == (b.fun, b.nit, b.nfev, b.status)


def drift(seed):
    """A line against Unix time: the matrix, the readings, and the best slope."""
    t = np.linspace(0, 600, 200)
    y = 20 + 0.01 * t + 0.1 * np.random.default_rng(seed).standard_normal(200)
    return np.column_stack([1.7e9 + t, np.ones(200)]), y, np.polyfit(t, y, 1)[0]


def half_square(matrix, y):
    def cost(b):
        errors = matrix @ b - y
        return errors @ errors / 2, errors @ matrix

    return cost
