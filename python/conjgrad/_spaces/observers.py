"""Callbacks, history and the progress bar. None of them can change the iterates."""

from collections.abc import Callable, Sequence
from typing import Any, Literal

import numpy as np
lazy from tqdm.auto import tqdm

from conjgrad._base.arguments import UNLIMITED, optional_callable
from conjgrad._base.extension import core
from conjgrad._base.results import History, State
from conjgrad._spaces.device import namespace
from conjgrad._spaces.ranks import Alone


class Observers:
    def __init__(
        self,
        callback: Callable[[Any], object] | None,
        history: bool | Literal["path"],
        progress: bool,
        ranks: Alone | None = None,
    ) -> None:
        optional_callable(callback, "callback")
        if history not in (False, True, "path"):
            raise ValueError(f'history must be True, False or "path", not {history!r}')
        self._callback = callback
        self._history = history
        self._progress = progress
        self._ranks = ranks or Alone()

    @property
    def act_each_step(self) -> bool:
        return self._history == "path" or self._callback is not None or bool(self._progress)

    def watch_descent(
        self, runner: core.Minimizer | core.Fitter, most_steps: int | None
    ) -> tuple[int, History | None]:
        weight = "damping" if isinstance(runner, core.Fitter) else "beta"
        status, history = self.run(
            runner,
            ("fun", "gradient_norm", "step", weight, "nfev", "time"),
            lambda: State(
                runner.copy_x(), runner.value, runner.copy_gradient(), runner.nit, runner.evaluated
            ),
            lambda: f"fun={runner.value:.6g}, gradient={runner.gradient_norm:.2g}",
            most_steps,
        )
        if history is not None:
            history["nfev"] = history["nfev"].astype(np.int64)
        return status, history

    def run(
        self,
        runner: core.Minimizer | core.Fitter | core.Solver,
        columns: Sequence[str],
        state: Callable[[], object],
        figures: Callable[[], str],
        most_steps: int | None,
    ) -> tuple[int, History | None]:
        """Runs under observation, and returns the status and the history.

        `state` makes the callback's argument, and `figures` the text beside the progress bar.
        """
        path = [runner.copy_x()] if self._history == "path" else []

        def after_step() -> bool:
            if path:
                path.append(runner.copy_x())
            try:
                if self._callback is not None:
                    self._callback(state())
            except StopIteration:
                return False
            return True

        if self._progress:
            with tqdm(total=None if most_steps == UNLIMITED else most_steps, unit="step") as bar:

                def show_step() -> bool:
                    bar.set_postfix_str(figures(), refresh=False)
                    bar.update()
                    return after_step()

                status = runner.run(self._ranks.observer(show_step), bool(self._history))
        else:
            observer = self._ranks.observer(after_step if self.act_each_step else None)
            status = runner.run(observer, bool(self._history))

        if not self._history:
            return status, None
        history = History(zip(columns, runner.history().T.copy(), strict=True))
        if path:
            history["x"] = namespace(path[0]).stack(path)
        return status, history
