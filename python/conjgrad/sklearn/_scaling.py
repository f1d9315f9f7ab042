"""Scales inputs and targets, and converts weights between the scaled data and the data as given."""

from typing import Any

import numpy as np

from conjgrad._base.arguments import Array
from conjgrad._network.network import Network
from conjgrad._network.tables import Scaling

_BLOCK_ENTRIES = 2**18


def unscaled(columns: int) -> Scaling:
    return Scaling(np.zeros(columns), np.ones(columns))


def standardize(table: Any, weights: Array | None) -> Scaling:
    """To a weighted mean of 0 and a deviation of 1. Sparse columns are only scaled."""
    rows, columns = table.shape
    shares = np.full(rows, 1 / rows) if weights is None else weights / weights.sum()
    if not isinstance(table, np.ndarray):
        return Scaling(np.zeros(columns), _inverse(_nonzero_size(table, shares)))

    # About one of the rows, so that a constant column comes out exactly constant.
    origin = table[np.argmax(shares)].astype(np.float64)
    step = max(_BLOCK_ENTRIES // columns, 1)
    blocks = [slice(first, first + step) for first in range(0, rows, step)]
    mean = origin + sum(np.einsum("i,ij", shares[rows], table[rows] - origin) for rows in blocks)
    unit = np.where(mean != origin, np.abs(mean - origin), 1)  # keeps the squares in range
    variance = sum(
        np.einsum("i,ij", shares[rows], ((table[rows] - mean) / unit) ** 2) for rows in blocks
    )
    deviation = unit * np.sqrt(variance)
    # The size of a column that has not varied is the best guess at how it will.
    constant = deviation <= 4 * np.finfo(table.dtype).eps * np.abs(mean)
    # A column that is rarely other than 0, or an extreme, is scaled by what it holds when it is.
    usual = np.max(
        [
            sum(np.einsum("i,ij", shares[rows], table[rows] == value) for rows in blocks)
            for value in (0, table.min(axis=0), table.max(axis=0))
        ],
        axis=0,
    )
    sizes = deviation / np.sqrt(np.clip(2 * (1 - usual), 1e-12, 1))
    return Scaling(mean, _inverse(np.where(constant, np.abs(mean), sizes)))


def of_inputs(table: Any, weights: Array | None) -> Scaling:
    """A column that is only the rounding of the others is not magnified."""
    scaling = standardize(table, weights)
    sizes = 1 / scaling.scale
    if isinstance(table, np.ndarray) and _are_principal_components(table):
        # They share a unit, and their sizes say which matter.
        return Scaling(scaling.shift, np.full_like(sizes, 1 / np.sqrt(np.mean(sizes**2))))
    typical = np.quantile(sizes, 0.75, method="lower")
    rounding = max(
        1e3 * np.finfo(float).eps * sizes.max(), 32 * np.finfo(table.dtype).eps * typical
    )
    only_rounding = (sizes <= rounding) & (np.abs(scaling.shift) <= rounding)
    return Scaling(scaling.shift, np.where(only_rounding, 1 / sizes.max(), scaling.scale))


def _are_principal_components(table: Array) -> bool:
    """Whether the leading columns are centred, orthogonal, and of falling size."""
    first = table[:, 0].astype(np.float64)
    if min(table.shape) < 3 or abs(first.mean()) > 1e-4 * np.abs(first).max():
        return False
    leading = table[:, :8].astype(np.float64)
    if not 0 < np.abs(leading).max() < 1e100:
        return False
    gram = np.einsum("ri,rj->ij", leading, leading)
    squares = np.diag(gram)
    centred = leading.sum(axis=0) ** 2 <= 1e-8 * len(table) * squares[0]
    orthogonal = np.abs(gram - np.diag(squares)) <= 1e-4 * np.sqrt(np.outer(squares, squares))
    return bool(centred.all() and orthogonal.all() and (np.diff(squares) <= 0).all())


def widened(scaling: Scaling, table: Any, rows_seen: int) -> Scaling:
    """For a stream, where these rows make a column vary three times as much as was assumed."""
    share = table.shape[0] / (table.shape[0] + rows_seen)
    if isinstance(table, np.ndarray):
        scaled = (table - scaling.shift) * scaling.scale
        mean, square = (
            share * scaled.mean(axis=0),
            np.einsum("ij,ij->j", scaled, scaled) / len(table),
        )
    else:
        mean, square = 0, (scaling.scale * _nonzero_size(table, np.ones(table.shape[0]))) ** 2
    variance = 1 - share + share * square - mean**2
    wide = variance > 9
    if not wide.any():
        return scaling
    return Scaling(
        scaling.shift + wide * mean / scaling.scale,
        scaling.scale / np.sqrt(np.where(wide, variance, 1)),
    )


def hedged(scaling: Scaling, table: Any) -> Scaling:
    """For the first few rows of a stream, which say little about its scale. If they look scaled
    already, that counts as much as five more rows.
    """
    entries = np.abs(table if isinstance(table, np.ndarray) else table.data)
    if not (entries.size and 0.03 < entries.max() < 10):
        return scaling
    trust = table.shape[0] / (table.shape[0] + 5)
    return Scaling(trust * scaling.shift, (trust / scaling.scale**2 + 1 - trust) ** -0.5)


def by_mean(counts: Array, weights: Array | None) -> Scaling:
    return Scaling(np.zeros(counts.shape[1]), _inverse(np.average(counts, 0, weights)))


def _nonzero_size(table: Any, shares: Array) -> Array:
    """The root mean square of what is there. A deviation would blow up the rarest columns."""
    counted = np.repeat(shares, np.diff(table.indptr)) * (table.data != 0)
    squares = np.bincount(
        table.indices, counted * table.data.astype(np.float64) ** 2, table.shape[1]
    )
    sizes: Array = np.sqrt(squares * _inverse(np.bincount(table.indices, counted, table.shape[1])))
    return sizes


def _inverse(sizes: Array) -> Array:
    return 1 / np.where(sizes > 1e-300, sizes, 1)


def to_given(network: Network, weights: Array, inputs: Scaling, targets: Scaling) -> Array:
    """Weights that do to the data as given what `weights` do to the scaled data."""
    given = weights.astype(np.float64)
    layers = network.unpack(given)
    matrix, biases = layers[0]
    matrix *= inputs.scale[:, np.newaxis]
    biases -= np.einsum("i,ij", inputs.shift, matrix)
    matrix, biases = layers[-1]
    if network.loss == "poisson":
        biases -= np.log(targets.scale)
    else:
        matrix /= targets.scale
        biases[:] = biases / targets.scale + targets.shift
    return given.astype(weights.dtype)


def to_scaled(network: Network, given: Array, inputs: Scaling, targets: Scaling) -> Array:
    return to_given(network, given, _undone(inputs), _undone(targets))


def _undone(scaling: Scaling) -> Scaling:
    return Scaling(-scaling.shift * scaling.scale, 1 / scaling.scale)
