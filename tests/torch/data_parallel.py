"""Trains on two processes under DistributedDataParallel, and compares them with one."""

import sys

import torch
from torch import distributed

from conjgrad.torch import LBFGS


def train(rows, wrap):
    torch.manual_seed(0)
    X = torch.randn(40, 3, dtype=torch.float64)
    y = torch.sin(X.sum(1, keepdim=True))
    net = torch.nn.Sequential(
        torch.nn.Linear(3, 6), torch.nn.Tanh(), torch.nn.Linear(6, 1)
    ).double()
    model, optimizer = wrap(net), LBFGS(net.parameters(), max_iter=8, max_eval=100)

    def closure():
        optimizer.zero_grad()
        loss = torch.nn.functional.mse_loss(model(X[rows]), y[rows])
        loss.backward()
        return loss

    for _ in range(3):
        optimizer.step(closure)
    return optimizer.result


def work(rank, store):
    distributed.init_process_group("gloo", init_method=f"file://{store}", rank=rank, world_size=2)
    shared = train(slice(rank, None, 2), torch.nn.parallel.DistributedDataParallel)
    if rank == 0:  # with no collective, which the other rank would not join
        alone = train(slice(None), lambda net: net)
        print(alone.nit, alone.nfev - shared.nfev, abs(alone.x - shared.x).max())
    distributed.destroy_process_group()


if __name__ == "__main__":
    torch.multiprocessing.start_processes(work, (sys.argv[1],), nprocs=2, start_method="fork")
