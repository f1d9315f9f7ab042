"""Solves Poisson's equation on a square, each rank holding a band of its rows.

mpiexec -n 2 python examples/mpi/poisson.py
"""

import numpy as np
from mpi4py import MPI

import conjgrad

SIDE = 300
comm = MPI.COMM_WORLD
above = comm.rank - 1 if comm.rank > 0 else MPI.PROC_NULL
below = comm.rank + 1 if comm.rank < comm.size - 1 else MPI.PROC_NULL


def laplacian(band: np.ndarray) -> np.ndarray:
    padded = np.pad(band, 1)  # what no neighbour fills in is the boundary, at zero
    comm.Sendrecv(padded[1], above, recvbuf=padded[-1], source=below)
    comm.Sendrecv(padded[-2], below, recvbuf=padded[0], source=above)
    return 4 * band - padded[:-2, 1:-1] - padded[2:, 1:-1] - padded[1:-1, :-2] - padded[1:-1, 2:]


rows = np.array_split(np.arange(SIDE), comm.size)[comm.rank]
load = np.full((rows.size, SIDE), 1 / (SIDE + 1) ** 2)
result = conjgrad.solve(laplacian, load, comm=comm)

peak = comm.reduce(result.x.max(), MPI.MAX)
if comm.rank == 0:
    print(f"{result.status}: the peak is {peak:.5f}, where the exact solution has 0.07367")
