"""Time to a relative residual of 1e-8 with b = A times a normal vector, set-up included."""

import math
import os
import time
from collections.abc import Callable
from statistics import geometric_mean

import numpy as np
import pyamg
from scipy import sparse
from scipy.sparse.linalg import cg

import conjgrad
from large import OutOfTimeError
from linear_peers import petsc
from matrices import GENERATED, LARGEST, Matrix, public
from problems import Array
from tables import print_header, print_row

RTOL = 1e-8
PATIENCE = 8  # a peer is stopped at this multiple of conjgrad's time, or at one second

Solver = Callable[[Matrix, Array, Callable[[Array], None]], Array]


def ours(A: Matrix, b: Array, _: object) -> Array:
    return conjgrad.solve(A, b).x


def scipy_jacobi(A: Matrix, b: Array, watch: Callable[[Array], None]) -> Array:
    inverse = sparse.diags_array(1 / A.diagonal())
    return cg(A, b, rtol=RTOL, M=inverse, callback=watch)[0]


def multigrid(A: Matrix, b: Array, watch: Callable[[Array], None]) -> Array:
    cycle = pyamg.smoothed_aggregation_solver(sparse.csr_matrix(A)).aspreconditioner()
    return cg(A, b, rtol=RTOL, M=cycle, callback=watch)[0]


def seconds_for(solver: Solver, A: Matrix, b: Array, limit: float) -> float:
    """The best of up to five runs; at least `limit` if it was stopped, and inf if it was wrong."""
    times: list[float] = []

    def watch(_: Array) -> None:
        if time.perf_counter() - start > limit:
            raise OutOfTimeError

    while len(times) < 5 and sum(times) < 1:
        start = time.perf_counter()
        try:
            x = solver(A, b, watch)
        except OutOfTimeError:
            return time.perf_counter() - start
        times.append(time.perf_counter() - start)
    return min(times) if np.linalg.norm(b - A @ x) <= 1.1 * RTOL * np.linalg.norm(b) else math.inf


def shown(seconds: float, limit: float) -> str:
    figure = f"{1e3 * seconds:,.{1 if seconds < 0.1 else 0}f}"
    return "fails" if seconds == math.inf else f"over {figure}" if seconds > limit else figure


def main() -> None:
    if "CONJGRAD_PETSC" not in os.environ:
        print("\nLinear solves skipped: CONJGRAD_PETSC is not set.")
        return
    columns = [
        "conjgrad",
        "PETSc, best",
        "SciPy, Jacobi",
        "PyAMG",
        "Against PETSc",
        "Against SciPy",
    ]
    print_header("A linear solve: milliseconds", ["Matrix", "Rows", *columns])
    ratios = []
    for name, unknowns, make in [*public(), *GENERATED, LARGEST]:
        A = make()
        b = A @ np.random.default_rng(0).standard_normal(A.shape[0])
        time.sleep(0.2)  # for the BLAS threads of the last peer to stop spinning
        mine = seconds_for(ours, A, b, math.inf)
        limit = max(PATIENCE * mine, 1)
        runs = petsc(A, b, 1, "solve", unknowns, max(4 * mine, 1))
        # A run that was stopped counts for the time that it had.
        times = {
            kind: run["seconds"] if run["solved"] or run["seconds"] > max(4 * mine, 1) else math.inf
            for kind, run in runs.items()
        }
        best = min(times, key=times.__getitem__)
        theirs = shown(times[best], math.inf if runs[best]["solved"] else 0) + f" ({best})"
        others = [seconds_for(peer, A, b, limit) for peer in (scipy_jacobi, multigrid)]
        ratios.append([times[best] / mine, others[0] / mine])
        cells = [shown(mine, limit), theirs, *(shown(seconds, limit) for seconds in others)]
        print_row([name, f"{b.size:,}", *cells, *(f"{ratio:.1f}" for ratio in ratios[-1])])
    print()
    for peer, column in zip(("PETSc", "SciPy"), np.transpose(ratios), strict=True):
        mean = geometric_mean(column[np.isfinite(column)])
        print(f"Against {peer}: geometric mean {mean:.2f}, least {min(column):.2f}.")
