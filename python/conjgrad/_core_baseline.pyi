"""The extension. Every instruction set's build has this interface."""

from collections.abc import Callable, Sequence
from typing import Any, Literal, final, overload

from conjgrad._base.arguments import Array

MAX_MEMORY: int

def instruction_sets() -> list[str]: ...
def merge_slots(source: Any, target: Any, datatype: Any, /) -> None: ...

class TeammateFailed(Exception): ...

@final
class Team:
    whole_size: int
    offset: int
    def __init__(self, all_reduce: Callable[[Array], object], /) -> None: ...
    def any(self, vote: bool, /) -> bool: ...
    def fail(self) -> None: ...

@final
class Placement:
    def __init__(
        self, threads: int, /, device: object = None, team: Team | None = None, sliced: bool = False
    ) -> None: ...

@final
class Limits:
    def __init__(self, steps: int, evaluations: int, seconds: float, /) -> None: ...

@final
class Batches:
    def __init__(self, rows: int, size: int, seed: int | None, /) -> None: ...

@final
class Arguments:
    def __init__(
        self, whole: tuple[Any, ...], cut: Callable[[Array], tuple[Any, ...]] | None, /
    ) -> None: ...

class Source: ...

@final
class Pointers(Source):
    def __init__(self, function: int, data: int, /) -> None: ...

@final
class Callbacks(Source):
    def __init__(
        self,
        fun: Callable[..., Any],
        jac: Callable[..., Any] | Literal[True] | None,
        args: Arguments,
        /,
    ) -> None: ...

@final
class Residuals(Source):
    def __init__(
        self,
        like: Array,
        fun: Callable[..., Any],
        jac: Callable[..., tuple[Any, ...]] | None,
        args: Arguments,
        loss: int,
        scale: float,
        /,
    ) -> None: ...

@final
class Shares(Source):
    def __init__(
        self, share: Source, team: Team, weight: float, add_up: Callable[[Array], object] | None, /
    ) -> None: ...

@final
class Table:
    @overload
    def __init__(self, dense: Array, shift: Array | None, scale: Array | None, /) -> None: ...
    @overload
    def __init__(
        self, starts: Array, indices: Array, values: Array, columns: int, scale: Array | None, /
    ) -> None: ...

@final
class Architecture:
    def __init__(self, widths: Sequence[int], activation: int, loss: int, /) -> None: ...
    def outputs(
        self, weights: Array, inputs: Table, hidden: bool, threads: int, /
    ) -> list[Array]: ...

@final
class Training(Source):
    def __init__(
        self, net: Architecture, inputs: Table, targets: Table, weights: Table | None, l2: float, /
    ) -> None: ...
    def evaluate(self, weights: Array, threads: int, /) -> tuple[float, Array]: ...

class _Descent:
    def run(self, observer: Callable[[], bool] | None, history: bool, /) -> int: ...
    def history(self) -> Array: ...
    def copy_x(self) -> Array: ...
    def copy_gradient(self) -> Array: ...
    @property
    def value(self) -> float: ...
    @property
    def gradient_norm(self) -> float: ...
    @property
    def evaluated(self) -> bool: ...
    @property
    def nit(self) -> int: ...
    @property
    def nfev(self) -> int: ...
    @property
    def njev(self) -> int: ...

@final
class Fitter(_Descent):
    def __init__(
        self, x0: Array, residuals: Residuals, gtol: float | None, limits: Limits, threads: int, /
    ) -> None: ...
    def copy_residuals(self) -> Array: ...
    def jacobian(self) -> Any: ...
    def accuracy(self) -> Array: ...
    def row_factors(self) -> Array: ...
    def full_rank(self) -> bool: ...

