"""Large objectives, written as a NumPy user would write them.

Each is `f(x, gradient=True)`, so that a peer that asks for the value alone pays for no more.
"""

import os
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import scipy.sparse
from numpy.typing import NDArray
from scipy.fft import irfft2, rfft2
from scipy.special import expit

Array = NDArray[np.float64]


@dataclass
class Problem:
    objective: Callable[..., Any]
    x0: Array


def data_folder() -> Path | None:
    folder = os.environ.get("CONJGRAD_DATA")
    return Path(folder) if folder else None


def rosenbrock(rng: np.random.Generator, size: int = 1_000_000) -> Problem:
    """Uncoupled Rosenbrock pairs, each from its own start near (-1.2, 1)."""

    def objective(x: Array, gradient: bool = True) -> Any:
        a, b = x[::2], x[1::2]
        valley, miss = b - a * a, 1 - a
        value = 100 * np.dot(valley, valley) + np.dot(miss, miss)
        if not gradient:
            return value
        g = np.empty_like(x)
        g[::2] = -400 * a * valley - 2 * miss
        g[1::2] = 200 * valley
        return value, g

    return Problem(objective, np.tile([-1.2, 1.0], size // 2) + rng.uniform(-0.1, 0.1, size))


def quartic_chain(rng: np.random.Generator, size: int = 10_000_000) -> Problem:
    """Masses in quartic wells, joined by springs and pushed at random."""
    load = rng.standard_normal(size)

    def objective(x: Array, gradient: bool = True) -> Any:
        stretch, square = np.diff(x), x * x
        value = 2 * (stretch @ stretch) + 0.25 * square.sum() + 0.25 * (square @ square) - load @ x
        if not gradient:
            return value
        g = (0.5 + square) * x - load
        stretch *= 4
        g[1:] += stretch
        g[:-1] -= stretch
        return value, g

    return Problem(objective, np.zeros(size))


def _picture(rng: np.random.Generator, side: int) -> Array:
    rows, columns = np.mgrid[:side, :side] / side
    picture = np.zeros((side, side))
    for row, column, radius, shade in rng.random((12, 4)):
        picture[np.hypot(rows - row, columns - column) < radius / 4] = shade
    return picture


def _total_variation(u: Array, smoothing: float, gradient: bool) -> tuple[float, Any]:
    down, right = np.diff(u, axis=0, append=u[-1:]), np.diff(u, axis=1, append=u[:, -1:])
    length = np.sqrt(down * down + right * right + smoothing**2)
    if not gradient:
        return length.sum(), None
    down /= length
    right /= length
    g = -down - right
    g[1:] += down[:-1]
    g[:, 1:] += right[:, :-1]
    return length.sum(), g


def denoising(rng: np.random.Generator, side: int = 512) -> Problem:
    """Smoothed total-variation denoising."""
    noisy = _picture(rng, side) + 0.1 * rng.standard_normal((side, side))

    def objective(x: Array, gradient: bool = True) -> Any:
        u = x.reshape(side, side)
        misfit = u - noisy
        variation, g = _total_variation(u, 5e-3, gradient)
        value = 0.5 * np.vdot(misfit, misfit) + 0.12 * variation
        return (value, (misfit + 0.12 * g).ravel()) if gradient else value

    return Problem(objective, noisy.ravel())


def deconvolution(rng: np.random.Generator, side: int = 384) -> Problem:
    """Deblurring by FFTs, with a total-variation penalty."""
    frequency = np.hypot(np.fft.fftfreq(side)[:, None], np.fft.rfftfreq(side))
    transfer = np.exp(-2 * (np.pi * 1.5 * frequency) ** 2)

    def blur(u: Array) -> Array:
        return irfft2(rfft2(u) * transfer)

    seen = blur(_picture(rng, side)) + 0.01 * rng.standard_normal((side, side))

    def objective(x: Array, gradient: bool = True) -> Any:
        u = x.reshape(side, side)
        misfit = blur(u) - seen
        variation, g = _total_variation(u, 2e-2, gradient)
        value = 0.5 * np.vdot(misfit, misfit) + 3e-3 * variation
        return (value, (blur(misfit) + 3e-3 * g).ravel()) if gradient else value

    return Problem(objective, seen.ravel())


def reaction_diffusion(rng: np.random.Generator, side: int = 64) -> Problem:
    """The energy of -Δu + k sinh u = charges, on a cube."""
    charges = 20 * rng.standard_normal((side,) * 3) * (rng.random((side,) * 3) < 1e-3)

    def objective(x: Array, gradient: bool = True) -> Any:
        u = x.reshape(charges.shape)
        laplacian = 6 * u
        for axis in range(3):
            field, out = np.moveaxis(u, axis, 0), np.moveaxis(laplacian, axis, 0)
            out[1:] -= field[:-1]
            out[:-1] -= field[1:]
        value = np.vdot(u, 0.5 * laplacian - charges) + 0.01 * np.cosh(u).sum()
        return (value, (laplacian - charges + 0.01 * np.sinh(u)).ravel()) if gradient else value

    return Problem(objective, np.zeros(charges.size))


def _zipf(rng: np.random.Generator, size: int, draws: int, power: float) -> NDArray[np.int64]:
    weights = np.arange(1, size + 1) ** -power
    return rng.choice(size, draws, p=weights / weights.sum())


def sparse_logistic(rng: np.random.Generator, size: int = 200_000) -> Problem:
    """Logistic regression on word counts with Zipf's frequencies."""
    rows, words = size // 2, 24
    entries = (np.repeat(np.arange(rows), words), _zipf(rng, size, rows * words, 0.9))
    features = scipy.sparse.csr_array((np.ones(rows * words), entries), shape=(rows, size))
    labels = np.sign(features @ rng.normal(0, 0.5, size) + rng.logistic(size=rows))

    def objective(w: Array, gradient: bool = True) -> Any:
        margins = labels * (features @ w)
        value = np.logaddexp(0, -margins).sum() + 0.5 * (w @ w)
        return (value, features.T @ (-labels * expit(-margins)) + w) if gradient else value

    return Problem(objective, np.zeros(size))


def ranking(rng: np.random.Generator, size: int = 300_000) -> Problem:
    """Skills from noisy score differences, with a robust loss; some players play far more."""
    first, second = _zipf(rng, size, 3 * size, 0.6), rng.integers(size, size=3 * size)
    skill = rng.standard_normal(size)
    margins = skill[first] - skill[second] + 0.5 * rng.standard_t(2, first.size)

    def objective(x: Array, gradient: bool = True) -> Any:
        misfit = x[first] - x[second] - margins
        loss = np.sqrt(1 + misfit * misfit)
        value = loss.sum() + 0.05 * (x @ x)
        if not gradient:
            return value
        pull = misfit / loss
        return value, np.bincount(first, pull, size) - np.bincount(second, pull, size) + 0.1 * x

    return Problem(objective, np.zeros(size))


def factorisation(rng: np.random.Generator, rows: int = 4000, columns: int = 1000) -> Problem:
    """A rank-24 completion of a half-observed matrix. Dense BLAS products."""
    rank = 24
    left = rng.standard_normal((rows, rank)) * np.geomspace(1, 0.2, rank)
    target = left @ rng.standard_normal((rank, columns)) + rng.normal(0, 0.3, (rows, columns))
    observed = (rng.random(target.shape) < 0.5).astype(float)

    def objective(x: Array, gradient: bool = True) -> Any:
        factors = x.reshape(rows + columns, rank)
        u, v = factors[:rows], factors[rows:]
        misfit = u @ v.T
        misfit -= target
        misfit *= observed
        value = 0.5 * np.vdot(misfit, misfit) + 5 * (x @ x)
        if not gradient:
            return value
        return value, np.concatenate([misfit @ v, misfit.T @ u]).ravel() + 10 * x

    return Problem(objective, 0.1 * rng.standard_normal((rows + columns) * rank))


def letters(rng: np.random.Generator, rows: int = 2000, features: int = 4000) -> Problem | None:
    """Softmax regression on random Fourier features of the letter table. Dense BLAS products."""
    if (folder := data_folder()) is None:
        return None
    table = np.loadtxt(folder / "tabular" / "letter.csv", delimiter=",", skiprows=1, dtype=str)
    table = rng.permutation(np.unique(table, axis=0))[:rows]
    inputs = table[:, :-1].astype(float)
    inputs = (inputs - inputs.mean(axis=0)) / inputs.std(axis=0)
    targets = (table[:, -1:] == np.unique(table[:, -1])).astype(float)
    phases = inputs @ rng.normal(0, 0.3, (inputs.shape[1], features))
    design = np.cos(phases + rng.uniform(0, 2 * np.pi, features)) * np.sqrt(2 / features)

    def objective(w: Array, gradient: bool = True) -> Any:
        scores = design @ w.reshape(features, -1)
        scores -= scores.max(axis=1, keepdims=True)
        odds = np.exp(scores)
        total = odds.sum(axis=1, keepdims=True)
        value = np.log(total).sum() - np.vdot(scores, targets) + 0.01 * (w @ w)
        if not gradient:
            return value
        return value, (design.T @ (odds / total - targets)).ravel() + 0.02 * w

    return Problem(objective, np.zeros(features * targets.shape[1]))


LARGE = (
    rosenbrock,
    quartic_chain,
    denoising,
    deconvolution,
    reaction_diffusion,
    sparse_logistic,
    ranking,
    factorisation,
    letters,
)
