"""Trains a network on rows that are spread over the ranks.

mpiexec -n 2 python examples/mpi/network.py
"""

import numpy as np
from mpi4py import MPI

import conjgrad
from conjgrad.mpi import summed

SHARDS, ROWS_EACH = 12, 5_000
comm = MPI.COMM_WORLD

# Each rank makes only its own shards, as it would read only its own files.
mine = range(comm.rank, SHARDS, comm.size)
X = np.vstack([np.random.default_rng(shard).uniform(-2, 2, (ROWS_EACH, 3)) for shard in mine])
y = np.sin(X[:, 0]) * X[:, 1] + X[:, 2] ** 2

net = conjgrad.Network([3, 32, 1])
objective = summed(net.objective(X, y), comm, weight=len(mine) / SHARDS)
result = conjgrad.minimize(objective, net.initial_weights(seed=0), maxiter=50)

if comm.rank == 0:
    print(f"The loss is {result.fun:.2g} after {result.nit} steps.")
