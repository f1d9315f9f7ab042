"""A compiled multilayer perceptron, as an objective for every method."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from conjgrad._base.arguments import Array, Seed, choice, count, generator, number, real_array
from conjgrad._base.extension import core
from conjgrad._base.sparse import is_sparse
from conjgrad._network.tables import Scaling, checked_table, lend

_ACTIVATIONS, _LOSSES = core.Activation.__members__, core.Loss.__members__
_MOST_WEIGHTS = 2**40


@dataclass(frozen=True)
class Network:
    """The shape of a multilayer perceptron. Its weights are one flat vector, kept by the caller.

    Parameters
    ----------
    layers
        The widths, ``[inputs, *hidden, outputs]``. With no hidden layer it is a linear model.
    activation
        Of the hidden units: "tanh", "logistic", "relu" or "identity".
    loss
        "squared": half of the summed squared errors. "cross-entropy": of a softmax, or with one
        output of a logistic unit. "binary-cross-entropy": of a logistic unit for each output.
        "poisson": half of the deviance of exponential outputs. Each is averaged over the rows.
    """

    layers: Sequence[int]
    activation: str = "tanh"
    loss: str = "squared"

    def __post_init__(self) -> None:
        if np.ndim(self.layers) != 1 or len(self.layers) < 2:
            raise ValueError(f"layers must be [inputs, *hidden, outputs], not {self.layers!r}")
        widths = tuple(count(width, "each layer's width", least=1) for width in self.layers)
        object.__setattr__(self, "layers", widths)
        object.__setattr__(self, "activation", choice(self.activation, "activation", _ACTIVATIONS))
        object.__setattr__(self, "loss", choice(self.loss, "loss", _LOSSES))
        if self.size > _MOST_WEIGHTS:
            raise ValueError(f"layers {widths} make {self.size:,} weights, which is too many")

    @property
    def size(self) -> int:
        """The number of weights, biases included."""
        return sum((inputs + 1) * outputs for inputs, outputs in pairwise(self.layers))

    def initial_weights(self, seed: Seed = 0, dtype: DTypeLike = np.float64) -> Array:
        """Random weights and biases that suit inputs of about unit size (Glorot and Bengio)."""
        if np.dtype(dtype) not in (np.float32, np.float64):
            raise ValueError(f"dtype must be float32 or float64, not {np.dtype(dtype)}")
        random = generator(seed)
        weights = np.empty(self.size, dtype)
        for matrix, biases in self.unpack(weights):
            # A logistic unit is a tanh of half its input.
            hidden = self.activation == "logistic" and len(self.layers) > 2
            bound = (2 if hidden else 1) * math.sqrt(6 / sum(matrix.shape))
            matrix[:] = random.uniform(-bound, bound, matrix.shape)
            biases[:] = random.uniform(-bound, bound, biases.shape)
        return weights

    def unpack(self, w: ArrayLike) -> list[tuple[Array, Array]]:
        """Each layer's (inputs, outputs) matrix and its biases, as views of a contiguous w."""
        rest, layers = self._weights(w, "w"), []
        for inputs, outputs in pairwise(self.layers):
            block, rest = rest[: (inputs + 1) * outputs], rest[(inputs + 1) * outputs :]
            layers.append((block[:-outputs].reshape(inputs, outputs), block[-outputs:]))
        return layers

    def objective(
        self, X: Any, y: ArrayLike, l2: float = 0.0, sample_weight: ArrayLike | None = None
    ) -> NetworkObjective:
        """The mean loss on these rows, plus l2 / 2 times the squared weights, biases apart.

        X may be sparse or memory-mapped, and is not copied. y has a column for each output; for a
        softmax it may be a vector of class numbers instead.
        """
        inputs = checked_table(X, "X", self.layers[0])
        rows = inputs.shape[0]
        if rows == 0:
            raise ValueError("X has no rows")
        if is_sparse(inputs):  # its indices have been checked, so nobody may change them now
            inputs.indices, inputs.indptr = inputs.indices.copy(), inputs.indptr.copy()
        weights = None if sample_weight is None else row_weights(sample_weight, rows)
        weights = None if weights is None else weights / weights.max()
        penalty = number(l2, "l2", below=math.inf)
        return NetworkObjective(self, inputs, self._targets(y, rows), weights, penalty)

    def predict(self, w: ArrayLike, X: Any) -> Array:
        """The outputs, (rows, outputs), in w's dtype. Under a cross-entropy, probabilities."""
        return self._outputs(w, checked_table(X, "X", self.layers[0]))[0]

    def hidden_outputs(self, w: ArrayLike, X: Any) -> list[Array]:
        """An array of (rows, width) for each hidden layer."""
        return self._outputs(w, checked_table(X, "X", self.layers[0]), hidden=True)

    def _outputs(
        self, w: ArrayLike, inputs: Any, scaling: Scaling | None = None, *, hidden: bool = False
    ) -> list[Array]:
        weights, table = self._weights(w, "w"), lend(inputs, scaling)
        return core.network_outputs(self._architecture(), weights, table, hidden)

    def _architecture(self) -> tuple[Any, ...]:
        lone = self.loss == "cross-entropy" and self.layers[-1] == 1
        loss = _LOSSES["binary-cross-entropy" if lone else self.loss]
        return self.layers, _ACTIVATIONS[self.activation], loss

    def _weights(self, w: object, name: str) -> Array:
        weights = real_array(w, name)
        if weights.shape != (self.size,):
            raise ValueError(f"{name} must be a vector of {self.size} weights, not {weights.shape}")
        return weights

    def _targets(self, y: Any, rows: int) -> Array:
        outputs = self.layers[-1]
        softmax = self.loss == "cross-entropy" and outputs > 1
        numbered = softmax and np.shape(y)[1:] in ((), (1,))
        targets: Array = checked_table(
            y.toarray() if is_sparse(y) else y, "y", 1 if numbered else outputs
        )
        if len(targets) != rows:
            raise ValueError(f"X has {rows} rows, but y has {len(targets)}")
        if self.loss == "squared":
            return targets
        least, most = targets.min(), targets.max()
        if numbered:
            whole = targets.dtype.kind != "f" or not np.any(targets % 1)
            if not (whole and 0 <= least <= most < outputs):
                raise ValueError(f"y must hold whole class numbers from 0 to {outputs - 1}")
        elif least < 0 or (most > 1 and self.loss != "poisson"):
            allowed = "at least 0" if self.loss == "poisson" else "from 0 to 1"
            raise ValueError(f"y must be {allowed} for this loss, but runs from {least} to {most}")
        elif softmax and not np.allclose(targets.sum(axis=1), 1, rtol=0, atol=1e-3):
            raise ValueError('each row of y must sum to 1; or else use "binary-cross-entropy"')
        return targets


