"""Many small fits, bounded fits, coloured differences and `lstsq`, against SciPy."""

import warnings
from functools import partial

import numpy as np
from scipy import optimize, sparse
from scipy.sparse.linalg import LinearOperator, lsmr

import conjgrad
from problems import Array
from tables import print_header, print_row
from timing import best_seconds

T = np.linspace(-5, 5, 64)


def peak(p: Array, y: Array) -> Array:
    return p[0] * np.exp(-(((T - p[1]) / p[2]) ** 2)) + p[3] - y


def peaks(p: Array, y: Array) -> Array:
    return peak(p.T[..., None], y)


def spectra(count: int, empty: float) -> tuple[Array, Array]:
    """Starts, and data of which this share is only noise."""
    random = np.random.default_rng(0)
    truth = random.uniform([2, -1, 0.8, 0], [5, 1, 2, 1], (count, 4))
    truth[:, 0] *= random.random(count) >= empty
    return np.tile([3.0, 0, 1.2, 0.5], (count, 1)), peaks(
        truth, 0.1 * random.standard_normal((count, 64))
    )


def loop(x0: Array, Y: Array) -> list[Array]:
    with warnings.catch_warnings(action="ignore"):
        return [optimize.leastsq(peak, start, (y,))[0] for start, y in zip(x0, Y, strict=True)]


def compare_many() -> None:
    print_header(
        "Peaks of 4 parameters and 64 points: microseconds a fit",
        ["Fits", "conjgrad", "leastsq", "Speed-up", "No worse"],
    )
    for count, empty in ((1, 0), (10_000, 0), (10_000, 0.1)):
        x0, Y = spectra(count, empty)
        fit = (
            partial(conjgrad.fit_many, peaks, x0, data=(Y,))
            if count > 1
            else partial(conjgrad.least_squares, peak, x0[0], args=(Y[0],))
        )
        with np.errstate(all="ignore"):
            ours, theirs = best_seconds(fit), best_seconds(partial(loop, x0, Y))
            same = np.mean(
                fit().cost <= (1 + 1e-6) * np.sum(peaks(np.array(loop(x0, Y)), Y) ** 2, axis=1) / 2
            )
        name = f"{count:,}" + ", a tenth only noise" * (empty > 0)
        print_row(
            [
                name,
                *(f"{1e6 * seconds / count:.0f}" for seconds in (ours, theirs)),
                f"{theirs / ours:.1f}",
                f"{same:.1%}",
            ]
        )


def compare_bounded() -> None:
    x0, Y = spectra(300, 0)
    bounds, calls, costs = ([0, -0.5, 1.1, 0.2], [4, 0.5, 1.6, np.inf]), [0, 0], []

    def counted(p: Array, y: Array, side: int) -> Array:
        calls[side] += 1
        return peak(p, y)

    for start, y in zip(x0, Y, strict=True):
        fits = conjgrad.least_squares, optimize.least_squares
        costs.append(
            [
                fit(counted, start, args=(y, side), bounds=bounds).cost
                for side, fit in enumerate(fits)
            ]
        )
    worse = np.sum(np.divide(*np.transpose(costs)) > 1 + 1e-9)
    print(
        f"\n300 bounded peaks: {calls[0] / 300:.1f} calls a fit against trf's "
        f"{calls[1] / 300:.1f}; {worse} end at a higher cost."
    )

    def shared(p: Array) -> Array:
        return peaks(np.insert(p[1:].reshape(-1, 3), 2, p[0], axis=1), Y)

    Y = peaks(
        np.insert(np.delete(x0 + 0.3 * Y[:, :4], 2, axis=1), 2, 1.5, axis=1),
        0.1 * np.random.default_rng(1).standard_normal(Y.shape),
    )
    pattern = sparse.hstack(
        [np.ones((Y.size, 1)), sparse.kron(sparse.eye_array(300), np.ones((64, 3)), "csr")]
    )
    fit = conjgrad.least_squares(
        shared, np.r_[1.2, np.delete(x0, 2, axis=1).ravel()], jac_sparsity=pattern
    )
    print(f"300 peaks that share a width: {fit.status} in {fit.nfev} calls.")


def compare_lstsq() -> None:
    print_header(
        "lstsq against lsmr, to 1e-8: seconds, and products of an operator",
        ["Matrix", "conjgrad", "SciPy", "Speed-up", "Products", "SciPy's"],
    )
    random, line = (
        np.random.default_rng(0),
        sparse.diags_array([-1.0, 1], offsets=[0, 1], shape=(499, 500)),
    )
    eye = sparse.eye_array(500)
    matrices = {
        "Smoothing, 749,000 by 250,000": sparse.vstack(
            [
                0.2 * sparse.kron(eye, eye, "csr"),
                sparse.kron(line, eye, "csr"),
                sparse.kron(eye, line, "csr"),
            ],
            "csr",
        ),
        "Random, 400,000 by 100,000": sparse.random_array(
            (400_000, 100_000), density=1e-4, rng=random, format="csr"
        ),
    }
    for name, A in matrices.items():
        b, products = random.standard_normal(A.shape[0]), []

        def counted(matrix: sparse.sparray, v: Array, products: list[int] = products) -> Array:
            products[-1] += 1
            return matrix @ v

        operator = LinearOperator(A.shape, partial(counted, A), partial(counted, A.T), dtype=float)
        solvers = conjgrad.lstsq, partial(lsmr, atol=1e-8, btol=1e-8)
        for solver in solvers:
            products.append(0)
            solver(operator, b)
        ours, theirs = (best_seconds(partial(solver, A, b)) for solver in solvers)
        print_row([name, f"{ours:.2f}", f"{theirs:.2f}", f"{theirs / ours:.1f}", *products])


def main() -> None:
    compare_many()
    compare_bounded()
    compare_lstsq()
