"""Checks the path for GPU arrays against the host's, and times it beside PyTorch and CuPy."""

import argparse
import importlib.util
import time
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import torch
lazy import cupy
lazy from cupyx.scipy import sparse
lazy from cupyx.scipy.sparse.linalg import cg

import conjgrad
import conjgrad.torch
from tables import print_header, print_row

STEPS = 40


def energy(size: int, device: str) -> Callable[[Any], tuple[Any, Any]]:
    stiffness = torch.logspace(0, 3, size, dtype=torch.float64, device=device)

    def value_and_gradient(x: Any) -> tuple[Any, Any]:
        force = (stiffness + x * x) * x
        return (x * (stiffness * x + force) / 4 - x).sum(), force - 1

    return value_and_gradient


def seconds(call: Callable[[], object]) -> float:
    """The better of two, so that neither side pays for the allocator's first requests."""
    times = []
    for _ in range(2):
        start = time.perf_counter()
        call()
        if torch.cuda.is_available():
            torch.cuda.synchronize()
        times.append(time.perf_counter() - start)
    return min(times)


def check(device: str) -> None:
    on_cpu = energy(10_000, "cpu")
    host = conjgrad.minimize(lambda x: on_cpu(torch.from_numpy(x)), np.zeros(10_000), jac=True)
    x0 = torch.zeros(10_000, dtype=torch.float64, device=device)
    for method in ("cg", "lbfgs", conjgrad.CG("hager-zhang")):
        result = conjgrad.minimize(energy(10_000, device), x0, jac=True, method=method)
        assert result.success, result
        assert result.x.device == x0.device
        np.testing.assert_allclose(result.x.cpu(), host.x, atol=1e-7)
    roots = torch.randn(300, 400, dtype=torch.float64, device=device)
    for matrix in (roots @ roots.T, (roots @ roots.T).to_sparse_csr()):
        result = conjgrad.solve(matrix, roots[:, 0])
        assert result.success, result
        np.testing.assert_allclose((matrix @ result.x).cpu(), roots[:, 0].cpu(), atol=1e-6)
    print(f"On {device}, minimize agrees with the host, and solves meet their residuals.")


def optimise(kind: Any, size: int, device: str) -> None:
    x, fun = (
        torch.zeros(size, dtype=torch.float64, device=device, requires_grad=True),
        energy(size, device),
    )

    def closure() -> Any:
        loss, x.grad = fun(x.detach())
        return loss

    limits = {"max_iter": STEPS, "max_eval": 10 * STEPS, "tolerance_grad": 0, "tolerance_change": 0}
    kind([x], history_size=10, line_search_fn="strong_wolfe", **limits).step(closure)


def compare_with_torch(sizes: list[int], device: str) -> None:
    print_header(
        "L-BFGS with memory 10: milliseconds a step", ["W", "conjgrad", "PyTorch", "Speed-up"]
    )
    for size in sizes:
        times = [
            seconds(partial(optimise, kind, size, device))
            for kind in (conjgrad.torch.LBFGS, torch.optim.LBFGS)
        ]
        print_row(
            [f"{size:,}", *(f"{1e3 * t / STEPS:.3g}" for t in times), f"{times[1] / times[0]:.2f}"]
        )


def compare_with_cupy(sizes: list[int]) -> None:
    print_header("CG on a tridiagonal matrix: milliseconds", ["W", "conjgrad", "CuPy", "Speed-up"])
    for size in sizes:
        bands = [cupy.full(size - 1, -1.0), cupy.full(size, 2.01), cupy.full(size - 1, -1.0)]
        A, b = sparse.diags(bands, [-1, 0, 1], format="csr"), cupy.random.standard_normal(size)
        assert cupy.linalg.norm(b - A @ conjgrad.solve(A, b).x) <= 1e-8 * cupy.linalg.norm(b)
        # CuPy's tolerance has changed its name, but not its default.
        times = [seconds(partial(conjgrad.solve, A, b, rtol=1e-5)), seconds(partial(cg, A, b))]
        print_row([f"{size:,}", *(f"{1e3 * t:.3g}" for t in times), f"{times[1] / times[0]:.2f}"])


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", default="cuda", help="cpu only tries out this script")
    parser.add_argument("--sizes", nargs="+", type=float, default=[1e6, 1e7, 1e8])
    options = parser.parse_args()
    if options.device == "cuda" and not torch.cuda.is_available():
        parser.error("PyTorch finds no GPU")
    check(options.device)
    compare_with_torch(list(map(int, options.sizes)), options.device)
    if options.device == "cuda" and importlib.util.find_spec("cupy"):
        compare_with_cupy(list(map(int, options.sizes)))
    else:
        print("\nThe comparison with CuPy is skipped: it needs CuPy and a GPU.")