def row_weights(sample_weight: object, rows: int) -> Array:
    weights = checked_table(sample_weight, "sample_weight", 1).astype(np.float64)
    if len(weights) != rows:
        raise ValueError(f"X has {rows} rows, but sample_weight has {len(weights)}")
    if weights.min() < 0 or weights.max() == 0:
        raise ValueError("sample_weight must be at least 0, and not all zero")
    return np.asarray(weights[:, 0])


@dataclass(frozen=True, eq=False, repr=False)
class NetworkObjective:
    """What `Network.objective` returns. `minimize` runs it without the GIL."""

    network: Network
    _inputs: Any
    _targets: Array
    _row_weights: Array | None
    _l2: float
    _scaling: Scaling | None = None

    def __call__(self, w: ArrayLike) -> tuple[float, Array]:
        """The loss and its gradient, computed in w's dtype."""
        return self._source().evaluate(self.network._weights(w, "w"))

    def __repr__(self) -> str:
        return f"<the objective of {self.network} on {self._rows:,} rows>"

    @property
    def _rows(self) -> int:
        return len(self._targets)

    def _source(self) -> core.Training:
        weights = self._row_weights
        averaging_one = (
            None if weights is None else Scaling(np.zeros(1), 1 / weights.mean(keepdims=True))
        )
        return core.Training(
            self.network._architecture(),
            lend(self._inputs, self._scaling),
            lend(self._targets),
            () if weights is None else lend(weights[:, np.newaxis], averaging_one),
            self._l2,
        )
