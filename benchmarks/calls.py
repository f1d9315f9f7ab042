"""Every interface, and the costs that are easily forgotten, each beside its fastest peer."""

import multiprocessing
import subprocess
import sys
import warnings
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numba
import numpy as np
from scipy import optimize
from sklearn import neural_network

import conjgrad
import conjgrad.scipy
import conjgrad.sklearn
from matrices import diffusion
from more_calls import (
    Call,
    Case,
    other_networks,
    other_systems,
    small_fits,
    solvers_of,
    with_structure,
)
from problems import Array
from solvers import PEERS
from tables import print_header, print_row
from timing import best_seconds

FASTEST = {name: PEERS[name] for name in ("SciPy CG", "CG_DESCENT plain", "CG_DESCENT default")}


def smoother(size: int, dtype: Any = float) -> Callable[..., Any]:
    """A robust fit to a noisy signal, with a penalty on its slope."""
    signal = np.random.default_rng(1).standard_normal(size).cumsum().astype(dtype) / size**0.5
    signal += np.random.default_rng(2).standard_normal(size).astype(dtype)

    def objective(x: Array, gradient: bool = True) -> Any:
        misfit, slope = x - signal, x[1:] - x[:-1]
        root = np.sqrt(1 + misfit * misfit)
        value = root.sum(dtype=float) + 10 * (slope * slope).sum(dtype=float)
        if not gradient:
            return value
        pull = misfit / root
        pull[1:] += 20 * slope
        pull[:-1] -= 20 * slope
        return value, pull

    return objective


def against_minimisers(name: str, objective: Any, x0: Array, gtol: float, **options: Any) -> Case:
    ours = partial(
        conjgrad.minimize, options.pop("fun", objective), x0, jac=True, gtol=gtol, **options
    )
    assert ours().success
    wide = x0.astype(float)  # the peers work in nothing else
    return (
        name,
        ours,
        {peer: partial(solve, objective, wide, gtol) for peer, solve in FASTEST.items()},
    )


def minimising() -> Iterator[Case]:
    def bowl(x: Array, gradient: bool = True) -> Any:
        return (x @ x, 2 * x) if gradient else x @ x

    yield against_minimisers("minimize, set-up and one step", bowl, np.ones(2), 1e-8)
    for size in (100, 20_000, 1_000_000):
        for dtype in (np.float64, np.float32):
            name = f"minimize, W = {size:,}, {dtype.__name__}"
            yield against_minimisers(name, smoother(size, dtype), np.zeros(size, dtype), 1e-3)
    x0, objective = np.zeros(20_000), smoother(20_000)
    yield against_minimisers("the same at 20,000, with history", objective, x0, 1e-3, history=True)
    yield against_minimisers("the same, with a callback", objective, x0, 1e-3, callback=id)
    yield against_minimisers("the same, by L-BFGS", objective, x0, 1e-3, method="lbfgs")

    mixing = np.random.default_rng(0).standard_normal((400, 400)) / 20

    def after_product(x: Array, gradient: bool = True) -> Any:
        root = np.sqrt(1 + (mixed := mixing @ x.reshape(400, -1) - 1) ** 2)
        value = root.sum() + 0.05 * (x * x).sum()
        return (value, (mixing.T @ (mixed / root)).ravel() + 0.1 * x) if gradient else value

    yield against_minimisers(
        "minimize, W = 160,000, between matrix products", after_product, np.zeros(160_000), 1e-6
    )
    yield compiled()
    for size in (10, 100):
        value, x0 = partial(smoother(size), gradient=False), np.zeros(size)
        peers = {
            name: partial(optimize.minimize, value, x0, method=name, options={"gtol": 1e-4, **more})
            for name, more in (("L-BFGS-B", {"ftol": 0}), ("BFGS", {}))
        }
        yield (
            f"minimize, W = {size}, finite differences",
            partial(conjgrad.minimize, value, x0, gtol=1e-4),
            peers,
        )


def compiled() -> Case:
    doubles = numba.types.CPointer(numba.float64)

    @numba.njit
    def chain(x: Array, gradient: Array) -> float:
        value, before = 0.0, x[-1]
        for i in range(len(x)):
            gradient[i] = x[i] ** 3 - i % 7 + 9 * (2 * x[i] - before - x[(i + 1) % len(x)])
            value += x[i] ** 4 / 4 - i % 7 * x[i] + 4.5 * (x[i] - before) ** 2
            before = x[i]
        return value

    @numba.cfunc(numba.float64(numba.int64, doubles, doubles, numba.types.voidptr))
    def pointer(size: int, x: Any, gradient: Any, _: Any) -> float:
        return chain(numba.carray(x, size), numba.carray(gradient, size))

    def objective(x: Array, gradient: bool = True) -> Any:
        value = chain(x, out := np.empty_like(x))
        return (value, out) if gradient else value

    return against_minimisers(
        "minimize, W = 1,000, compiled",
        objective,
        np.zeros(1000),
        1e-8,
        fun=conjgrad.Compiled(pointer),
    )


def one_line_and_checks() -> Iterator[Case]:
    objective, x = smoother(1000), np.zeros(1000)
    value, direction = partial(objective, gradient=False), -objective(x)[1]
    brent = partial(optimize.minimize_scalar, lambda step: value(x + step * direction))
    yield (
        "line_minimize, by values",
        partial(conjgrad.line_minimize, value, x, direction),
        {"Brent": brent},
    )
    check = partial(optimize.check_grad, value, lambda x: objective(x)[1], x)
    yield (
        "check_gradient, W = 1,000",
        partial(conjgrad.check_gradient, objective, x, jac=True),
        {"check_grad": check},
    )


