"""Milliseconds for one unpreconditioned CG step on large matrices, each peer on two cores."""

import os
import time
from statistics import geometric_mean

import numpy as np
from scipy.sparse.linalg import cg

import conjgrad
from linear_peers import eigen_step_seconds, reports
from matrices import GENERATED, Matrix, diffusion
from problems import Array
from tables import print_header, print_row

STEPS = 60


def our_step_seconds(A: Matrix, b: Array) -> float:
    """A whole solve over its steps, as for the peers. The first solve converts the layout."""
    system, times = conjgrad.LinearSystem(A, preconditioner=None), []
    for _ in range(4):
        start = time.perf_counter()
        steps = system.solve(b, rtol=0, maxiter=STEPS, threads=2).nit
        times.append((time.perf_counter() - start) / steps)
    return min(times)


def scipy_step_seconds(A: Matrix, b: Array) -> float:
    start = time.perf_counter()
    cg(A, b, rtol=0, maxiter=STEPS)
    return (time.perf_counter() - start) / STEPS


def main() -> None:
    if "CONJGRAD_PEERS" not in os.environ:
        print("\nLinear steps skipped: CONJGRAD_PEERS is not set.")
        return
    columns = ["Matrix", "Rows", "conjgrad", "PETSc, best format", "Eigen", "SciPy", "Speed-up"]
    print_header("A linear step: milliseconds", columns)
    ratios = []
    for name, unknowns, make in GENERATED:
        A = make()
        b = np.random.default_rng(0).standard_normal(A.shape[0])
        before = our_step_seconds(A, b)
        [formats] = reports("petsc_worker.py", 2, A, b[None], "step", unknowns)
        mine, best = min(before, our_step_seconds(A, b)), min(formats, key=formats.__getitem__)
        ratios.append(formats[best] / mine)
        others = [f"{1e3 * peer(A, b):.1f}" for peer in (eigen_step_seconds, scipy_step_seconds)]
        theirs = f"{1e3 * formats[best]:.2f} ({best})"
        print_row([name, f"{b.size:,}", f"{1e3 * mine:.2f}", theirs, *others, f"{ratios[-1]:.2f}"])
    print(f"\nGeometric mean {geometric_mean(ratios):.2f}, least {min(ratios):.2f}.")

    print_header("Growth, on 2-D diffusion", ["Rows", "Nanoseconds a row"])
    for side in (100, 316, 1000, 3162):
        seconds = our_step_seconds(diffusion(side, 2, 1.0), np.ones(side**2))
        print_row([f"{side**2:,}", f"{1e9 * seconds / side**2:.2f}"])
