"""What the two estimators share: fitting, and the weights that it leaves."""

import warnings
from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils import check_random_state
from sklearn.utils.validation import check_is_fitted, validate_data

from conjgrad._base.arguments import Array, real_array
from conjgrad._base.checkpoints import FORMAT, check_format
from conjgrad._base.sparse import checked_csr, is_sparse
from conjgrad._network.network import Network, row_weights
from conjgrad._network.tables import Scaling
from conjgrad.sklearn._passes import Examples, merge_repeats
from conjgrad.sklearn._scaling import hedged, of_inputs, to_given, to_scaled, unscaled, widened
from conjgrad.sklearn._settings import BATCH_SOLVERS, Settings
from conjgrad.sklearn._training import FEW_ROWS, Training

_INPUTS = frozendict[str, Any](accept_sparse="csr", dtype=(np.float64, np.float32))


def learns_by_batches(model: Any) -> bool:
    if model.solver not in ("auto", *BATCH_SOLVERS):
        raise AttributeError(f"partial_fit needs a solver with a rate, not {model.solver!r}")
    return True


@dataclass(eq=False, repr=False, kw_only=True)
class BaseMLP(BaseEstimator, ABC):  # type: ignore[misc]
    """Keeps `_memory`, a dict of plain arrays and values: the scaling of the data, the weights for
    the scaled data, and the optimiser's state.
    """

    solver: str = "auto"
    alpha: float = 1e-4
    batch_size: int | str = "auto"
    learning_rate: str = "constant"
    learning_rate_init: float | None = None
    power_t: float = 0.5
    max_iter: int = 200
    shuffle: bool = True
    random_state: Any = None
    tol: float = 1e-4
    verbose: bool = False
    warm_start: bool = False
    momentum: float = 0.9
    nesterovs_momentum: bool = True
    early_stopping: bool = False
    validation_fraction: float = 0.1
    beta_1: float = 0.9
    beta_2: float = 0.999
    epsilon: float = 1e-8
    n_iter_no_change: int = 10
    max_fun: int = 15_000

    @abstractmethod
    def _encode(self, y: Any, *, fresh: bool, incremental: bool, classes: Any) -> Array:
        """The targets as a table. A fresh fit sets `n_outputs_` and `out_activation_`."""

    @abstractmethod
    def _target_scaling(self, targets: Array, weights: Array | None) -> Scaling: ...

    @abstractmethod
    def _held_out_score(self, predictions: Array, held: Examples) -> float: ...

    def fit(self, X: Any, y: ArrayLike, sample_weight: ArrayLike | None = None) -> Any:
        """Train on these rows: from new weights, or with `warm_start` from the present ones."""
        return self._fit(X, y, sample_weight, incremental=False)

    def _fit(
        self, X: Any, y: Any, sample_weight: Any, *, incremental: bool, classes: Any = None
    ) -> Any:
        settings = Settings(self)
        if incremental and settings.early_stopping:
            raise ValueError("partial_fit does not support early_stopping=True")
        warm = self.__sklearn_is_fitted__() and (incremental or settings.warm_start)
        fresh = not (warm and hasattr(self, "_memory"))
        if not warm:
            self.__dict__.pop("coefs_", None)  # so that a fit that fails leaves it unfitted
        X = checked_csr(X, "X") if is_sparse(X) else X
        X, y = validate_data(self, X, y, reset=fresh, multi_output=True, **_INPUTS)
        weights = None
        if sample_weight is not None:
            spread = (
                np.full(X.shape[0], sample_weight) if np.isscalar(sample_weight) else sample_weight
            )
            weights = row_weights(spread, X.shape[0])
        targets = self._encode(y, fresh=fresh, incremental=incremental, classes=classes)
        network = self._network([X.shape[1], *settings.hidden, self.n_outputs_])
        solver = settings.solver_for(len(targets), incremental=incremental)
        if len(targets) < FEW_ROWS and solver not in BATCH_SOLVERS and not settings.early_stopping:
            X, targets, weights = merge_repeats(X, targets, weights)
        memory = (
            self._start(network, X, targets, weights, solver) if fresh else self._resume(network)
        )

        if warm and fresh:  # its weights were set by hand
            memory["weights"] = to_scaled(network, self._weights_for(network), *_scalings(memory))
        if not incremental and settings.schedule != "invscaling":  # which goes by the rows seen
            memory["rate_factor"] = 1.0
        if incremental and not fresh:
            _widen(memory, network, X, targets)

        inputs, outputs = _scalings(memory)
        if is_sparse(X) and inputs.shift.any():
            X = X.toarray()  # the first fit was dense, and centred it
        if targets.dtype.kind == "f":
            targets = (targets - outputs.shift) * outputs.scale
        examples = Examples(X, inputs, targets, weights)
        training = Training(network, settings, solver, memory)
        try:
            if incremental:
                training.one_epoch(examples)
            elif (
                settings.automatic
                and not settings.early_stopping
                and training.can_hold_out(examples)
            ):
                training.for_as_long_as_helps(examples)
            else:
                training.until_no_change(examples, self._held_out_score)
        except KeyboardInterrupt:
            training.keep_latest()
            warnings.warn("Training interrupted by user.", stacklevel=3)

        if not training.losses:  # the start already met tol
            training.losses.append(
                examples.objective(network, settings.alpha)(memory["weights"])[0]
            )
        self._publish(network, memory, training, fresh=fresh)
        if not training.finished:
            warnings.warn(
                f"Stopped by max_iter or max_fun after {self.n_iter_} iterations, "
                "while the fit was still improving.",
                ConvergenceWarning,
                stacklevel=3,
            )
        return self

    def __setstate__(self, state: dict[str, Any]) -> None:
        check_format(state.get("_memory", {}))
        super().__setstate__(state)

    def _start(
        self, network: Network, X: Any, targets: Array, weights: Array | None, solver: str
    ) -> dict[str, Any]:
        seed = int(check_random_state(self.random_state).randint(2**31 - 1))
        inputs, outputs = of_inputs(X, weights), self._target_scaling(targets, weights)
        if len(targets) < FEW_ROWS and solver in BATCH_SOLVERS:
            inputs = hedged(inputs, X)
            outputs = hedged(outputs, targets) if targets.dtype.kind == "f" else outputs
        start = network.initial_weights(seed, X.dtype)
        if network.loss in ("squared", "poisson"):
            # Its shift or scale gives a constant target exactly, and then it has no gradient.
            for part in network.unpack(start)[-1]:
                part[..., np.ptp(targets, axis=0) == 0] = 0
        return {
            "format": FORMAT,
            "seed": seed,
            "rows_seen": 0,
            "weights": start,
            "input_shift": inputs.shift,
            "input_scale": inputs.scale,
            "target_shift": outputs.shift,
            "target_scale": outputs.scale,
        }

    def _resume(self, network: Network) -> dict[str, Any]:
        self._weights_for(network)
        return {**self._memory, "format": FORMAT, "weights": self._present_weights()[1]}

    def _weights_for(self, network: Network) -> Array:
        fitted, given = self._given_weights()
        if fitted.layers != network.layers:
            raise ValueError(f"cannot go on training layers {fitted.layers} as {network.layers}")
        return given

    def _publish(
        self, network: Network, memory: dict[str, Any], training: Training, *, fresh: bool
    ) -> None:
        self._memory: dict[str, Any] = memory
        layers = network.unpack(to_given(network, memory["weights"], *_scalings(memory)))
        self.coefs_ = [matrix for matrix, _ in layers]
        self.intercepts_ = [biases for _, biases in layers]
        self.n_layers_ = len(network.layers)
        self.solver_ = memory["solver"]
        self.n_iter_ = len(training.losses)
        self.t_ = memory["rows_seen"]
        self.loss_ = training.losses[-1]
        self.loss_curve_: list[float] = ([] if fresh else self.loss_curve_) + training.losses
        scores = ([] if fresh else self.validation_scores_ or []) + training.scores
        self.validation_scores_: list[float] | None = scores or None
        self.best_validation_score_ = max(scores, default=None)
        self.best_loss_ = None if training.scores else min(self.loss_curve_)

    def _network(self, layers: list[int]) -> Network:
        losses = {"identity": "squared", "exp": "poisson", "softmax": "cross-entropy"}
        lone = "cross-entropy" if layers[-1] == 1 else "binary-cross-entropy"
        return Network(layers, self.activation, losses.get(self.out_activation_, lone))

    def _given_weights(self) -> tuple[Network, Array]:
        network = self._network([len(self.coefs_[0]), *map(len, self.intercepts_)])
        parts = [
            part for layer in zip(self.coefs_, self.intercepts_, strict=True) for part in layer
        ]
        return network, real_array(np.concatenate(parts, axis=None), "coefs_")

    def _present_weights(self) -> tuple[Network, Array]:
        """For the scaled data: those that training left, unless `coefs_` have been changed."""
        network, given = self._given_weights()
        trained, scalings = self._memory["weights"], _scalings(self._memory)
        if trained.size == given.size and np.array_equal(
            given, to_given(network, trained, *scalings)
        ):
            return network, trained
        return network, to_scaled(network, given, *scalings)

    def _outputs(self, X: Any) -> Array:
        if not self._is_plain(X):
            check_is_fitted(self)
            X = validate_data(
                self, checked_csr(X, "X") if is_sparse(X) else X, reset=False, **_INPUTS
            )
        # Its weights may have been set by hand; and a sparse table cannot be centred.
        if not hasattr(self, "_memory") or (is_sparse(X) and self._memory["input_shift"].any()):
            network, given = self._given_weights()
            return network._outputs(given, X)[0]
        # Scaled data keep digits that a large offset would take from coefs_.
        network, weights = self._present_weights()
        inputs, targets = _scalings(self._memory)
        outputs = network._outputs(weights.astype(np.result_type(weights, X)), X, inputs)[0]
        if network.loss in ("squared", "poisson"):
            if (
                np.abs(targets.shift * targets.scale).max() > 100
            ):  # float32 would lose the variation
                outputs = outputs.astype(np.float64)
            outputs /= targets.scale
            outputs += targets.shift
        return outputs

    def _is_plain(self, X: Any) -> bool:
        """Whether scikit-learn's checks would pass X as it is. They cost more than a few rows."""
        return (
            type(X) is np.ndarray
            and self.__sklearn_is_fitted__()
            and not hasattr(self, "feature_names_in_")
            and X.dtype in _INPUTS["dtype"]
            and X.shape[1:] == (len(self.coefs_[0]),)
            and 0 < X.size < 10_000
            and bool(np.isfinite(X).all())
        )

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "coefs_")

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags


def _widen(memory: dict[str, Any], network: Network, X: Any, targets: Array) -> None:
    """Inputs keep their scaled weights, which suit the new scale. Predictions stay as they were."""
    (inputs, outputs), seen = _scalings(memory), memory["rows_seen"]
    wider = widened(inputs, X, seen)
    memory.update(input_shift=wider.shift, input_scale=wider.scale)
    if network.loss == "squared" and (new := widened(outputs, targets, seen)) is not outputs:
        same = unscaled(X.shape[1])
        given = to_given(network, memory["weights"], same, outputs)
        memory.update(weights=to_scaled(network, given, same, new), optimizer={})
        memory.update(target_shift=new.shift, target_scale=new.scale)


def _scalings(memory: dict[str, Any]) -> tuple[Scaling, Scaling]:
    return (
        Scaling(memory["input_shift"], memory["input_scale"]),
        Scaling(memory["target_shift"], memory["target_scale"]),
    )
