"""Two MPI ranks against one, a thread each."""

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
lazy from mpi4py.MPI import COMM_WORLD

import conjgrad
from problems import Array
from tables import print_header, print_row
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


CASES = {
    "minimize, 2e5 sliced variables": partial(ring_of_wells, 200_000, 60),
    "minimize, 2e6 sliced variables": partial(ring_of_wells, 2_000_000, 40),
    "solve, 1e6 sliced unknowns": screened_poisson,
    "a summed network, 2e5 rows": network_rows,
}


def work() -> None:
    seconds = []
    for make in CASES.values():
        call = make(COMM_WORLD)
        COMM_WORLD.Barrier()
        start = time.perf_counter()
        call()
        seconds.append(time.perf_counter() - start)
    if COMM_WORLD.rank == 0:
        print(json.dumps(seconds))


def launch(ranks: int) -> Any:
    mpiexec = Path(sysconfig.get_path("scripts"), "mpiexec")
    command = [mpiexec, "-n", str(ranks), sys.executable, "-m", "mpi4py", __file__]
    environment = {**os.environ, "OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1"}
    return json.loads(subprocess.check_output(command, env=environment))


def main() -> None:
    print_header("MPI: seconds for the same steps", ["Problem", "1 rank", "2 ranks", "Speed-up"])
    best = np.min([[launch(1), launch(2)] for _ in range(ROUNDS)], axis=0)
    for name, (one, two) in zip(CASES, best.T, strict=True):
        print_row([name, f"{one:.2f}", f"{two:.2f}", f"{one / two:.2f}"])


if __name__ == "__main__":
    work()
