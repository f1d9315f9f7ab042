"""Training, one pass over the rows at a time: an epoch of batches, or a step on all of them."""

import math
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from conjgrad._base import checkpoints
from conjgrad._base.arguments import UNLIMITED, Array
from conjgrad._base.extension import core
from conjgrad._base.results import Status
from conjgrad._minimize.methods import RateMethod, for_core
from conjgrad._network.network import Network, NetworkObjective
from conjgrad._network.tables import Scaling


@dataclass(frozen=True)
class Examples:
    """Checked inputs with their scaling, and targets that are already scaled."""

    inputs: Any
    scaling: Scaling
    targets: Array
    weights: Array | None

    def __len__(self) -> int:
        return len(self.targets)

    def take(self, rows: Array) -> Examples:
        weights = None if self.weights is None else self.weights[rows]
        return replace(self, inputs=self.inputs[rows], targets=self.targets[rows], weights=weights)

    def objective(self, network: Network, alpha: float) -> NetworkObjective:
        """`alpha` is weighed against the summed loss, however many rows a step takes."""
        total = len(self) if self.weights is None else float(self.weights.sum())
        return NetworkObjective(
            network, self.inputs, self.targets, self.weights, alpha / total, self.scaling
        )


class Steps:
    def __init__(
        self, objective: NetworkObjective, start: Array, solver: str, gtol: float, maxfev: int
    ) -> None:
        self.rows = objective._rows
        options = {"method": {"name": solver}, "gtol": gtol, "maxiter": UNLIMITED, "maxfev": maxfev}
        self._minimizer = core.Minimizer(start, objective._source(), options, {})
        self._minimizer.start()
        self.status = Status.STOPPED

    def advance(self, factor: float) -> float | None:
        """The new loss, or None if there is no step left to take."""
        self.status = Status(self._minimizer.run({"observer": lambda *_: False}))
        return (
            self._minimizer.outcome(self.status)["fun"] if self.status == Status.STOPPED else None
        )

    def settle(self) -> float:
        """Ends on a point that was really evaluated, and returns its loss."""
        return float(self._minimizer.finish(self.status)["fun"])

    def weights(self) -> Array:
        return self._minimizer.copy_x()

    def state(self) -> dict[str, Any]:
        return {}


class Epochs:
    def __init__(
        self,
        objective: NetworkObjective,
        start: Array,
        method: RateMethod,
        batch_size: int,
        seed: int | None,
        state: dict[str, Any],
    ) -> None:
        self.rows = objective._rows
        fields = for_core(method)
        options = {"method": fields, "rows": self.rows, "batch_size": batch_size, "seed": seed}
        options["shuffle"] = seed is not None
        self._minimizer = core.Minimizer(start, objective._source(), options, {})
        if state:
            checkpoints.restore(self._minimizer, state, fields["name"], start)
        self.status = Status.STOPPED

    def advance(self, factor: float) -> float | None:
        """The mean loss over an epoch at `factor` times the rate."""
        loss = self._minimizer.run_epoch(factor)
        if not math.isfinite(loss):
            raise ValueError("training diverged: lower learning_rate_init, or leave it as None")
        return loss

    def weights(self) -> Array:
        return self._minimizer.copy_x()

    def state(self) -> dict[str, Any]:
        return checkpoints.save(self._minimizer)


def merge_repeats(inputs: Any, targets: Array, weights: Array | None) -> tuple[Any, Array, Array]:
    """The distinct rows in a fixed order, each with its total weight.

    A fit to few rows magnifies any change in rounding. After this, neither their order nor
    repeating a row in place of weighting it changes a bit.
    """
    merged: dict[bytes, tuple[int, float]] = {}
    for row, weight in enumerate(np.ones(len(targets)) if weights is None else weights):
        if isinstance(inputs, np.ndarray):
            parts = [inputs[row]]
        else:
            stored = slice(*inputs.indptr[row : row + 2])
            parts = [inputs.indices[stored].astype(np.int64), inputs.data[stored]]
        key = b"".join(part.tobytes() for part in (targets[row], *parts))
        merged[key] = row, merged.get(key, (row, 0.0))[1] + weight
    rows, totals = zip(*(merged[key] for key in sorted(merged) if merged[key][1] > 0), strict=True)
    return inputs[list(rows)], targets[list(rows)], np.array(totals)


def hold_out(
    examples: Examples, share: float, seed: int, *, by_class: bool
) -> tuple[Examples, Examples]:
    """The rows to train on, and the rest. A class too small to have a share keeps all its rows."""
    order = np.random.default_rng(seed).permutation(len(examples))
    if examples.weights is not None:
        order = order[examples.weights[order] > 0]
    ranks = np.arange(order.size)
    if by_class:
        order = order[np.argsort(examples.targets[order, 0], kind="stable")]
        classes = examples.targets[order, 0]
        ranks -= np.searchsorted(classes, classes)
    held = np.floor((ranks + 1) * share + 0.49) > np.floor(ranks * share + 0.49)
    held &= ranks > 0
    return examples.take(np.sort(order[~held])), examples.take(np.sort(order[held]))
