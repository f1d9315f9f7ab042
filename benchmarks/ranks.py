"""Two MPI ranks against one, a thread each; and distributed multigrid against BoomerAMG."""

import json
import os
import subprocess
import sys
import sysconfig
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from scipy import sparse
lazy from mpi4py.MPI import COMM_WORLD

import conjgrad
from linear_peers import reports
from problems import Array
from tables import print_header, print_row
from timing import best_seconds
lazy from conjgrad.mpi import summed

ROUNDS = 3


def with_halo(part: Array, comm: Any) -> Array:
    padded = np.empty((len(part) + 2, *part.shape[1:]))
    padded[1:-1] = part
    before, after = (comm.rank - 1) % comm.size, (comm.rank + 1) % comm.size
    comm.Sendrecv(part[:1], before, recvbuf=padded[-1:], source=after)
    comm.Sendrecv(part[-1:], after, recvbuf=padded[:1], source=before)
    return padded


def ring_of_wells(size: int, steps: int, comm: Any) -> Callable[[], Any]:
    load = np.array_split(np.random.default_rng(0).standard_normal(size), comm.size)[comm.rank]

    def energy(x: Array) -> tuple[float, Array]:
        padded = with_halo(x, comm)
        force = 30 * (2 * x - padded[2:] - padded[:-2])
        return float(np.sum(x * (force / 2 - load) + np.cosh(x))), force - load + np.sinh(x)

    return partial(
        conjgrad.minimize, energy, np.zeros(load.size), jac=True, maxiter=steps, comm=comm
    )


def screened_poisson(comm: Any) -> Callable[[], Any]:
    load = np.array_split(np.random.default_rng(0).standard_normal((1000, 1000)), comm.size)[
        comm.rank
    ]

    def product(band: Array) -> Array:
        padded = with_halo(band, comm)
        return 4.01 * band - padded[2:] - padded[:-2] - np.roll(band, 1, 1) - np.roll(band, -1, 1)

    return partial(conjgrad.solve, product, load, maxiter=200, comm=comm)


def network_rows(comm: Any) -> Callable[[], Any]:
    X = np.array_split(np.random.default_rng(0).standard_normal((200_000, 10)), comm.size)[
        comm.rank
    ]
    net = conjgrad.Network([10, 64, 64, 1])
    objective = summed(net.objective(X, np.sin(X[:, 0]) * X[:, 1]), comm, weight=1 / comm.size)
    return partial(conjgrad.minimize, objective, net.initial_weights(), maxiter=20)


def poisson(side: int = 1000) -> Any:
    line = sparse.diags_array([-1.0, 2.0, -1.0], offsets=[-1, 0, 1], shape=(side, side))
    return sparse.kronsum(line, line, "csr")


def poisson_rows(comm: Any) -> Callable[[], Any]:
    A = poisson()
    rows = A[A.shape[0] * comm.rank // comm.size : A.shape[0] * (comm.rank + 1) // comm.size]
    return partial(conjgrad.solve, rows, np.ones(rows.shape[0]), rtol=1e-6, comm=comm)


CASES = {
    "minimize, 2e5 sliced variables": partial(ring_of_wells, 200_000, 60),
    "minimize, 2e6 sliced variables": partial(ring_of_wells, 2_000_000, 40),
    "solve, 1e6 sliced unknowns": screened_poisson,
    "solve, 1e6 rows of Poisson's matrix": poisson_rows,
    "a summed network, 2e5 rows": network_rows,
}


def work(names: list[str]) -> None:
    report = []
    for name in names:
        call = CASES[name](COMM_WORLD)
        COMM_WORLD.Barrier()
        start = time.perf_counter()
        steps = call().nit
        report.append((time.perf_counter() - start, steps))
    if COMM_WORLD.rank == 0:
        print(json.dumps(report))


def launch(ranks: int, *names: str) -> Any:
    mpiexec = Path(sysconfig.get_path("scripts"), "mpiexec")
    command = [mpiexec, "-n", str(ranks), sys.executable, "-m", "mpi4py", __file__, *names]
    environment = {**os.environ, "OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1"}
    return json.loads(subprocess.check_output(command, env=environment))


def compare_threads() -> None:
    A = poisson()
    two, many = (
        best_seconds(partial(conjgrad.solve, A, np.ones(A.shape[0]), rtol=1e-6, threads=n))
        for n in (2, 64)
    )
    print(f"One process takes {two:.2f} s with threads=2, and {many:.2f} s with threads=64.")


def main() -> None:
    print_header("MPI: seconds", ["Problem", "1 rank", "2 ranks", "Speed-up"])
    best = np.min([[launch(1, *CASES), launch(2, *CASES)] for _ in range(ROUNDS)], axis=0)
    for name, (one, two) in zip(CASES, best[..., 0].T, strict=True):
        print_row([name, f"{one:.2f}", f"{two:.2f}", f"{one / two:.2f}"])

    name = next(name for name in CASES if CASES[name] is poisson_rows)
    print(
        "\nPoisson's steps on 1, 2, 4 and 8 ranks:", *(launch(n, name)[0][1] for n in (1, 2, 4, 8))
    )
    if "CONJGRAD_PEERS" in os.environ:
        runs = reports("petsc_worker.py", 2, poisson(), np.ones((1, 10**6)), "solve", 1, 1e-6, 5)
        boomer = min(times[0] for run in runs for way, times in run.items() if "Boomer" in way)
        print(f"BoomerAMG takes {boomer:.2f} s on two ranks.")
    compare_threads()


if __name__ == "__main__":
    work(sys.argv[1:])
