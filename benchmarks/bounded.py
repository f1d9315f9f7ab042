"""Large problems with bounds, with default settings, against L-BFGS-B."""

import time
from collections.abc import Callable

import numpy as np
from scipy import ndimage, optimize, sparse

import conjgrad
from problems import Array
from tables import print_header, print_row

Objective = Callable[[Array], tuple[float, Array]]
Bounded = tuple[Objective, Array, Array | float, Array | float]


def deblurring(side: int = 384) -> Bounded:
    """A sky of stars, seen through a blur; no pixel is negative."""
    random = np.random.default_rng(0)
    stars = random.exponential(5, (side, side)) * (random.random((side, side)) < 0.02)

    def blur(image: Array) -> Array:
        return ndimage.gaussian_filter(image.reshape(side, side), 1.5, mode="wrap").ravel()

    seen = blur(stars) + 0.01 * random.standard_normal(side**2)

    def objective(x: Array) -> tuple[float, Array]:
        misfit = blur(x) - seen
        return float(np.sum(misfit**2 + 1e-3 * x**2)) / 2, blur(misfit) + 1e-3 * x

    return objective, np.zeros(side**2), 0.0, np.inf


def obstacle(side: int = 320) -> Bounded:
    """A loaded membrane between a bumpy floor and a ceiling."""
    wave = np.sin(np.linspace(0, 9.3, side))
    floor, load = np.outer(wave, wave) ** 3 - 0.2, 60 * np.outer(wave[::-1], wave**2) / side**2

    def objective(x: Array) -> tuple[float, Array]:
        u = np.pad(x.reshape(side, side), 1)
        force = 4 * u[1:-1, 1:-1] - u[2:, 1:-1] - u[:-2, 1:-1] - u[1:-1, 2:] - u[1:-1, :-2]
        return float(np.sum(u[1:-1, 1:-1] * (force / 2 - load))), (force - load).ravel()

    return objective, np.maximum(floor, 0).ravel(), floor.ravel(), 0.9


def logistic(features: int = 1_000_000) -> Bounded:
    """A sparse logistic regression whose weights are kept within ±½."""
    random, rows = np.random.default_rng(0), 300_000
    columns = (features * random.random(10 * rows) ** 3).astype(np.int32)
    X = sparse.csr_array(
        (np.ones(columns.size), columns, np.arange(rows + 1) * 10), (rows, features)
    )
    signs = np.sign(X @ random.standard_normal(features) + random.logistic(size=rows))

    def objective(w: Array) -> tuple[float, Array]:
        odds = np.exp(-signs * (X @ w))
        return float(np.log1p(odds).sum() + 0.05 * np.sum(w**2)), X.T @ (
            -signs * odds / (1 + odds)
        ) + 0.1 * w

    return objective, np.zeros(features), -0.5, 0.5


def factorisation(side: int = 5000, rank: int = 10) -> Bounded:
    """Non-negative factors of a matrix of which few entries are known."""
    random, known = np.random.default_rng(0), 400_000
    i, j = np.sort(random.integers(0, side, known)), random.integers(0, side, known)
    truth = np.maximum(random.standard_normal((2, side, rank)), 0)
    seen = np.einsum("kr,kr->k", truth[0, i], truth[1, j]) + 0.1 * random.standard_normal(known)
    starts = np.searchsorted(i, np.arange(side + 1))

    def objective(x: Array) -> tuple[float, Array]:
        left, right = x.reshape(2, side, rank)
        misfit = np.einsum("kr,kr->k", left[i], right[j]) - seen
        errors = sparse.csr_array((misfit, j, starts), (side, side))
        return float(np.sum(misfit**2) + np.sum(x**2)) / 2, np.r_[
            errors @ right, errors.T @ left
        ].ravel() + x

    return objective, random.uniform(0, 0.8, truth.size), 0.0, np.inf


def projected_gradient(
    objective: Objective, x: Array, lower: Array | float, upper: Array | float
) -> float:
    return float(np.abs(np.clip(x - objective(x)[1], lower, upper) - x).max())


def main() -> None:
    columns = ["Problem", "W", "At a bound", "conjgrad", "L-BFGS-B", "Speed-up"]
    print_header("Bounds: seconds (calls) to cut the projected gradient by 1e5", columns)
    for make in (deblurring, obstacle, logistic, factorisation):
        objective, x0, lower, upper = make()
        gtol = 1e-5 * projected_gradient(objective, x0, lower, upper)
        given = {"jac": True, "bounds": optimize.Bounds(lower, upper)}
        results, times = [], []
        for solve, options in (
            (conjgrad.minimize, {"gtol": gtol}),
            (optimize.minimize, {"options": {"gtol": gtol, "ftol": 0}}),
        ):
            start = time.perf_counter()
            results.append(solve(objective, x0, **given, **options))
            times.append(time.perf_counter() - start)
        ours = results[0].x
        assert projected_gradient(objective, ours, lower, upper) <= gtol
        held = np.mean((ours == lower) | (ours == upper))
        cells = [
            f"{seconds:.2f} ({result.nfev})" for seconds, result in zip(times, results, strict=True)
        ]
        print_row(
            [make.__name__, f"{x0.size:,}", f"{held:.0%}", *cells, f"{times[1] / times[0]:.1f}"]
        )
