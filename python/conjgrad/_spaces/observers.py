"""Callbacks, history and the progress bar. None of them can change the iterates."""

from collections.abc import Callable
from typing import Any, Literal, Self

import numpy as np
lazy from tqdm.auto import tqdm

from conjgrad._base.arguments import UNLIMITED, check_callable
from conjgrad._base.extension import core
from conjgrad._base.results import History, SolveState, State
from conjgrad._spaces.device import namespace

# The columns of the core's history, as each kind of run names them.
DESCENT = ("fun", "gradient_norm", "step", "beta", "nfev", "time")
GAUSS_NEWTON = ("fun", "gradient_norm", "step", "damping", "nfev", "time")
SOLVE = (None, "residual_norm", "step", "beta", None, "time")


class Observers:
    """The progress bar is shown within a `with`."""

    def __init__(
        self,
        columns: tuple[str | None, ...],
        callback: Callable[[Any], object] | None,
        history: bool | Literal["path"],
        progress: bool,
    ) -> None:
        check_callable(callback, "callback", optional=True)
        if history not in (False, True, "path"):
            raise ValueError(f'history must be True, False or "path", not {history!r}')
        self._columns, self._callback, self._progress = columns, callback, progress
        self._bar: Any = None
        # For the core. The observer is None unless there is something to do after each step.
        self.options: dict[str, Any] = {
            "history": core.Record["path" if history == "path" else "scalars"] if history else None,
            "sees_vectors": callback is not None,
        }

    @property
    def observer(self) -> Callable[..., bool] | None:
        return self._after_step if self._callback is not None or self._progress else None

    def __enter__(self) -> Self:
        self._bar = tqdm(unit="step") if self._progress else None
        return self

    def __exit__(self, *_: object) -> None:
        if self._bar is not None:
            self._bar.close()

    def _after_step(
        self, nit: int, _: int, value: float, norm: float, evaluated: bool, planned: int,
        column: int, x: Any, gradient: Any,
    ) -> bool:  # fmt: skip
        solving = self._columns is SOLVE
        if self._bar is not None:
            figures = f"residual={norm:.2g}" if solving else f"fun={value:.6g}, gradient={norm:.2g}"
            self._bar.total = self._bar.n - nit + 1 + planned if 0 < planned < UNLIMITED else None
            self._bar.set_postfix_str(figures, refresh=False)
            self._bar.update()
        try:
            if self._callback is not None and solving:
                self._callback(SolveState(x, norm, nit, column))
            elif self._callback is not None:
                self._callback(State(x, value, gradient, nit, evaluated))
        except StopIteration:
            return False
        return True

    def history(self, record: tuple[Any, list[Any]] | None) -> History | None:
        if record is None:
            return None
        rows, path = record
        history = History(
            (name, column.astype(np.int64 if name == "nfev" else float))
            for name, column in zip(self._columns, rows.T, strict=True)
            if name
        )
        if path:
            history["x"] = namespace(path[0]).stack(path)
        return history