def solving() -> Iterator[Case]:
    random = np.random.default_rng(0)
    roots = random.standard_normal((2000, 3000))
    systems = {"sparse, 40,000 rows": diffusion(200, 2, 0.0), "dense, 2,000 rows": roots @ roots.T}
    for name, matrix in systems.items():
        for dtype, rtol in ((np.float64, 1e-8), (np.float32, 1e-3)):
            A, B = matrix.astype(dtype), random.standard_normal((matrix.shape[0], 8), dtype)
            ours = partial(conjgrad.solve, A, B, rtol=rtol)
            assert ours().success
            yield (
                f"solve, 8 columns, {name}, {dtype.__name__}",
                ours,
                solvers_of(A, B, rtol),
            )


def fitting() -> Iterator[Case]:
    random = np.random.default_rng(0)
    for rows, size in ((100_000, 5), (3000, 300)):
        A = random.standard_normal((rows, size)) / size**0.5
        b = np.tanh(A @ random.standard_normal(size)) + 0.05 * random.standard_normal(rows)

        def residuals(x: Array, A: Array = A, b: Array = b) -> Array:
            return np.tanh(A @ x) - b

        def jacobian(x: Array, A: Array = A) -> Array:
            return (1 - np.tanh(A @ x) ** 2)[:, None] * A

        for label, jac in (("", {"jac": jacobian}), (", differences", {})):
            given = {"fun": residuals, "x0": np.full(size, 0.1), **jac}
            peers = {
                name: partial(optimize.least_squares, method=name, ftol=1e-12, **given)
                for name in ("lm", "trf")
            }
            yield (
                f"least_squares, {rows:,} by {size}{label}",
                partial(conjgrad.least_squares, **given),
                peers,
            )

    X, y = random.standard_normal((20_000, 20)), random.standard_normal(20_000)

    def mean_square(w: Array, X: Array, y: Array) -> tuple[float, Array]:
        errors = X @ w - y
        return errors @ errors / (2 * len(y)), errors @ X / len(y)

    def by_hand() -> None:
        w = mean = square = np.zeros(20)
        orders = np.concatenate([random.permutation(len(y)) for _ in range(10)])
        for step, rows in enumerate(orders.reshape(-1, 100), 1):
            g = mean_square(w, X[rows], y[rows])[1]
            mean, square = 0.9 * mean + 0.1 * g, 0.999 * square + 0.001 * g * g
            w = w - 0.01 / (1 - 0.9**step) * mean / (np.sqrt(square / (1 - 0.999**step)) + 1e-8)

    batches = {"data": (X, y), "method": conjgrad.Adam(0.01), "batch_size": 100, "epochs": 10}
    yield (
        "Adam on batches of a NumPy objective",
        partial(conjgrad.minimize, mean_square, np.zeros(20), jac=True, **batches),
        {"a NumPy loop": by_hand},
    )


def estimating() -> Iterator[Case]:
    for dtype in (np.float64, np.float32):
        X = np.random.default_rng(0).standard_normal((100_000, 20), dtype)
        y = np.argmax(X[:, :5], axis=1)
        ours, theirs = (
            library.MLPClassifier(solver="adam", max_iter=3)
            for library in (conjgrad.sklearn, neural_network)
        )
        for name, method, args in [
            ("fit, 3 epochs of 100,000 rows", "fit", (X, y)),
            ("partial_fit, 32 rows", "partial_fit", (X[:32], y[:32])),
            ("predict, 1 row", "predict", (X[:1],)),
            ("predict, 100,000 rows", "predict", (X,)),
        ]:
            calls = (partial(getattr(model, method), *args) for model in (ours, theirs))
            yield f"{name}, {dtype.__name__}", next(calls), {"scikit-learn": next(calls)}


def minimise_alone(peer: str | None) -> None:
    objective, x0 = smoother(500_000), np.zeros(500_000)
    if peer is None:
        conjgrad.minimize(objective, x0, jac=True, gtol=1e-3)
    else:
        PEERS[peer](objective, x0, 1e-3)


def whole_processes() -> Iterator[Case]:
    def importing(module: str) -> Call:
        return partial(subprocess.check_call, [sys.executable, "-c", f"import {module}"])

    yield (
        "start Python and import",
        importing("conjgrad"),
        {"scipy.optimize": importing("scipy.optimize")},
    )
    with multiprocessing.get_context("spawn").Pool(2) as pool:
        twice = {
            peer: partial(pool.map, minimise_alone, [peer] * 2, 1) for peer in (None, *FASTEST)
        }
        yield (
            "minimize, W = 500,000, two processes at once",
            twice.pop(None),
            {str(name): call for name, call in twice.items()},
        )


def main(
    groups: tuple[Callable[[], Iterator[Case]], ...] = (
        minimising,
        partial(with_structure, smoother),
        one_line_and_checks,
        solving,
        other_systems,
        fitting,
        small_fits,
        estimating,
        other_networks,
        whole_processes,
    ),
) -> None:
    warnings.simplefilter("ignore")
    print_header(
        "Calls: milliseconds", ["Call", "conjgrad", "Fastest peer", "Its time", "Speed-up"]
    )
    for group in groups:
        for name, ours, peers in group():
            mine, theirs = (
                best_seconds(ours),
                {peer: best_seconds(call) for peer, call in peers.items()},
            )
            peer = min(theirs, key=theirs.__getitem__)
            print_row(
                [
                    name,
                    f"{1e3 * mine:.3g}",
                    peer,
                    f"{1e3 * theirs[peer]:.3g}",
                    f"{theirs[peer] / mine:.1f}",
                ]
            )
