"""Time for a whole call on small problems, where overhead counts as much as evaluations."""

import timeit
from collections.abc import Callable
from functools import partial
from statistics import geometric_mean
from typing import Any

import numpy as np
from scipy.special import expit

from problems import Array, Problem, quartic_chain, rosenbrock
from solvers import PEERS, ours
from tables import print_header, print_row

GTOL = 1e-6
SIZES = (10, 30, 100)


def quadratic(rng: np.random.Generator, size: int) -> Problem:
    factor = rng.standard_normal((2 * size, size))
    matrix, load = factor.T @ factor, rng.standard_normal(size)

    def objective(x: Array, gradient: bool = True) -> Any:
        force = matrix @ x
        value = x @ (0.5 * force - load)
        return (value, force - load) if gradient else value

    return Problem(objective, np.zeros(size))


def logistic(rng: np.random.Generator, size: int) -> Problem:
    features = rng.standard_normal((200, size)) * rng.lognormal(0, 0.5, size)
    features *= np.sign(features @ rng.standard_normal(size) + rng.logistic(size=200))[:, None]

    def objective(w: Array, gradient: bool = True) -> Any:
        margins = features @ w
        value = np.logaddexp(0, -margins).sum() + 0.5 * (w @ w)
        return (value, w - expit(-margins) @ features) if gradient else value

    return Problem(objective, np.zeros(size))


def microseconds(problem: Problem) -> dict[str, float]:
    """The best of several interleaved rounds; inf for a solver that stops short."""
    calls: dict[str, Callable[[], Array]] = {
        name: partial(lambda s: s(problem.objective, problem.x0.copy(), GTOL), solver)
        for name, solver in {"conjgrad": ours, **PEERS}.items()
    }
    rounds = [[timeit.timeit(call, number=5) / 5 for call in calls.values()] for _ in range(9)]
    return {
        name: 1e6 * best if np.abs(problem.objective(call())[1]).max() <= GTOL else np.inf
        for (name, call), best in zip(calls.items(), np.min(rounds, axis=0), strict=True)
    }


def main() -> None:
    columns = ["Problem", "W", "conjgrad", *PEERS, "Against CG_DESCENT", "Against SciPy CG"]
    print_header("Small problems: microseconds a call", columns)
    ratios = []
    for make in (rosenbrock, quartic_chain, quadratic, logistic):
        for size in SIZES:
            times = microseconds(make(np.random.default_rng(size), size))
            cg_descent = min(time for name, time in times.items() if "CG_DESCENT" in name)
            ratios.append([peer / times["conjgrad"] for peer in (cg_descent, times["SciPy CG"])])
            cells = [f"{time:.0f}" if time < np.inf else "fails" for time in times.values()]
            speedups = [f"{ratio:.1f}" if ratio < np.inf else "" for ratio in ratios[-1]]
            print_row([make.__name__, size, *cells, *speedups])
    print()
    for peer, column in zip(("CG_DESCENT", "SciPy CG"), np.transpose(ratios), strict=True):
        finite = column[np.isfinite(column)]
        print(
            f"Against {peer}: geometric mean {geometric_mean(finite):.1f}, least {min(finite):.1f}."
        )
