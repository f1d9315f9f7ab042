"""`least_squares` with defaults, against SciPy's at its fastest setting that is as accurate."""

import itertools
import sys
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from scipy import optimize, sparse
from scipy.spatial import KDTree

import conjgrad
from tables import print_header, print_row
from timing import best_seconds, summary

sys.path.append(str(Path(__file__).parent.parent / "tests"))
import nist

Problem = tuple[Callable[[np.ndarray], np.ndarray], Callable[[np.ndarray], Any], np.ndarray]


def seconds_of(call: Callable[[], Any]) -> tuple[float, Any]:
    start = time.perf_counter()
    result = call()
    return time.perf_counter() - start, result


def scipy_for_six_digits(problem: nist.Problem, start: np.ndarray) -> float | None:
    times = []
    differences = [("2-point", None), ("2-point", 1e-8), ("3-point", 6e-6)]
    for method, (jac, step) in itertools.product(("lm", "trf"), differences):
        for tol in (1e-8, 1e-10, 1e-12, 1e-15):
            options = {"ftol": tol, "xtol": tol, "gtol": tol, "diff_step": step, "max_nfev": 5000}
            fit = partial(
                optimize.least_squares,
                problem.residuals,
                start,
                jac,
                method=method,
                args=problem.data,
                **options,
            )
            seconds, result = seconds_of(fit)
            if nist.digits(result.x, problem.certified) >= 6:
                times.append(min(seconds, *(seconds_of(fit)[0] for _ in range(3))))
                break
    return min(times, default=None)


def compare_on_nist() -> None:
    columns = ["Problem", "conjgrad, start 1", "SciPy", "conjgrad, start 2", "SciPy"]
    print_header("NIST, no Jacobian given: milliseconds to 6 digits", columns)
    ratios = []
    for problem in map(nist.load, nist.MODELS):
        cells = []
        for start in problem.starts:
            fit = partial(conjgrad.least_squares, problem.residuals, start, data=problem.data)
            assert nist.digits(fit().x, problem.certified) >= 6
            ours, theirs = (
                min(seconds_of(fit)[0] for _ in range(4)),
                scipy_for_six_digits(problem, start),
            )
            cells += [f"{1e3 * ours:.2f}", "fails" if theirs is None else f"{1e3 * theirs:.2f}"]
            ratios += [] if theirs is None else [theirs / ours]
        print_row([problem.name, *cells])
    print(summary(ratios))


def sensors(count: int) -> Problem:
    """Positions in a plane, from noisy distances to neighbours and rough fixes of a few."""
    random = np.random.default_rng(0)
    truth = random.uniform(0, np.sqrt(count), (count, 2))
    i, j = np.repeat(np.arange(count), 8), KDTree(truth).query(truth, 9)[1][:, 1:].ravel()
    distances = np.hypot(*(truth[i] - truth[j]).T) * (1 + 0.01 * random.standard_normal(i.size))
    trust = np.repeat(np.where(random.random(count) < 0.05, 1, 0.1), 2)
    fixes = truth.ravel() + 0.002 / trust * random.standard_normal(2 * count)
    columns = np.r_[np.c_[2 * i, 2 * i + 1, 2 * j, 2 * j + 1].ravel(), np.arange(2 * count)]
    starts = np.r_[0 : 4 * i.size : 4, 4 * i.size + np.arange(2 * count + 1)]

    def gaps(x: np.ndarray) -> np.ndarray:
        points = x.view(complex)
        return points[i] - points[j]

    def residuals(x: np.ndarray) -> np.ndarray:
        return np.r_[np.abs(gaps(x)) - distances, trust * (x - fixes)]

    def jacobian(x: np.ndarray) -> Any:
        along = gaps(x)
        along /= np.abs(along)
        return sparse.csr_array(
            (np.r_[np.c_[along, -along].ravel().view(float), trust], columns, starts)
        )

    return residuals, jacobian, fixes


def saturating_camera(side: int) -> Problem:
    """An image seen through a blur and a tanh, with a penalty on its roughness."""
    random, eye = np.random.default_rng(0), sparse.eye_array(side)
    line = sparse.diags_array([0.25, 0.5, 0.25], offsets=[-1, 0, 1], shape=(side, side))
    step = sparse.diags_array([-0.1, 0.1], offsets=[0, 1], shape=(side - 1, side))
    blur = sparse.kron(line, line, "csr")
    rough = sparse.vstack([sparse.kron(step, eye), sparse.kron(eye, step)], "csr")
    wave = np.sin(np.linspace(0, 20, side))
    seen = np.tanh(blur @ (1.5 * np.outer(wave, wave > 0)).ravel()) + 0.02 * random.standard_normal(
        side**2
    )

    def residuals(x: np.ndarray) -> np.ndarray:
        return np.r_[np.tanh(blur @ x) - seen, rough @ x]

    def jacobian(x: np.ndarray) -> Any:
        return sparse.vstack([sparse.diags_array(np.cosh(blur @ x) ** -2) @ blur, rough], "csr")

    return residuals, jacobian, np.zeros(side**2)


def broyden(size: int) -> Problem:
    """Broyden's tridiagonal equations."""

    def residuals(x: np.ndarray) -> np.ndarray:
        return (3 - 2 * x) * x + 1 - np.r_[0, x[:-1]] - 2 * np.r_[x[1:], 0]

    def jacobian(x: np.ndarray) -> Any:
        bands = [np.full(size - 1, -1.0), 3 - 4 * x, np.full(size - 1, -2.0)]
        return sparse.diags_array(bands, offsets=[-1, 0, 1], format="csr")

    return residuals, jacobian, -np.ones(size)


def compare_on_sparse() -> None:
    columns = ["Problem", "Parameters", "conjgrad", "SciPy", "Speed-up"]
    print_header("Sparse Jacobians: seconds to cut the largest gradient entry by 1e8", columns)
    for make, size in ((sensors, 50_000), (saturating_camera, 317), (broyden, 100_000)):
        residuals, jacobian, x0 = make(size)
        gtol = 1e-8 * np.abs(jacobian(x0).T @ residuals(x0)).max()
        ours = partial(conjgrad.least_squares, residuals, x0, jac=jacobian, gtol=gtol)
        theirs = partial(
            optimize.least_squares, residuals, x0, jacobian, gtol=gtol, ftol=None, xtol=1e-15
        )
        times = []
        for fit in (ours, partial(theirs, x_scale=1.0), partial(theirs, x_scale="jac")):
            seconds, result = seconds_of(fit)
            reached = np.abs(jacobian(result.x).T @ residuals(result.x)).max() <= gtol
            assert reached or fit is not ours
            # A peer that stops short counts for the time that it had.
            times.append(best_seconds(fit) if seconds < 3 else seconds)
        cells = [f"{seconds:.3g}" for seconds in (times[0], min(times[1:]))]
        print_row([make.__name__, f"{x0.size:,}", *cells, f"{min(times[1:]) / times[0]:.1f}"])


def main() -> None:
    if nist.FOLDER.is_dir():
        with np.errstate(all="ignore"):
            compare_on_nist()
    compare_on_sparse()
