"""What the SciPy adapter adds to `minimize`, and the PyTorch optimiser against PyTorch's own."""

import time
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import scipy.optimize
import torch

import conjgrad.scipy
import conjgrad.torch
from tables import print_header, print_row
from timing import best_seconds


def compare_scipy_adapter() -> None:
    print_header(
        "SciPy adapter, W = 100,000: milliseconds", ["Bounds", "minimize", "Adapter", "Cost"]
    )
    stiffness = np.geomspace(1, 100, 100_000)
    load = np.random.default_rng(0).standard_normal(stiffness.size)

    def energy(x: np.ndarray) -> tuple[float, np.ndarray]:
        force = stiffness * x + x * x * x
        return float(np.sum(x * (stiffness * x / 4 + force / 4 - load))), force - load

    x0 = np.zeros(load.size)
    for bounds in (None, scipy.optimize.Bounds(0, np.inf)):
        direct = partial(conjgrad.minimize, energy, x0, jac=True, gtol=1e-8, bounds=bounds)
        adapted = partial(
            scipy.optimize.minimize,
            energy,
            x0,
            jac=True,
            tol=1e-8,
            bounds=bounds,
            method=conjgrad.scipy.method,
        )
        assert np.array_equal(direct().x, adapted().x)
        times = np.min([[best_seconds(direct), best_seconds(adapted)] for _ in range(3)], axis=0)
        cells = [f"{1e3 * seconds:.1f}" for seconds in times]
        print_row(
            ["none" if bounds is None else "x ≥ 0", *cells, f"{times[1] / times[0] - 1:+.0%}"]
        )


def train(make: Callable[..., Any], width: int, dtype: Any, steps: int) -> np.ndarray:
    """Rows of seconds so far, seconds within the closure, and the least loss so far."""
    torch.manual_seed(0)
    linear = partial(torch.nn.Linear, dtype=dtype)
    model = torch.nn.Sequential(
        linear(8, width), torch.nn.Tanh(), linear(width, width), torch.nn.Tanh(), linear(width, 1)
    )
    X = torch.randn(256, 8, dtype=dtype)
    y = torch.sin(3 * X[:, :1]) * X[:, 1:2] + torch.randn(256, 1, dtype=dtype).cumsum(0) / 10
    optimizer, rows = make(model.parameters()), [(0.0, 0.0, np.inf)]

    def closure() -> Any:
        entered = time.perf_counter()
        optimizer.zero_grad()
        loss = torch.nn.functional.mse_loss(model(X), y)
        loss.backward()
        now = time.perf_counter()
        rows.append((now - start, rows[-1][1] + now - entered, min(rows[-1][2], loss.item())))
        return loss

    time.sleep(0.2)
    start = time.perf_counter()
    for _ in range(steps // 20):
        optimizer.step(closure)
    return np.array(rows)


def compare_torch() -> None:
    columns = [
        "Parameters",
        "Type",
        "Memory",
        "Own ms a step",
        "PyTorch's",
        "Ratio",
        "Seconds to one loss",
        "PyTorch's",
    ]
    print_header(
        "L-BFGS on a PyTorch network, against torch.optim.LBFGS with strong_wolfe", columns
    )
    steps = 200
    for width, size in ((95, "1e4"), (995, "1e6")):
        for dtype, memory in (
            (torch.float32, 10),
            (torch.float32, 100),
            (torch.float64, 10),
            (torch.float64, 100),
        ):
            options = {
                "history_size": memory,
                "max_eval": 1000,
                "tolerance_grad": 0,
                "tolerance_change": 0,
                "line_search_fn": "strong_wolfe",
            }
            ours, theirs = (
                min(
                    (
                        train(partial(kind, **options), width, dtype, steps)
                        for _ in range(3 if width < 500 else 1)
                    ),
                    key=lambda rows: rows[-1, 0],
                )
                for kind in (conjgrad.torch.LBFGS, torch.optim.LBFGS)
            )
            own = [1e3 * (rows[-1, 0] - rows[-1, 1]) / steps for rows in (ours, theirs)]
            loss = max(ours[-1, 2], theirs[-1, 2])  # that both reach
            seconds = [rows[np.argmax(rows[:, 2] <= loss), 0] for rows in (ours, theirs)]
            cells = [f"{figure:.3g}" for figure in (*own, own[0] / own[1], *seconds)]
            print_row([size, str(dtype).removeprefix("torch."), memory, *cells])


def main() -> None:
    compare_scipy_adapter()
    compare_torch()
