"""Dense, operator and small systems against SciPy, with default settings and the same rtol."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from scipy.sparse.linalg import aslinearoperator, cg

import conjgrad
import conjgrad.scipy
from matrices import diffusion
from tables import print_header, print_row
from timing import best_seconds


def kernel_matrix(size: int, ridge: float, dtype: Any = float) -> np.ndarray:
    points = np.random.default_rng(0).uniform(0, 10, size)
    gaps = points[:, None] - points
    phases = np.exp(1j * gaps) if dtype is complex else 1
    return (np.exp(-np.abs(gaps)) * phases / size + ridge * np.eye(size)).astype(dtype)


CASES: dict[str, Callable[[], Any]] = {
    "sparse, 100 rows": lambda: diffusion(10, 2, 1.0),
    "dense, 100 rows": lambda: kernel_matrix(100, 0.01),
    "dense, 1,000 rows": lambda: kernel_matrix(1000, 1e-3),
    "dense, 5,000 rows": lambda: kernel_matrix(5000, 1e-3),
    "dense, 5,000 rows, few steps": lambda: kernel_matrix(5000, 0.1),
    "dense float32, 3,000 rows": lambda: kernel_matrix(3000, 1e-3, np.float32),
    "dense complex, 2,000 rows": lambda: kernel_matrix(2000, 1e-3, complex),
    "operator, 100 rows": lambda: aslinearoperator(diffusion(10, 2, 1.0)),
    "operator, 10,000 rows": lambda: aslinearoperator(diffusion(100, 2, 0.0)),
    "operator, 512,000 rows": lambda: aslinearoperator(diffusion(80, 3, 0.0)),
}


def main() -> None:
    columns = ["System", "solve", "conjgrad.scipy.cg", "SciPy", "Speed-up of solve"]
    print_header("Other linear systems: milliseconds", columns)
    for name, make in CASES.items():
        A = make()
        b = np.random.default_rng(0).standard_normal(A.shape[0]).astype(A.dtype)
        rtol = 1e-4 if A.dtype == np.float32 else 1e-8
        assert conjgrad.solve(A, b).success
        times = [
            best_seconds(partial(f, A, b, rtol=rtol))
            for f in (conjgrad.solve, conjgrad.scipy.cg, cg)
        ]
        print_row([name, *(f"{1e3 * t:.3g}" for t in times), f"{times[2] / times[0]:.1f}"])
