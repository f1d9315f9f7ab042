"""Peak memory in vectors, beyond x0 and the objective's own temporaries. Linux only."""

import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import Any

import numpy as np

import conjgrad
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


def main() -> None:
    print_header("Peak memory", ["Method", "W", "Vectors", "Status", "Steps", "Seconds"])
    for name, method, size in CASES:
        with ProcessPoolExecutor(1) as fresh_process:
            print_row([name, f"{size:,}", *fresh_process.submit(measure, method, size).result()])
