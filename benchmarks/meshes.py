"""Nonlinear membranes and flows on grids, with their Hessians' patterns."""

from collections.abc import Callable
from typing import Any

import numpy as np
from scipy import sparse

from problems import Array, Problem

# From the square of the field's gradient, the energy density and twice its derivative.
type Density = Callable[[Array], tuple[Array, Array]]


def pattern(size: int) -> sparse.sparray:
    side = round(size**0.5)
    offsets = [0, 1, side - 1, side]
    return sparse.diags_array([1.0] * 4, offsets=offsets, shape=(size, size))


def _field(density: Density, load: Array, edge: Array) -> Problem:
    """Of a field on the unit square that equals `edge` on its boundary."""
    side = len(load)

    def objective(x: Array, gradient: bool = True) -> Any:
        u = edge.copy()
        u[1:-1, 1:-1] = x.reshape(side, side)
        down, right = (u[1:, :-1] - u[:-1, :-1]) * side, (u[:-1, 1:] - u[:-1, :-1]) * side
        energy, weight = density(down * down + right * right)
        value = energy.sum() - load.ravel() @ x
        if not gradient:
            return value
        down *= weight
        right *= weight
        flux = down[:-1, 1:] - down[1:, 1:] + right[1:, :-1] - right[1:, 1:]
        return value, (side * flux - load).ravel()

    return Problem(objective, np.zeros(side * side))


def _waves(rng: np.random.Generator, side: int) -> Array:
    y, x = np.mgrid[:side, :side] / side
    return sum(np.sin(a * x + b * y + c) for a, b, c in rng.uniform(-7, 7, (4, 3))) / 2


def _area(square: Array) -> tuple[Array, Array]:
    root = np.sqrt(1 + square)
    return root, 1 / root


def soap_film(rng: np.random.Generator, side: int = 400) -> Problem:
    """A minimal surface on a bent frame."""
    return _field(_area, np.zeros((side, side)), 0.15 * _waves(rng, side + 2))


def loaded_membrane(rng: np.random.Generator, side: int = 512) -> Problem:
    """It stiffens as it stretches."""
    edge = np.zeros((side + 2, side + 2))
    return _field(lambda s: (s / 2 + s * s / 4, 1 + s), 40 * _waves(rng, side), edge)


def glacier(rng: np.random.Generator, side: int = 400) -> Problem:
    """A shear-thinning flow: the p-Laplacian for p = 4/3."""

    def density(square: Array) -> tuple[Array, Array]:
        weight = 1 / np.cbrt(1e-4 + square)
        return 0.75 * (1e-4 + square) * weight, weight

    return _field(density, 3 + _waves(rng, side), np.zeros((side + 2, side + 2)))


def porous_flow(rng: np.random.Generator, side: int = 350) -> Problem:
    """Faster than Darcy's, through rock whose permeability varies a hundredfold."""
    rock = np.exp(1.2 * _waves(rng, side + 1))

    def density(square: Array) -> tuple[Array, Array]:
        root = np.sqrt(1 + square)
        return rock * (root * (1 + square) / 3), rock * root

    slope = np.tile(np.linspace(0, 2, side + 2), (side + 2, 1))
    return _field(density, 10 * _waves(rng, side), slope)


MESHES = (soap_film, loaded_membrane, glacier, porous_flow)
