"""When to stop training, and how the rate falls meanwhile."""

import math
import statistics
from collections.abc import Callable
from typing import Any

import numpy as np

from conjgrad._base.arguments import Array
from conjgrad._base.results import Status
from conjgrad._network.network import Network
from conjgrad.sklearn._passes import Epochs, Examples, Steps, hold_out
from conjgrad.sklearn._settings import BATCH_SOLVERS, Settings

FEW_ROWS = 100
_LEAST_TO_HOLD_OUT = 20
_MOST_HELD_OUT = 5_000
_TEMPERS = 0.6 ** np.arange(8)  # factors on a classifier's output layer
_ANNEALED_RATE = 3  # times the rate that would be kept constant


class Training:
    """One call of `fit` or `partial_fit`. It updates `memory`, which the estimator keeps."""

    def __init__(
        self, network: Network, settings: Settings, solver: str, memory: dict[str, Any]
    ) -> None:
        self._network, self._settings = network, settings
        self._solver, self._memory = solver, memory
        self._batched = solver in BATCH_SOLVERS
        self._classifies = "entropy" in network.loss
        self._verbose = settings.verbose
        if memory.get("solver") != solver:
            memory.update(solver=solver, optimizer={}, rate_factor=1.0)
        self.losses: list[float] = []
        self._held_out_losses = np.zeros(len(_TEMPERS))
        self.scores: list[float] = []
        self._running: list[Steps | Epochs] = []  # at most one; shared with the pilots
        self.finished = False  # by its own rule, rather than by a limit

    def keep_latest(self) -> None:
        """After an interrupt: the weights of the run in progress, even if it is a pilot."""
        if self._running:
            self._memory["weights"] = self._running[0].weights()
        self.finished = True

    def one_epoch(self, examples: Examples) -> None:
        passes = self._begin(examples)
        self._advance(passes, self._memory["rate_factor"])
        self._keep(passes)
        self.finished = True

    def until_no_change(
        self, examples: Examples, score: Callable[[Array, Examples], float]
    ) -> None:
        """Scikit-learn's rule: on the loss, or with early stopping on the held-out score."""
        settings, held = self._settings, None
        if settings.early_stopping:
            examples, held = self._hold_out(examples, settings.held_share)
            if len(held) < 2:
                raise ValueError("The validation set is too small: raise validation_fraction")
        passes = self._begin(examples)
        best, best_weights, idle = -math.inf, passes.weights(), 0
        while len(self.losses) < settings.max_iter and not self.finished:
            if not self._advance(passes, self._memory["rate_factor"]):
                break
            if held is None and not self._batched:
                continue  # there, tol bounds the gradient
            merit = -self.losses[-1]
            if held is not None:
                self.scores.append(merit := score(self._predict(passes.weights(), held), held))
                self._say(f"Validation score: {merit:f}")
                best_weights = passes.weights() if merit > best else best_weights
            idle = 0 if merit >= best + settings.tol else idle + 1
            best = max(best, merit)
            if idle > settings.patience:
                idle, self.finished = 0, not self._slow_down()
        self._keep(passes)
        self.finished |= bool(self.losses) and self.losses[-1] < settings.tol and held is None
        if held is not None:
            self._memory["weights"] = best_weights

    def for_as_long_as_helps(self, examples: Examples) -> None:
        """Pilots train while a held-out error falls. Then training takes all rows."""
        length, settled = (self._warm_up if self._batched else self._choose_length)(examples)
        passes = self._begin(examples)
        for step in range(length):
            if not self._advance(passes, _ANNEALED_RATE * (1 - (step + 0.5) / length)):
                break
        self._keep(passes)
        self.finished |= settled
        if self._classifies and not self._batched:
            self._temper(examples)

    def _temper(self, examples: Examples) -> None:
        """Once the classes are nearly separated, CG grows ever surer of them. This scales the
        outputs back, which changes no label: to what suited the pilots' hold-outs, and to no surer
        than n rows can show, which is a loss of about 10 / n.
        """
        weights = self._memory["weights"]
        too_sure = self._tempered_losses(weights, examples) < min(10 / len(examples), 0.05)
        mildest = max(np.argmin(self._held_out_losses), np.count_nonzero(too_sure[:-1]))
        self._memory["weights"] = self._tempered(weights, _TEMPERS[mildest])

    def _tempered(self, weights: Array, factor: float) -> Array:
        tempered = weights.copy()
        for part in self._network.unpack(tempered)[-1]:
            part *= factor
        return tempered

    def _tempered_losses(self, weights: Array, examples: Examples) -> Array:
        objective = examples.objective(self._network, 0)
        return np.array([objective(self._tempered(weights, factor))[0] for factor in _TEMPERS])

    def _warm_up(self, examples: Examples) -> tuple[int, bool]:
        """Epochs are costly, so the pilot's count: the rest go on from its best."""
        most = self._settings.max_iter
        kept, held = self._hold_out(examples, min(0.2, _MOST_HELD_OUT / len(examples)))
        pilot = self._begin(kept)
        patience = min(max(2_000 * self._settings.rows_per_batch(len(kept)) // len(kept), 3), 10)
        length, weights, settled = self._run_pilot(pilot, held, most - most // 4, patience)
        self._memory.update(weights=weights, optimizer=pilot.state())
        return min(max(length // 3, 3), most - len(self.losses)), settled

    def _choose_length(self, examples: Examples) -> tuple[int, bool]:
        """A small hold-out is noisy, so short pilots are repeated on others."""
        most, spent = self._settings.max_iter, 0
        lengths: list[int] = []
        while len(lengths) < 3 and (spent < most // 2 or len(examples) < FEW_ROWS):
            memory = {**self._memory, "seed": self._memory["seed"] + len(lengths)}
            trial = Training(self._network, self._settings, self._solver, memory)
            trial._verbose, trial._running = False, self._running
            kept, held = trial._hold_out(examples, 0.2)
            length, weights, settled = trial._run_pilot(trial._begin(kept), held, most, 25)
            if self._classifies:
                self._held_out_losses += self._tempered_losses(weights, held)
            lengths.append(length)
            spent += len(trial.losses)
        return min(round(1.25 * statistics.median(lengths)), most), settled

    def _run_pilot(
        self, pilot: Steps | Epochs, held: Examples, most: int, patience: int
    ) -> tuple[int, Array, bool]:
        """The best number of passes, the weights then, and whether the error had levelled off."""
        # Within the hold-out's noise, a longer run gets the benefit of the doubt. A classifier
        # gets more, since it gains accuracy even as it grows overconfident.
        doubt = 1 + (1.5 if self._classifies else 0.2) / math.sqrt(len(held))
        errors, chosen, improved = [math.inf], (0, pilot.weights()), 0
        while (done := len(self.losses)) < most and done <= 1.5 * improved + patience:
            going = self._advance(pilot, _ANNEALED_RATE)
            if going and done > 10 and done % 4 and not self._batched:
                continue
            error = self._error(weights := pilot.weights(), held)
            improved = done if error < 0.998 * min(errors) else improved
            errors.append(error)
            if error <= doubt * min(errors):
                chosen = done + 1, weights
            if not going:
                break
        return *chosen, done < most or min(errors) > 0.8 * min(errors[: len(errors) * 3 // 4])

    def can_hold_out(self, examples: Examples) -> bool:
        rows = len(examples) if examples.weights is None else np.count_nonzero(examples.weights)
        # Each class keeps its first rows, so there must be some with more.
        classes = self._network.layers[-1] if self._network.loss == "cross-entropy" else 1
        return bool(rows >= max(_LEAST_TO_HOLD_OUT, 3 * classes) and self._settings.max_iter >= 12)

    def _begin(self, examples: Examples) -> Steps | Epochs:
        settings, memory = self._settings, self._memory
        objective = examples.objective(self._network, settings.alpha)
        if not self._batched:
            # Classes that are already separated still gain margin, at gradients far below tol.
            gtol = settings.tol / 1000 if settings.automatic else settings.tol
            return Steps(objective, memory["weights"], self._solver, gtol, settings.max_fun)
        return Epochs(
            objective,
            memory["weights"],
            settings.rate_method(self._solver, examples.inputs.size / len(examples)),
            settings.rows_per_batch(len(examples)),
            memory["seed"] if settings.shuffle else None,
            memory["optimizer"],
        )

    def _advance(self, passes: Steps | Epochs, factor: float) -> bool:
        self._running[:] = [passes]
        loss = passes.advance(factor)
        if loss is None:
            self.finished = passes.status != Status.MAX_EVALUATIONS
            return False
        self.losses.append(loss)
        self._memory["rows_seen"] += passes.rows
        self._say(f"Iteration {len(self.losses)}, loss = {loss:.8f}")
        if self._solver == "sgd" and self._settings.schedule == "invscaling":
            self._memory["rate_factor"] = (self._memory["rows_seen"] + 1) ** -self._settings.power_t
        return True

    def _slow_down(self) -> bool:
        """Returns False if the rate may fall no further."""
        adaptive = self._solver == "sgd" and self._settings.schedule == "adaptive"
        if not adaptive or self._memory["rate_factor"] * (self._settings.rate or 1e-3) <= 1e-6:
            return False
        self._memory["rate_factor"] /= 5
        return True

    def _keep(self, passes: Steps | Epochs) -> None:
        if isinstance(passes, Steps) and self.losses:
            self.losses[-1] = passes.settle()
        self._memory.update(weights=passes.weights(), optimizer=passes.state())

    def _hold_out(self, examples: Examples, share: float) -> tuple[Examples, Examples]:
        by_class = self._network.loss == "cross-entropy"
        return hold_out(examples, share, self._memory["seed"], by_class=by_class)

    def _predict(self, weights: Array, examples: Examples) -> Array:
        return self._network._outputs(weights, examples.inputs, examples.scaling)[0]

    def _error(self, weights: Array, held: Examples) -> float:
        """Squared, even for probabilities: a log loss rises while the accuracy is still gaining."""
        errors = self._predict(weights, held)
        if errors.shape == held.targets.shape:
            errors -= held.targets
        else:
            errors[np.arange(len(held)), held.targets[:, 0]] -= 1
        squares = np.einsum("ij,ij->i", errors, errors)
        return float(np.sum(squares if held.weights is None else squares * held.weights))

    def _say(self, line: str) -> None:
        if self._verbose:
            print(line)
