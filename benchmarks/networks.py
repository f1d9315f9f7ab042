"""One loss and gradient of a tanh network, against JAX and PyTorch."""

from collections.abc import Callable
from functools import partial
from typing import Any

import jax
import numpy as np
import torch

import conjgrad
from tables import print_header, print_row
from timing import best_seconds, summary

CASES = [
    ([3, 3, 1], 1_000),
    ([3, 3, 1], 1_000_000),
    ([4, 32, 1], 10_000),
    ([20, 16, 16, 3], 1_000_000),
    ([9, 64, 64, 1], 50_000),
    ([256, 8, 1], 100_000),
    ([100, 128, 10], 1_000),
    ([100, 128, 10], 100_000),
    ([256, 256, 256, 10], 1_000),
    ([64, 256, 256, 1], 100_000),
]

Layers = list[tuple[np.ndarray, np.ndarray]]


def with_jax(layers: Layers, X: np.ndarray, y: np.ndarray) -> Callable[[], float]:
    def loss(layers: Any, X: Any, y: Any) -> Any:
        for matrix, biases in layers[:-1]:
            X = jax.numpy.tanh(X @ matrix + biases)
        return ((X @ layers[-1][0] + layers[-1][1] - y) ** 2).sum() / (2 * len(y))

    compiled, arguments = jax.jit(jax.value_and_grad(loss)), jax.device_put((layers, X, y))
    return lambda: float(jax.block_until_ready(compiled(*arguments))[0])


def with_torch(layers: Layers, X: np.ndarray, y: np.ndarray) -> Callable[[], float]:
    leaves = [torch.tensor(part, requires_grad=True) for layer in layers for part in layer]
    inputs, targets = torch.tensor(X), torch.tensor(y)

    def evaluate() -> float:
        values = inputs
        for matrix, biases in zip(leaves[:-2:2], leaves[1:-2:2], strict=True):
            values = torch.addmm(biases, values, matrix).tanh_()
        outputs = torch.addmm(leaves[-1], values, leaves[-2])
        loss = torch.nn.functional.mse_loss(outputs, targets, reduction="sum") / (2 * len(y))
        torch.autograd.grad(loss, leaves)
        return loss.item()

    return evaluate


def main() -> None:
    jax.config.update("jax_enable_x64", True)
    columns = ["Layers", "Rows", "Type", "conjgrad", "JAX", "PyTorch", "Speed-up"]
    print_header("One loss and gradient: milliseconds", columns)
    ratios = []
    for widths, rows in CASES:
        for dtype in (np.float64, np.float32):
            random, net = np.random.default_rng(0), conjgrad.Network(widths)
            X, y = (random.standard_normal((rows, n), dtype) for n in (widths[0], widths[-1]))
            w = net.initial_weights(0, dtype)
            ours = partial(net.objective(X, y), w)
            peers = [make(net.unpack(w), X, y) for make in (with_jax, with_torch)]
            assert np.allclose([peer() for peer in peers], ours()[0], rtol=1e-3)
            times = [best_seconds(call) for call in (ours, *peers)]
            ratios.append(min(times[1:]) / times[0])
            name = "-".join(map(str, widths))
            cells = [f"{1e3 * seconds:.3g}" for seconds in times]
            print_row([name, f"{rows:,}", dtype.__name__, *cells, f"{ratios[-1]:.1f}"])
    print(summary(ratios))
