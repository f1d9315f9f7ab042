"""How long a run may go on, and which rows each of its steps takes."""

import time

from conjgrad._base.arguments import UNLIMITED, Seed, count, flag, generator, time_limit
from conjgrad._base.extension import core
from conjgrad._base.results import Status
from conjgrad._minimize.methods import RateMethod

_EPOCHS = 100


class Schedule:
    def __init__(
        self, size: int, maxiter: object, maxfev: object, maxtime: object, epochs: object
    ) -> None:
        self._maxiter = None if maxiter is None else count(maxiter, "maxiter")
        self._epochs = None if epochs is None else count(epochs, "epochs")
        self._default_steps = min(max(200 * size, 10_000), 100_000)
        self._seconds = time_limit(maxtime)
        self._began = time.perf_counter()
        self.maxfev = UNLIMITED if maxfev is None else count(maxfev, "maxfev", least=1)
        self.batch_size: int | None = None
        self.per_epoch = 1

    def divide(
        self, rows: int | None, batch_size: object, shuffle: object, seed: Seed, method: object
    ) -> None:
        shuffled = flag(shuffle, "shuffle")
        if batch_size is None:
            return
        size = count(batch_size, "batch_size", least=1)
        if rows is None:
            raise ValueError("batch_size needs rows to cut: pass data, or a network's objective")
        if not isinstance(method, RateMethod):
            raise ValueError('batch_size needs a method with a rate: "gd" or "adam"')
        self._rows, self.batch_size = rows, min(size, rows)
        self._seed = int(generator(seed).integers(2**63)) if shuffled else None
        self.per_epoch = -(-rows // self.batch_size)
        if self._epochs is None and self._maxiter is None:
            self._epochs = _EPOCHS

    @property
    def planned_steps(self) -> int | None:
        """The limit that the caller set, if any."""
        if self._epochs is None:
            return self._maxiter
        return min(
            self._epochs * self.per_epoch, UNLIMITED if self._maxiter is None else self._maxiter
        )

    def limits(self, *, held_back: int = 0) -> core.Limits:
        steps = self._default_steps if self.planned_steps is None else self.planned_steps
        return core.Limits(steps, self.maxfev - held_back, self._seconds)

    def seconds_left(self) -> float:
        return self._seconds - (time.perf_counter() - self._began)

    def batches(self) -> core.Batches | None:
        if self.batch_size is None:
            return None
        return core.Batches(self._rows, self.batch_size, self._seed)

    def name(self, ending: int) -> Status:
        """The core counts only steps; here it is known which limit set their number."""
        by_epochs = self._epochs is not None and self.planned_steps == self._epochs * self.per_epoch
        return (
            Status.MAX_EPOCHS if ending == Status.MAX_ITERATIONS and by_epochs else Status(ending)
        )
