"""Dense kernels, many columns, changing matrices, and growth with the size. rtol is 1e-6."""

import os
import subprocess
import sys
import time
from collections.abc import Iterator

import numpy as np
from scipy import linalg, sparse
from scipy.sparse.linalg import splu
from scipy.spatial.distance import cdist

import conjgrad
from linear_peers import reports
from matrices import Matrix, diffusion
from problems import Array
from tables import print_header, print_row
from timing import best_seconds, summary

RTOL = 1e-6


def kernels(size: int) -> Iterator[tuple[str, Array]]:
    """Each has 0.01 added to its diagonal."""
    random = np.random.default_rng(0)
    for name, dimensions in (("Gaussian, 3-D", 3), ("Matérn 3/2, 6-D", 6)):
        points = random.random((size, dimensions))
        r = cdist(points, points) / (0.15 * dimensions**0.5)
        K = (
            np.exp(-r * r / 2)
            if name.startswith("Gaussian")
            else (1 + 3**0.5 * r) * np.exp(-(3**0.5) * r)
        )
        K.flat[:: size + 1] += 0.01
        yield name, K


def sparse_direct(A: Matrix, B: Array) -> tuple[float, str]:
    options = {
        "permc_spec": "MMD_AT_PLUS_A",
        "diag_pivot_thresh": 0,
        "options": {"SymmetricMode": True},
    }
    times = [(best_seconds(lambda: splu(A.tocsc(), **options).solve(B)), "SuperLU")]
    if "CONJGRAD_PEERS" in os.environ:
        times += [
            (run["CHOLMOD"][0], "CHOLMOD")
            for run in reports("cholmod_worker.py", 1, A, B[None], RTOL)
        ]
    return min(times)


def compare_on_columns() -> None:
    print_header(
        "Dense matrices and many columns: seconds",
        ["System", "Columns", "Choice", "conjgrad", "Best peer", "Speed-up"],
    )
    ratios = []

    def row(name: str, A: Array | Matrix, B: Array, theirs: float, peer: str) -> None:
        result = conjgrad.solve(A, B, rtol=RTOL)
        assert np.all(np.linalg.norm(B - A @ result.x, axis=0) <= RTOL * np.linalg.norm(B, axis=0))
        mine = best_seconds(lambda: conjgrad.solve(A, B, rtol=RTOL))
        ratios.append(theirs / mine)
        print_row(
            [
                name,
                B.shape[1],
                result.preconditioner,
                f"{mine:.2f}",
                f"{theirs:.2f}, {peer}",
                f"{ratios[-1]:.2f}",
            ]
        )

    random = np.random.default_rng(1)
    for name, K in kernels(8000):
        factoring = best_seconds(lambda K=K: linalg.cho_factor(K.T, True, check_finite=False))
        factor = linalg.cho_factor(K.T, True, check_finite=False)
        for B in (random.standard_normal((len(K), width)) for width in (1, 16)):
            solving = best_seconds(
                lambda B=B, factor=factor: linalg.cho_solve(factor, B, check_finite=False)
            )
            row(name, K, B, factoring + solving, "LAPACK")
    A, B = diffusion(400, 2, 1.0), random.standard_normal((160_000, 64))
    row("Diffusion on 400²", A, B, *sparse_direct(A, B))
    print(summary(ratios))


def compare_updates() -> None:
    print_header(
        "Twenty solves: seconds", ["System", "Choice", "Unchanged", "Through update", "Ratio"]
    )
    for name, A in (
        ("2-D diffusion", diffusion(700, 2, 1.0)),
        ("3-D diffusion", diffusion(70, 3, 1.0)),
    ):
        # A front moves across, and changes the matrix by up to 2% a step.
        place = np.linspace(0, 1, A.shape[0])
        rows = np.repeat(np.arange(A.shape[0]), np.diff(A.indptr))
        links = np.where(rows == A.indices, 0, A.data)
        matrices = []
        for k in range(20):
            gain = 0.2 * np.tanh((place[rows] + place[A.indices] - k / 10) / 1.0) * links
            data = A.data + gain - (rows == A.indices) * np.bincount(rows, gain)[rows]
            matrices.append(sparse.csr_array((data, A.indices, A.indptr), A.shape))
        loads = 1 + np.random.default_rng(0).standard_normal((20, A.shape[0]))
        choices = []

        def run(
            changing: bool,
            matrices: list[Matrix] = matrices,
            loads: Array = loads,
            choices: list[str] = choices,
        ) -> None:
            system = conjgrad.LinearSystem(matrices[0])
            for matrix, b in zip(matrices, loads, strict=True):
                if changing and matrix is not matrices[0]:
                    system.update(matrix)
                result = system.solve(b, rtol=RTOL)
                assert result.success
            choices.append(result.preconditioner)

        fixed, changing = (best_seconds(lambda flag=flag: run(flag)) for flag in (False, True))
        print_row([name, choices[-1], f"{fixed:.2f}", f"{changing:.2f}", f"{changing / fixed:.2f}"])


def _resident(field: str) -> int:
    with open("/proc/self/status") as status:
        return next(1024 * int(line.split()[1]) for line in status if line.startswith(field))


def measure_growth(side: int) -> None:
    line = sparse.diags_array([-1.0, 2.0, -1.0], offsets=[-1, 0, 1], shape=(side, side))
    A, b = sparse.kronsum(line, line, "csr"), np.ones(side**2)
    with open("/proc/self/clear_refs", "w") as peak:
        peak.write("5")
    before, times = _resident("VmRSS"), []
    for _ in range(3):
        start = time.perf_counter()
        assert conjgrad.solve(A, b, rtol=RTOL).success
        times.append(time.perf_counter() - start)
    used, stored = _resident("VmHWM") - before, A.data.nbytes + A.indices.nbytes + A.indptr.nbytes
    print_row(
        [
            f"{b.size:,}",
            f"{1e9 * min(times) / b.size:.0f}",
            f"{used / b.size:.0f}",
            f"{used / stored:.1f}",
        ]
    )


def main() -> None:
    compare_on_columns()
    compare_updates()
    print_header(
        "Growth, on 2-D Poisson",
        ["Rows", "Nanoseconds a row", "Peak bytes a row", "Over the CSR size"],
    )
    for side in (316, 1000, 3162):
        subprocess.run([sys.executable, __file__, str(side)], check=True)


if __name__ == "__main__":
    measure_growth(int(sys.argv[1]))
