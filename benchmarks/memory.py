"""Peak memory in vectors, beyond x0 and the objective's own temporaries. Linux only."""

import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path
from typing import Any

import numpy as np
from scipy import sparse

import conjgrad
from matrices import GENERATED
from problems import Array
from tables import print_header, print_row

CASES = [
    ("CG", "cg", 10**7),
    ("CG, named β", conjgrad.CG("hager-zhang"), 10**7),
    ("Steepest descent", "sd", 10**7),
    ("Gradient descent", "gd", 10**7),
    ("L-BFGS", "lbfgs", 10**7),
    ("CG", "cg", 10**8),
]


def peak_bytes() -> int:
    fields = Path("/proc/self/status").read_text().partition("VmHWM:")[2]
    return 1024 * int(fields.split()[0])


def measure(method: Any, size: int) -> list[str]:
    stiffness, x0 = np.linspace(1, 10, size), np.ones(size)

    def objective(x: Array) -> tuple[float, Array]:
        gradient = x * x
        value = 0.25 * (gradient @ gradient) + 0.5 * (stiffness @ gradient)
        gradient += stiffness
        gradient *= x
        return value, gradient

    objective(x0)
    before, start = peak_bytes(), time.perf_counter()
    result = conjgrad.minimize(objective, x0, jac=True, method=method, gtol=1e-6)
    seconds, vectors = time.perf_counter() - start, (peak_bytes() - before) / x0.nbytes
    return [f"{vectors:.1f}", str(result.status), str(result.nit), f"{seconds:.1f}"]


def measure_solve(folder: str, preconditioner: str) -> list[str]:
    """Extra memory as a multiple of the matrix's size, after taking off eight vectors."""
    arrays = [np.load(Path(folder, f"{name}.npy")) for name in ("data", "indices", "indptr")]
    A = sparse.csr_array(tuple(arrays))
    b = np.ones(A.shape[0])
    before = peak_bytes()
    conjgrad.solve(A, b, preconditioner=preconditioner, maxiter=100)
    return [f"{(peak_bytes() - before - 8 * b.nbytes) / sum(a.nbytes for a in arrays):.2f}"]


def in_fresh_process(function: Callable[..., list[str]], *arguments: Any) -> list[str]:
    with ProcessPoolExecutor(1, get_context("forkserver")) as process:
        return process.submit(function, *arguments).result()


def main() -> None:
    print_header("Peak memory", ["Method", "W", "Vectors", "Status", "Steps", "Seconds"])
    for name, method, size in CASES:
        print_row([name, f"{size:,}", *in_fresh_process(measure, method, size)])

    print_header(
        "A solve's memory beyond 8 vectors, in CSR matrices", ["Matrix", "Jacobi", "Cholesky"]
    )
    for name, _, make in GENERATED:
        with tempfile.TemporaryDirectory() as folder:
            A = make()
            for part in ("data", "indices", "indptr"):
                np.save(Path(folder, part), getattr(A, part))
            print_row(
                [name, *(in_fresh_process(measure_solve, folder, p)[0] for p in ("jacobi", "ic"))]
            )