@final
class Minimizer(_Descent):
    def __init__(
        self,
        x0: Array,
        source: Source,
        bounds: tuple[Array | float, Array | float] | None,
        batches: Batches | None,
        limits: Limits,
        placement: Placement,
        /,
    ) -> None: ...
    def configure(
        self,
        gtol: float | None,
        max_move: float,
        preconditioner: Callable[..., Any] | None,
        end_evaluated: bool,
        /,
    ) -> None: ...
    def renew(self, limits: Limits, /) -> None: ...
    def use_beta(self, beta: int, line_search: int, period: int, automatic: bool, /) -> None: ...
    def use_memory(
        self, memory: int, line_search: int, period: int, automatic: bool, /
    ) -> None: ...
    def use_rate(
        self,
        rate: float | None,
        momentum: float,
        nesterov: bool,
        decay: float,
        adam: tuple[float, float] | None,
        /,
    ) -> None: ...
    def start(self) -> None: ...
    def export_state(self) -> dict[str, Array | list[float]]: ...
    def import_state(self, state: dict[str, Array | list[float]], /) -> None: ...
    def run_epoch(self, factor: float, /) -> float: ...
    def finish(self, status: int, /) -> int: ...
    def minimize_along(self, direction: Array, /) -> tuple[int, float]: ...
    def view_x(self) -> Array: ...
    def view_gradient(self) -> Array: ...

@final
class Matrix:
    @overload
    def __init__(self, dense: Array, threads: int, /) -> None: ...
    @overload
    def __init__(self, starts: Array, columns: Array, values: Array, threads: int, /) -> None: ...
    def convert(self, layout: str, like: Array, threads: int, /) -> bool: ...
    def multiply(self, x: Array, threads: int, /) -> tuple[Array, float]: ...
    @property
    def finite(self) -> bool: ...
    @property
    def sorted(self) -> bool: ...
    @property
    def asymmetry(self) -> tuple[float, int, int]: ...
    @property
    def bad_diagonal(self) -> int: ...
    @property
    def layout(self) -> str: ...
    @property
    def preconditioner(self) -> int: ...

@final
class Solver:
    def __init__(
        self,
        A: Matrix | Callable[..., Any],
        b: Array,
        x0: Array | None,
        preconditioner: int | Callable[..., Any] | Array,
        conjugate: bool,
        allow_indefinite: bool,
        rtol: float,
        atol: float,
        limits: Limits,
        placement: Placement,
    ) -> None: ...
    def run(self, observer: Callable[[], bool] | None, history: bool, /) -> int: ...
    def history(self) -> Array: ...
    def copy_x(self) -> Array: ...
    def view_x(self) -> Array: ...
    def condition(self) -> float: ...
    @property
    def updated_norm(self) -> float: ...
    @property
    def confirmed_norm(self) -> float: ...
    @property
    def tolerance(self) -> float: ...
    @property
    def nit(self) -> int: ...

@final
class Kernels:
    def __init__(self, like: Array, threads: int, /) -> None: ...
    def fill(self, out: Array, value: float, /) -> None: ...
    def copy(self, out: Array, source: Array, /) -> None: ...
    def dot(self, a: Array, b: Array, /) -> float: ...
    def max_norm(self, v: Array, /) -> float: ...
    def place(self, out: Array, x: Array, step: float, d: Array, /) -> None: ...
    def normalize(
        self,
        update: Array,
        mean: Array,
        magnitude: Array,
        g: Array,
        momentum: float,
        persistence: float,
        rate: float,
        epsilon: float,
        /,
    ) -> tuple[float, float, float]: ...
    def turn(
        self,
        x: Array,
        step: float,
        d: Array,
        beta: float,
        unit: float,
        z: Array,
        diagonal: Array | None,
        /,
    ) -> None: ...
    def descend(
        self, r: Array, step: float, q: Array, diagonal: Array | None, /
    ) -> tuple[float, float]: ...
    def jitter(self, out: Array, x: Array, at_zero: float, /) -> None: ...
    def coordinate_steps(
        self, d: Array, step: float, g: Array, moved: Array, limit: float, /
    ) -> float: ...
    def combine(
        self, out: Array, weights: Sequence[float], vectors: Sequence[Array], g: Array, /
    ) -> tuple[float, float, float]: ...
    def advance(
        self,
        x: Array,
        g: Array,
        y: Array,
        d: Array,
        trial: Array,
        step: float,
        ratio: float,
        unit: float,
        scaling: Array | None,
        scaled: bool,
        kept: Array | None,
        kept_step: float,
        past: Sequence[Array],
        /,
    ) -> tuple[list[float], list[float], list[float]]: ...
    def rescale(
        self,
        out: Array,
        scaling: Array,
        scaled: bool,
        g: Array,
        d: Array,
        changes: Sequence[Array],
        weights: Sequence[float],
        unit: float,
        per_dd: float,
        per_yy: float,
        /,
    ) -> tuple[float, list[float]]: ...
