"""Time to a relative residual of 1e-6, set-up included, beside the best peer for each system.

The smooth load is all ones, and the rough one is normal noise.
"""

import math
import os
import time
from collections.abc import Callable, Iterable

import approx_chol
import numpy as np
from scipy.sparse.linalg import aslinearoperator, cg

import conjgrad
from large_systems import large_systems
from linear_peers import reports
from matrices import Matrix, public
from problems import Array
from tables import print_header, print_row
from timing import best_seconds, summary

RTOL = 1e-6
PATIENCE = 8  # a peer is stopped at about this multiple of conjgrad's time


def solves(A: Matrix, b: Array, x: Array) -> bool:
    return bool(np.linalg.norm(b - A @ x) <= 1.1 * RTOL * np.linalg.norm(b))


def ours(A: Matrix, b: Array) -> tuple[float, conjgrad.SolveResult]:
    result = conjgrad.solve(A, b, rtol=RTOL)
    seconds = best_seconds(lambda: conjgrad.solve(A, b, rtol=RTOL))
    return seconds if result.success and solves(A, b, result.x) else math.inf, result


def approximate_cholesky(A: Matrix, loads: Array) -> list[float]:
    start, times = time.perf_counter(), []
    try:
        M = aslinearoperator(approx_chol.factorize(A))
    except ValueError:  # it takes only diagonally dominant M-matrices
        return [math.inf] * len(loads)
    set_up = time.perf_counter() - start
    for b in loads:
        start = time.perf_counter()
        x = cg(A, b, rtol=RTOL, M=M, maxiter=200)[0]
        times.append(set_up + time.perf_counter() - start if solves(A, b, x) else math.inf)
    return times


def peers(A: Matrix, loads: Array, unknowns: int, limit: float) -> list[tuple[float, str]]:
    """The best for each load."""
    runs = [
        *reports(
            "petsc_worker.py", 2, A, loads, "solve", unknowns, RTOL, limit, timeout=5 + 5 * limit
        ),
        *reports("cholmod_worker.py", 1, A, loads, 1.1 * RTOL, timeout=2 + limit),
        {"approx-chol": approximate_cholesky(A, loads)},
    ]
    return [
        min((times[k], name) for run in runs for name, times in run.items())
        for k in range(len(loads))
    ]


def shown(seconds: float) -> str:
    return "fails" if seconds == math.inf else f"{1e3 * seconds:,.{1 if seconds < 0.1 else 0}f}"


def compare(title: str, systems: Iterable[tuple[str, int, Callable[[], Matrix]]]) -> None:
    columns = ["Rows", "Choice", "Steps", "conjgrad", "Best peer", "Speed-up", "Under a rough load"]
    print_header(f"{title}: milliseconds", ["System", *columns])
    ratios = []
    for name, unknowns, make in systems:
        A = make()
        loads = np.array(
            [np.ones(A.shape[0]), np.random.default_rng(0).standard_normal(A.shape[0])]
        )
        (mine, result), (rough, _) = (ours(A, b) for b in loads)
        best = peers(A, loads, unknowns, PATIENCE * min(mine, 5) + 0.1)
        ratios.append([best[0][0] / mine, best[1][0] / rough])
        cells = [
            result.preconditioner,
            result.nit,
            shown(mine),
            f"{shown(best[0][0])}, {best[0][1]}",
        ]
        print_row([name, f"{A.shape[0]:,}", *cells, *(f"{ratio:.2f}" for ratio in ratios[-1])])
    for load, column in zip(("Smooth", "Rough"), np.transpose(ratios), strict=True):
        print(summary(column[np.isfinite(column)]).replace("Speed-up", f"{load} load"))


def main() -> None:
    if "CONJGRAD_PEERS" not in os.environ:
        print("\nLinear solves skipped: CONJGRAD_PEERS is not set.")
        return
    compare("Large systems", large_systems())
    if public():
        compare("SuiteSparse matrices", public())
