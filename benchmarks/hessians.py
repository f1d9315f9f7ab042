"""A Hessian's pattern against CG_DESCENT, and self-scaled BFGS against SciPy's."""

import math
import time
from collections.abc import Callable
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from scipy import optimize

import conjgrad
from large import timed
from meshes import MESHES, pattern
from problems import Array
from solvers import PEERS, ours
from tables import print_header, print_row
from timing import summary

jax.config.update("jax_enable_x64", True)

PATIENCE = 25  # the peer is stopped at this multiple of conjgrad's time


def compare_on_meshes() -> None:
    columns = ["Problem", "W", "Given the pattern", "Unasked", "CG_DESCENT", "Speed-up", "Unasked"]
    print_header("Membranes and flows: seconds (calls)", columns)
    ratios = []
    for make in MESHES:
        problem = make(np.random.default_rng(1))
        gtol = 1e-6 * np.abs(problem.objective(problem.x0)[1]).max()
        given, unasked = (
            min(
                (timed(solver, problem, gtol, math.inf) for _ in range(3)),
                key=lambda run: run.seconds,
            )
            for solver in (partial(ours, hess_sparsity=pattern(problem.x0.size)), ours)
        )
        peer = timed(PEERS["CG_DESCENT plain"], problem, gtol, PATIENCE * given.seconds)
        ratios.append(peer.seconds / given.seconds)
        speedups = (
            f"{'over ' * bool(peer.note)}{peer.seconds / run.seconds:.1f}"
            for run in (given, unasked)
        )
        print_row([make.__name__, f"{problem.x0.size:,}", given, unasked, peer, *speedups])
    print(summary(ratios))


def informed_network(width: int, seed: int) -> tuple[Callable[[Array], Any], Array]:
    """Two tanh layers, fitted to u'' + u³ = f on [-1, 1], where u = sin 2πx."""
    shapes, x = [(2, width), (width + 1, width), (width + 1, 1)], jnp.linspace(-1, 1, 100)
    cuts = np.cumsum([math.prod(shape) for shape in shapes])

    def u(w: Any, x: Any) -> Any:
        signal = jnp.array([x])
        for k, (layer, shape) in enumerate(zip(jnp.split(w, cuts[:-1]), shapes, strict=True)):
            signal = jnp.append(jnp.tanh(signal) if k else signal, 1) @ layer.reshape(shape)
        return signal[0] * (1 - x * x)

    def loss(w: Any) -> Any:
        exact, bend = jnp.sin(2 * jnp.pi * x), jax.grad(jax.grad(u, 1), 1)
        found = jax.vmap(lambda x: bend(w, x) + u(w, x) ** 3)(x)
        return jnp.mean((found + 4 * jnp.pi**2 * exact - exact**3) ** 2)

    both, random = jax.jit(jax.value_and_grad(loss)), np.random.default_rng(seed)
    w0 = np.concatenate([random.normal(0, shape[0] ** -0.5, shape).ravel() for shape in shapes])
    both(w0)
    return lambda w: tuple(map(np.asarray, both(w))), w0


def train(
    solver: Callable[..., Any], width: int, calls: int, seed: int
) -> tuple[int, float, float]:
    """The weights, the least loss, and the milliseconds a step outside the objective."""
    (objective, w0), losses, inside, steps = informed_network(width, seed), [], [], []

    def counted(w: Array) -> Any:
        entered = time.perf_counter()
        value, gradient = objective(w)
        losses.append(float(value)), inside.append(time.perf_counter() - entered)
        return value, gradient

    def callback(_: object) -> None:
        steps.append(0)
        if len(losses) >= calls:
            raise StopIteration

    start = time.perf_counter()
    solver(counted, w0, jac=True, callback=callback)
    return (
        w0.size,
        min(losses[:calls]),
        1e3 * (time.perf_counter() - start - sum(inside)) / len(steps),
    )


def compare_bfgs() -> None:
    columns = ["Method", "Weights", "Calls", "Loss", "Own ms a step"]
    print_header("A physics-informed network: medians over the starts", columns)
    solvers = {
        "default": partial(conjgrad.minimize, gtol=0),
        "bfgs": partial(conjgrad.minimize, method="bfgs", gtol=0),
        "SciPy's BFGS": partial(optimize.minimize, method="BFGS", tol=0),
    }
    for width, calls, seeds in ((16, 2000, range(100, 109)), (53, 20, [0])):
        for name, solver in solvers.items():
            size, loss, own = np.median([train(solver, width, calls, seed) for seed in seeds], 0)
            print_row([name, f"{size:,.0f}", f"{calls:,}", f"{loss:.2g}", f"{own:.3g}"])


def main() -> None:
    compare_on_meshes()
    compare_bfgs()
