"""The two estimators: their parameters, targets and predictions."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import ClassifierMixin, RegressorMixin
from sklearn.metrics import r2_score
from sklearn.utils.metaestimators import available_if
from sklearn.utils.multiclass import type_of_target
from sklearn.utils.validation import column_or_1d

from conjgrad._base.arguments import Array, choice
from conjgrad._base.sparse import is_sparse
from conjgrad._network.tables import Scaling, checked_table
from conjgrad.sklearn._base import BaseMLP, learns_by_batches
from conjgrad.sklearn._passes import Examples
from conjgrad.sklearn._scaling import by_mean, standardize, unscaled


@dataclass(eq=False, repr=False)
class MLPRegressor(RegressorMixin, BaseMLP):  # type: ignore[misc]
    """Scikit-learn's `MLPRegressor`, with inputs and targets scaled inside.

    The parameters and fitted attributes are scikit-learn's, except for these.

    Parameters
    ----------
    solver
        "auto" takes full-batch CG on few rows and Adam on many, and trains for as long as that
        lowers a held-out error. Setting `learning_rate_init` or `batch_size` makes it Adam. The
        others are "cg", "sd", "lbfgs", "sgd" and "adam".
    learning_rate_init
        None is 0.001, or under "auto" a rate that suits the layers.
    alpha
        Weighs the squared weights against the loss summed over all rows, under every solver.
    """

    loss: str = "squared_error"
    hidden_layer_sizes: Sequence[int] | int = (100,)
    activation: str = "relu"

    @available_if(learns_by_batches)  # type: ignore[untyped-decorator]
    def partial_fit(self, X: Any, y: ArrayLike, sample_weight: ArrayLike | None = None) -> Any:
        """Train for one epoch on these rows. The first call sets the scaling."""
        return self._fit(X, y, sample_weight, incremental=True)

    def predict(self, X: Any) -> Array:
        outputs = self._outputs(X)
        return outputs[:, 0] if self.n_outputs_ == 1 else outputs

    def _encode(self, y: Any, *, fresh: bool, incremental: bool, classes: Any) -> Array:
        counts = choice(self.loss, "loss", ("squared_error", "poisson")) == "poisson"
        targets: Array = checked_table(_dense(y), "y", None if fresh else self.n_outputs_)
        if counts and targets.min() < 0:
            raise ValueError("y must be at least 0 for the Poisson loss")
        if fresh:
            self.n_outputs_: int = targets.shape[1]
            self.out_activation_ = "exp" if counts else "identity"
        return targets.astype(np.float64)

    def _target_scaling(self, targets: Array, weights: Array | None) -> Scaling:
        return (by_mean if self.out_activation_ == "exp" else standardize)(targets, weights)

    def _held_out_score(self, predictions: Array, held: Examples) -> float:
        return float(r2_score(held.targets, predictions, sample_weight=held.weights))

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.target_tags.multi_output = True
        return tags


@dataclass(eq=False, repr=False)
class MLPClassifier(ClassifierMixin, BaseMLP):  # type: ignore[misc]
    """Scikit-learn's `MLPClassifier`, with inputs scaled inside.

    Targets are binary, multiclass or multilabel. The parameters are as in `MLPRegressor`.
    """

    hidden_layer_sizes: Sequence[int] | int = (100,)
    activation: str = "relu"

    @available_if(learns_by_batches)  # type: ignore[untyped-decorator]
    def partial_fit(
        self,
        X: Any,
        y: ArrayLike,
        sample_weight: ArrayLike | None = None,
        classes: ArrayLike | None = None,
    ) -> Any:
        """Train for one epoch. The first call sets the scaling, and needs `classes`."""
        return self._fit(X, y, sample_weight, incremental=True, classes=classes)

    def predict(self, X: Any) -> Array:
        outputs = self._outputs(X)
        return self._decide(outputs) if self._multilabel else self.classes_[self._decide(outputs)]

    def predict_proba(self, X: Any) -> Array:
        outputs = self._outputs(X)
        if self.n_outputs_ > 1:
            return outputs
        return (
            np.hstack([1 - outputs, outputs]) if len(self.classes_) > 1 else np.ones_like(outputs)
        )

    def predict_log_proba(self, X: Any) -> Array:
        return np.log(self.predict_proba(X))

    @property
    def _multilabel(self) -> bool:
        return self.out_activation_ == "logistic" and self.n_outputs_ > 1

    def _decide(self, outputs: Array) -> Array:
        """Each row's class number, or its labels."""
        if self.out_activation_ == "softmax":
            return np.asarray(outputs.argmax(axis=1))
        likelier = (outputs > 0.5).astype(np.intp)
        return likelier if self._multilabel else likelier[:, 0] * (len(self.classes_) - 1)

    def _encode(self, y: Any, *, fresh: bool, incremental: bool, classes: Any) -> Array:
        y = _dense(y)
        kind = type_of_target(y, "y")
        if kind not in ("binary", "multiclass", "multilabel-indicator"):
            raise ValueError(f"Unknown label type: {kind} targets are not supported")
        multilabel = kind == "multilabel-indicator"
        if multilabel:
            seen, targets = np.arange(y.shape[1]), (y > 0).astype(np.uint8)
        else:
            seen, targets = np.unique(column_or_1d(y, warn=True), return_inverse=True)

        named = classes is not None and not multilabel
        if fresh:
            if incremental and classes is None:
                raise ValueError("classes must be passed on the first call to partial_fit.")
            self.classes_: Array = np.unique(classes) if named else seen
            several = len(self.classes_) > 2
            self.n_outputs_: int = len(self.classes_) if several or multilabel else 1
            self.out_activation_: str = "softmax" if several and not multilabel else "logistic"
        elif named and not np.array_equal(np.unique(classes), self.classes_):
            raise ValueError(f"classes={classes!r} is not the same as before: {self.classes_}")
        same = len(seen) == len(self.classes_) or (incremental and not multilabel)
        if multilabel != self._multilabel or not same or not np.isin(seen, self.classes_).all():
            raise ValueError(f"y has the classes {seen}, but the model has {self.classes_}")
        return targets if multilabel else np.searchsorted(self.classes_, seen)[targets, np.newaxis]

    def _target_scaling(self, targets: Array, weights: Array | None) -> Scaling:
        return unscaled(self.n_outputs_)

    def _held_out_score(self, predictions: Array, held: Examples) -> float:
        right = (self._decide(predictions).reshape(held.targets.shape) == held.targets).all(axis=1)
        return float(np.average(right, weights=held.weights))

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_label = True
        return tags


def _dense(y: Any) -> Any:
    return y.toarray() if is_sparse(y) else y
