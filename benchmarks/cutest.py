"""Distinct points evaluated to reach a largest gradient entry of 1e-6, on small CUTEst problems."""

import csv
import warnings
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from typing import Any

import numpy as np
from optiprofiler.problem_libs.s2mpj import s2mpj_load

from problems import Array, data_folder
from solvers import PEERS, Solver, ours
from tables import print_header, print_row

GTOL = 1e-6
MOST_POINTS = 2000
STARTS = 3  # the standard one, then perturbed ones
SOLVERS: dict[str, Solver] = {
    "conjgrad CG": ours,
    "conjgrad L-BFGS": partial(ours, method="lbfgs"),
    **PEERS,
}


class OutOfPointsError(Exception):
    pass


def points_needed(
    solver: Solver,
    evaluate: Callable[[Array], Any],
    x0: Array,
    project: Callable[[Array, Array], Array] = lambda x, gradient: gradient,
) -> float:
    """NaN unless the point that the solver returns passes the test."""
    seen: dict[bytes, Any] = {}

    def objective(x: Array, gradient: bool = True) -> Any:
        if (key := x.tobytes()) not in seen:
            if len(seen) == MOST_POINTS:
                raise OutOfPointsError
            seen[key] = evaluate(x.copy())
        value, g = seen[key]
        return (value, g.copy()) if gradient else value

    try:
        x = solver(objective, x0.copy(), GTOL)
    except OutOfPointsError, ValueError:
        return np.nan
    value, g = evaluate(x)
    return len(seen) if np.isfinite(value) and np.abs(project(x, g)).max() <= GTOL else np.nan


def counts(name: str) -> list[list[float]]:
    """A row for each start, a column for each solver."""
    warnings.simplefilter("ignore")
    problem = s2mpj_load(name)
    spread = 0.1 * np.where(problem.x0 == 0, 0.1, np.abs(problem.x0))
    noise = np.random.default_rng(list(name.encode())).standard_normal((STARTS - 1, problem.n))

    def evaluate(x: Array) -> tuple[float, Array]:
        return problem.fun(x), problem.grad(x)

    return [
        [points_needed(solver, evaluate, x0) for solver in SOLVERS.values()]
        for x0 in (problem.x0, *(problem.x0 + spread * noise))
    ]


def main() -> None:
    if (folder := data_folder()) is None:
        print("\nCUTEst skipped: CONJGRAD_DATA is not set.")
        return
    with open(folder / "cutest_peers.csv") as table:
        names = [row["problem"] for row in csv.DictReader(table)]
    with ProcessPoolExecutor() as pool:
        points = np.array(list(pool.map(counts, names)))

    print_header(f"CUTEst, {len(names)} problems", ["", *SOLVERS])
    for label, starts in [("standard start", points[:, :1]), ("perturbed starts", points[:, 1:])]:
        solved = np.isfinite(starts).sum(axis=0).T
        print_row([f"Solved, {label}", *(", ".join(map(str, each)) for each in solved)])
        for peer in ("CG_DESCENT plain", "L-BFGS-B"):
            ratios = starts / starts[..., [list(SOLVERS).index(peer)]]
            means = np.exp(np.nanmean(np.log(ratios), axis=(0, 1)))
            print_row([f"Points against {peer}", *(f"{mean:.2f}" for mean in means)])
