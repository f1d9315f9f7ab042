"""The cases of `calls` with bounds, dicts, operators, robust losses and other precisions."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np
import torch
from scipy import linalg, optimize, sparse
from scipy.sparse.linalg import aslinearoperator, cg, lsmr, splu
from sklearn import neural_network

import conjgrad
import conjgrad.scipy
import conjgrad.sklearn
import conjgrad.torch
from matrices import diffusion
from problems import Array
from small_fits import T, loop, peak, peaks, spectra
from solvers import lbfgsb

Call = Callable[[], object]
Case = tuple[str, Call, dict[str, Call]]


def with_structure(smoother: Callable[..., Any]) -> Iterator[Case]:
    for size in (100, 200_000):
        objective, x0 = smoother(size), np.zeros(size)
        yield (
            f"minimize, W = {size:,}, bounds",
            partial(conjgrad.minimize, objective, x0, jac=True, gtol=1e-3, bounds=(-0.3, 0.3)),
            {"L-BFGS-B": partial(lbfgsb, objective, x0, 1e-3, optimize.Bounds(-0.3, 0.3))},
        )

    objective, x0 = smoother(100), np.zeros(100)

    def named(p: dict[str, Array]) -> Any:
        value, gradient = objective(np.concatenate([p["left"], p["right"]]))
        return value, {"left": gradient[:50], "right": gradient[50:]}

    def flat(x: Array) -> Any:
        value, gradient = named({"left": x[:50], "right": x[50:]})
        return value, np.concatenate([gradient["left"], gradient["right"]])

    yield (
        "minimize, W = 100, a dict",
        partial(conjgrad.minimize, named, {"left": x0[:50], "right": x0[50:]}, jac=True, gtol=1e-3),
        {"L-BFGS-B": partial(lbfgsb, flat, x0, 1e-3)},
    )
    given = {"fun": objective, "x0": x0, "jac": True}
    yield (
        "minimize, W = 100, BFGS",
        partial(conjgrad.minimize, **given, method="bfgs", gtol=1e-3),
        {"BFGS": partial(optimize.minimize, **given, method="BFGS", tol=1e-3)},
    )
    yield (
        "scipy.method, W = 100",
        partial(optimize.minimize, **given, method=conjgrad.scipy.method, tol=1e-3),
        {"L-BFGS-B": partial(lbfgsb, objective, x0, 1e-3)},
    )
    given = {
        "fun": optimize.rosen,
        "x0": np.zeros(30),
        "jac": optimize.rosen_der,
        "hess": optimize.rosen_hess,
    }
    yield (
        "minimize, W = 30, `hess`",
        partial(conjgrad.minimize, **given, gtol=1e-6),
        {
            name: partial(optimize.minimize, **given, method=name, tol=1e-6)
            for name in ("trust-exact", "trust-ncg")
        },
    )


def other_systems() -> Iterator[Case]:
    random, grid = np.random.default_rng(0), diffusion(300, 2, 0.5)
    phases = sparse.diags_array(np.exp(0.01j * np.arange(grid.shape[0])))
    roots = random.standard_normal((1000, 1500))
    systems = {
        "sparse, 100 rows": diffusion(10, 2, 1.0),
        "complex, 90,000 rows": sparse.csr_array(phases @ grid @ phases.conj()),
        "dense, 100 rows": roots[:100] @ roots[:100].T,
        "dense, 1,000 rows": roots @ roots.T,
        "operator, 90,000 rows": aslinearoperator(grid),
    }
    for name, A in systems.items():
        b = random.standard_normal(A.shape[0]).astype(A.dtype)
        yield f"solve, {name}", partial(conjgrad.solve, A, b), solvers_of(A, b)
    given = grid, np.ones(grid.shape[0])
    yield (
        "scipy.cg, 90,000 rows",
        partial(conjgrad.scipy.cg, *given),
        {"SciPy cg": partial(cg, *given)},
    )

    tall = sparse.random_array((20_000, 2000), density=0.005, rng=random, format="csr")
    for name, A in (("sparse, 20,000 by 2,000", tall), ("dense, 1,500 by 1,000", roots.T)):
        b = random.standard_normal(A.shape[0])
        peers = {"lsmr": partial(lsmr, A, b, atol=1e-8, btol=1e-8)}
        yield f"lstsq, {name}", partial(conjgrad.lstsq, A, b), peers


def solvers_of(A: Any, B: Array, rtol: float = 1e-8) -> dict[str, Call]:
    peers: dict[str, Call] = {"SciPy cg": lambda: [cg(A, b, rtol=rtol) for b in np.atleast_2d(B.T)]}
    if sparse.issparse(A):
        options = {"diag_pivot_thresh": 0, "options": {"SymmetricMode": True}}
        peers["SuperLU"] = lambda: splu(A.tocsc(), "MMD_AT_PLUS_A", **options).solve(B)
    elif isinstance(A, np.ndarray):
        peers["LAPACK"] = lambda: linalg.cho_solve(linalg.cho_factor(A), B)
    return peers


def small_fits() -> Iterator[Case]:
    x0, Y = spectra(1000, 0)
    given = {"fun": peak, "x0": x0[0], "args": (Y[0],)}
    for name, options in {
        "bounds": {"bounds": ([0, -1, 1.1, 0], 4)},
        "Huber's loss": {"loss": "huber", "f_scale": 0.1},
    }.items():
        calls = (
            partial(fit, **given, **options)
            for fit in (conjgrad.least_squares, optimize.least_squares)
        )
        yield f"least_squares, 64 by 4, {name}", next(calls), {"trf": next(calls)}
    calls = (
        partial(fit, lambda _, *p: peak(p, 0), T, Y[0], x0[0])
        for fit in (conjgrad.scipy.curve_fit, optimize.curve_fit)
    )
    yield "scipy.curve_fit, 64 by 4", next(calls), {"curve_fit": next(calls)}
    yield (
        "fit_many, 1,000 such fits",
        partial(conjgrad.fit_many, peaks, x0, data=(Y,)),
        {"leastsq": partial(loop, x0, Y)},
    )


def other_networks() -> Iterator[Case]:
    random = np.random.default_rng(0)
    tables = {
        "sparse, 20,000 columns": (
            sparse.random_array((5000, 20_000), density=1e-3, rng=random, format="csr"),
            32,
        ),
        "1,024 hidden units": (random.standard_normal((5000, 300)), 1024),
    }
    for name, (X, width) in tables.items():
        y = X @ random.standard_normal(X.shape[1])
        ours, theirs = (
            partial(
                library.MLPRegressor(hidden_layer_sizes=width, solver="adam", max_iter=2).fit, X, y
            )
            for library in (conjgrad.sklearn, neural_network)
        )
        yield f"fit, 2 epochs, {name}", ours, {"scikit-learn": theirs}

    def train(kind: Any) -> None:
        torch.manual_seed(0)
        X, model = (
            torch.randn(200, 5),
            torch.nn.Sequential(torch.nn.Linear(5, 40), torch.nn.Tanh(), torch.nn.Linear(40, 1)),
        )
        optimizer = kind(model.parameters(), max_iter=100, line_search_fn="strong_wolfe")

        def closure() -> Any:
            optimizer.zero_grad()
            (loss := (model(X) - X[:, :1].sin()).square().mean()).backward()
            return loss

        optimizer.step(closure)

    yield (
        "torch.LBFGS, 100 steps",
        partial(train, conjgrad.torch.LBFGS),
        {"PyTorch": partial(train, torch.optim.LBFGS)},
    )
