"""Callbacks, history and the progress bar. None of them can change the iterates."""

from collections.abc import Callable
from typing import Any, Literal

import numpy as np

from conjgrad._arguments import optional_callable
from conjgrad._isa import core
from conjgrad._results import History, State

_COLUMNS = ("fun", "gradient_norm", "step", "beta", "nfev", "time")


class Observers:
    def __init__(
        self,
        callback: Callable[[State], object] | None,
        history: bool | Literal["path"],
        progress: bool,
    ) -> None:
        optional_callable(callback, "callback")
        if history not in (False, True, "path"):
            raise ValueError(f'history must be True, False or "path", not {history!r}')
        self._callback = callback
        self._history = history
        self._progress = progress
        self._path: list[Any] = []

    def run(self, minimizer: core.Minimizer, maxiter: int | None) -> int:
        """Runs the minimizer under observation, and returns its status."""
        if self._history == "path":
            self._path.append(minimizer.copy_x())
        if not self._progress:
            watched = self._callback is not None or self._history == "path"
            observer = (lambda: self._after_step(minimizer)) if watched else None
            return minimizer.run(observer, bool(self._history))

        from tqdm.auto import tqdm

        with tqdm(total=maxiter, unit="step") as bar:

            def observe() -> bool:
                figures = f"fun={minimizer.value:.6g}, gradient={minimizer.gradient_norm:.2g}"
                bar.set_postfix_str(figures, refresh=False)
                bar.update()
                return self._after_step(minimizer)

            return minimizer.run(observe, bool(self._history))

    def _after_step(self, minimizer: core.Minimizer) -> bool:
        if self._history == "path":
            self._path.append(minimizer.copy_x())
        if self._callback is not None:
            x, gradient = minimizer.copy_x(), minimizer.copy_gradient()
            try:
                self._callback(
                    State(x, minimizer.value, gradient, minimizer.nit, minimizer.evaluated)
                )
            except StopIteration:
                return False
        return True

    def history(self, minimizer: core.Minimizer) -> History | None:
        """The record of a finished run."""
        if not self._history:
            return None
        history = History(zip(_COLUMNS, minimizer.history().T.copy(), strict=True))
        history["nfev"] = history["nfev"].astype(np.int64)
        if self._history == "path":
            history["x"] = np.stack(self._path)
        return history
