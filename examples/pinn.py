"""A physics-informed network in PyTorch solves -u'' = f on [0, 1], with u = 0 at both ends."""

import time

import torch
from torch import nn

import conjgrad.torch

x = torch.linspace(0, 1, 100, dtype=torch.float64)[:, None].requires_grad_()
exact = torch.sin(3 * torch.pi * x).detach()
load = 9 * torch.pi**2 * exact


def derivative(u: torch.Tensor) -> torch.Tensor:
    return torch.autograd.grad(u.sum(), x, create_graph=True)[0]


def train(name: str, kind: type[conjgrad.torch.Optimizer], **options: object) -> None:
    torch.manual_seed(0)
    model = nn.Sequential(
        nn.Linear(1, 32), nn.Tanh(), nn.Linear(32, 32), nn.Tanh(), nn.Linear(32, 1)
    ).double()
    optimizer = kind(model.parameters(), **options)

    def closure() -> torch.Tensor:
        optimizer.zero_grad()
        u = model(x)
        loss = ((derivative(derivative(u)) + load) ** 2).mean() + 100 * (u[[0, -1]] ** 2).sum()
        loss.backward()
        return loss

    start = time.perf_counter()
    for _ in range(50):
        optimizer.step(closure)
    seconds, error = time.perf_counter() - start, (model(x) - exact).abs().max().item()
    print(f"{name:18}  loss {optimizer.result.fun:.1e}  error {error:.1e}  {seconds:.1f} s")


train("CG", conjgrad.torch.Optimizer)
train("L-BFGS, memory 10", conjgrad.torch.LBFGS, history_size=10)
train("L-BFGS, memory 100", conjgrad.torch.LBFGS)
