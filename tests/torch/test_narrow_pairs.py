"""A large model's pairs are kept in half of the bytes, at no cost in evaluations."""

import numpy as np
import pytest
import torch

import conjgrad
from conjgrad.torch import LBFGS

SIZE = 100_003
KINDS = pytest.mark.parametrize(
    ("dtype", "memory"), [(torch.float32, 10), (torch.float32, 40), (torch.float64, 40)]
)


def energy(dtype, spread):
    """A stiff chain, whose second half has units `spread` times as small."""
    load = torch.from_numpy(np.random.default_rng(0).standard_normal(SIZE)).to(dtype)
    units = torch.where(torch.arange(SIZE) < SIZE // 2, 1.0, spread).to(dtype)

    def value_and_gradient(x):
        u = x * units
        force = u + u**3 + 30 * (2 * u - u.roll(1) - u.roll(-1))
        return (u * (force / 2 - u**3 / 4 - load)).sum(dtype=torch.float64), (force - load) * units

    return value_and_gradient


def step(optimizer, x, fun):
    def closure():
        loss, x.grad = fun(x.detach())
        return loss

    optimizer.step(closure)
    return optimizer.result


@KINDS
@pytest.mark.parametrize("spread", [1, 10])
def test_they_take_the_evaluations_of_whole_ones(dtype, memory, spread):
    fun, x = energy(dtype, spread), torch.zeros(SIZE, dtype=dtype, requires_grad=True)
    optimizer = LBFGS(
        [x], max_iter=1000, history_size=memory, tolerance_grad=0.01 * spread, tolerance_change=0
    )
    narrow = step(optimizer, x, fun)
    whole = conjgrad.minimize(
        lambda x: fun(torch.from_numpy(x)),
        torch.zeros_like(x).numpy(),
        jac=True,
        method=conjgrad.LBFGS(memory),
        gtol=0.01 * spread,
    )
    assert narrow.success
    assert narrow.nfev <= 1.1 * whole.nfev


@KINDS
def test_they_are_saved_and_loaded_without_loss(dtype, memory):
    fun, x = energy(dtype, 1), torch.zeros(SIZE, dtype=dtype, requires_grad=True)
    optimizer = LBFGS([x], max_iter=12, history_size=memory)
    step(optimizer, x, fun)
    twin = x.detach().clone().requires_grad_()
    loaded = LBFGS([twin])
    loaded.load_state_dict(optimizer.state_dict())
    assert np.array_equal(step(loaded, twin, fun).x, step(optimizer, x, fun).x)
