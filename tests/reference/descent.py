"""Descent methods, each a generator of iterates. `fun` returns the value and the gradient."""

import itertools

import numpy as np

# g and z = M⁻¹g are the old gradient and its preconditioned form; g1 and z1 are the new ones.
BETAS = {
    "fletcher-reeves": lambda g, g1, z, z1, d, M: (z1 @ g1) / (z @ g),
    "polak-ribiere": lambda g, g1, z, z1, d, M: z1 @ (g1 - g) / (z @ g),
    "polak-ribiere+": lambda g, g1, z, z1, d, M: max(z1 @ (g1 - g) / (z @ g), 0),
    "hestenes-stiefel": lambda g, g1, z, z1, d, M: z1 @ (g1 - g) / (d @ (g1 - g)),
    "hager-zhang": lambda g, g1, z, z1, d, M: max(
        (z1 @ (y := g1 - g) - 2 * (y @ (z1 - z)) * (g1 @ d) / (d @ y)) / (d @ y),
        0.4 * (d @ g) / (d @ M @ d),
    ),
}


def line_minimum(fun, x, d):
    """The first step along d at which the slope is zero: bracket it, then bisect."""

    def slope(step):
        return fun(x + step * d)[1] @ d

    low, high = 0.0, 1e-6 / np.abs(d).max()
    while slope(high) < 0:
        low, high = high, 1.5 * high
    while low < (middle := (low + high) / 2) < high:
        low, high = (middle, high) if slope(middle) < 0 else (low, middle)
    return middle


def steepest_descent(fun, x):
    while True:
        d = -fun(x)[1]
        x = x + line_minimum(fun, x, d) * d
        yield x


def conjugate_gradient(fun, x, beta, restart=None, M=None, search=line_minimum):
    M = np.eye(x.size) if M is None else M
    g = fun(x)[1]
    z = np.linalg.solve(M, g)
    d, since_reset = -z, 0
    while True:
        x = x + search(fun, x, d) * d
        yield x
        g1 = fun(x)[1]
        z1 = np.linalg.solve(M, g1)
        d = -z1 + BETAS[beta](g, g1, z, z1, d, M) * d
        g, z, since_reset = g1, z1, since_reset + 1
        if since_reset == restart or d @ g >= 0:
            d, since_reset = -z, 0


def gradient_descent(fun, x, rate, momentum=0.0, nesterov=False, decay=0.0):
    velocity = np.zeros_like(x)
    for k in itertools.count():
        descent = -rate / (1 + decay * k) * fun(x)[1]
        velocity = momentum * velocity + descent
        x = x + (momentum * velocity + descent if nesterov else velocity)
        yield x


def lbfgs_direction(g, pairs, H):
    """-Hg, after a BFGS update of H for each (step, change of gradient)."""
    for s, y in pairs:
        V = np.eye(g.size) - np.outer(y, s) / (s @ y)
        H = V.T @ H @ V + np.outer(s, s) / (s @ y)
    return -H @ g


def self_scaled_broyden(H, g, s, y):
    """Al-Baali's update of an inverse Hessian, after the step s = -alpha H g."""
    Hy = H @ y
    alpha = np.linalg.norm(s) / np.linalg.norm(H @ g)
    b, h = -alpha * (s @ g) / (y @ s), y @ Hy / (y @ s)
    a = b * h - 1
    below, above = min(1, h * (1 - np.sqrt(abs(a) / (1 + a)))), min(1, 1 / b)
    theta = max((below - 1) / a, min(1 / below, (1 - b) / b))
    sigma = 1 + a * theta
    q = abs(sigma) ** (1 / (1 - s.size))
    tau = min(above * q, sigma) if theta <= 0 else above * min(q, 1 / theta)
    v = s / (y @ s) - Hy / (y @ Hy)
    rest = H - np.outer(Hy, Hy) / (y @ Hy) + (1 - theta) / sigma * (y @ Hy) * np.outer(v, v)
    return rest / tau + np.outer(s, s) / (y @ s)
