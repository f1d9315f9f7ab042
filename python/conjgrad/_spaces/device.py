"""The vector space of cpp/vector/space.hpp, on arrays of the array API standard.

Vectors stay on their device, and the scalars of each operation come back in one transfer. Unlike
the host's kernels, these sum in the arrays' own precision.
"""

import itertools
import math
import sys
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
lazy from array_api_compat import array_namespace

from conjgrad._base.returns import as_value, check_shape


def is_foreign(array: object) -> bool:
    """Whether it is PyTorch's, CuPy's, or the like. JAX's cannot be written, so go by NumPy."""
    if isinstance(array, np.ndarray):
        return False
    makers = {kind.__module__.partition(".")[0] for kind in type(array).__mro__}
    if makers & {"torch", "cupy", "cupyx"}:
        return hasattr(array, "shape")
    standard = hasattr(array, "__array_namespace__") and hasattr(array, "__dlpack__")
    return standard and not makers & {"jax", "jaxlib"}


def namespace(array: Any) -> Any:
    if isinstance(array, np.ndarray):
        return np
    return array_namespace(array)


def _detached(array: Any) -> Any:
    return array.detach() if getattr(array, "requires_grad", False) else array


def working_array(array: Any, name: str, *, real: bool = False, like: Any = None) -> Any:
    """Finite, and in single or double precision; or in the kind, dtype and device of `like`."""
    xp = namespace(array if like is None else like)
    if like is not None:
        array = xp.asarray(_detached(array), dtype=like.dtype, device=like.device)
    array = _detached(array)
    if xp.isdtype(array.dtype, "complex floating"):
        if real:
            raise TypeError(f"{name} is complex; view it as real, and back inside fun")
    elif array.dtype not in (xp.float32, xp.float64):
        array = xp.astype(
            array, xp.float32 if xp.isdtype(array.dtype, "real floating") else xp.float64
        )
    if 0 in array.shape:
        raise ValueError(f"{name} is empty")
    if not xp.all(xp.isfinite(array)):
        raise ValueError(f"{name} must be finite")
    return array


def product(a: Any, b: Any) -> Any:
    """a @ b in the arrays' own precision, even under PyTorch's autocast."""
    torch = sys.modules.get("torch")
    if torch and torch.is_tensor(b) and torch.is_autocast_enabled(b.device.type):
        with torch.autocast(b.device.type, enabled=False):
            return a @ b
    return a @ b


class Cell:
    """One vector. Its array is replaced, never changed, so user code may keep it."""

    __slots__ = ("array",)

    def __init__(self, array: Any = None) -> None:
        self.array = array


class Row:
    """One vector as a row of a matrix, so that a list of them takes one matrix product."""

    def __init__(self, matrix: Any, index: int) -> None:
        self.matrix, self.index = matrix, index

    @property
    def array(self) -> Any:
        return self.matrix[self.index, :]

    @array.setter
    def array(self, value: Any) -> None:
        self.matrix[self.index, :] = value


Vector = Cell | Row


def _runs(vectors: Sequence[Vector]) -> Iterator[tuple[slice, Any]]:
    """Cuts a list into single vectors, and matrices of consecutive rows."""

    def family(position: int) -> tuple[int, int]:
        vector = vectors[position]
        return (
            (id(vector.matrix), vector.index - position)
            if isinstance(vector, Row)
            else (0, position)
        )

    for _, group in itertools.groupby(range(len(vectors)), family):
        start, *rest = group
        first, count = vectors[start], 1 + len(rest)
        if isinstance(first, Row) and rest:
            yield slice(start, start + count), first.matrix[first.index : first.index + count, :]
        else:
            yield slice(start, start + 1), first.array


class DeviceSpace:
    def __init__(self, like: Any) -> None:
        self.xp = xp = namespace(like)
        self._shape = tuple(like.shape)
        self._kind = {"dtype": like.dtype, "device": like.device}
        self.complex = xp.isdtype(like.dtype, "complex floating")
        self._torch = hasattr(like, "add_")
        self._limits = xp.finfo(like.dtype)
        self.size = math.prod(self._shape)
        self.epsilon = float(self._limits.eps)

    # Between vectors and the user's arrays.

    def view(self, vector: Vector) -> Any:
        return self.xp.reshape(vector.array, self._shape)

    def adopt(self, array: Any, what: str) -> Cell:
        if not is_foreign(array):
            raise TypeError(f"{what} must be an array of x's kind, not {type(array).__name__}")
        if self.xp.isdtype(array.dtype, "complex floating") and not self.complex:
            raise TypeError(f"{what} is complex, but x is real")
        check_shape(tuple(array.shape), what, self._shape)
        return Cell(self.xp.reshape(self.xp.asarray(_detached(array), **self._kind), (-1,)))

    def value_of(self, returned: Any) -> float:
        if not is_foreign(returned):
            return as_value(returned)
        if math.prod(returned.shape) != 1:
            raise ValueError(f"fun must return one number, not an array of shape {returned.shape}")
        return float(self.xp.reshape(_detached(returned), ()))

    # The operations.

    def allocate(self) -> Cell:
        return Cell()

    def allocate_together(self, count: int) -> list[Row]:
        matrix = self.xp.empty((count, self.size), **self._kind)
        return [Row(matrix, index) for index in range(count)]

    def fill(self, out: Vector, value: float) -> None:
        out.array = self.xp.full((self.size,), value, **self._kind)

    def axis(self, out: Vector, index: int) -> None:
        out.array = self.xp.eye(1, self.size, k=index, **self._kind)[0, :]

    def copy(self, out: Vector, source: Vector) -> None:
        out.array = self.xp.asarray(source.array, copy=True)

    def dot(self, a: Vector, b: Vector) -> list[float]:
        return self._fetch(self._dot(a.array, b.array))

    def max_norm(self, v: Vector) -> list[float]:
        [norm] = self._fetch(self._norm(v.array))
        return [norm if math.isfinite(norm) else math.nan]

    def place(self, out: Vector, x: Vector, step: float, direction: Vector) -> None:
        out.array = self._add(x.array, step, direction.array)

    def combine(
        self, out: Vector, weights: list[float], vectors: list[Vector], gradient: Vector
    ) -> list[float]:
        return self._head(out, self._sum(None, weights, vectors), gradient.array)

    def advance(
        self, x: Vector, gradient: Vector, change: Vector, direction: Vector, trial: Vector,
        step: float, ratio: float, unit: float, scaling: Vector | None, scaled: bool,
        kept: Vector | None, kept_step: float, past: list[Vector],
    ) -> list[float]:  # fmt: skip
        d, dot = direction.array, self._dot
        if kept is not None:
            kept.array = self._add(x.array, kept_step, d)
        x.array = self._add(x.array, ratio * step, d)
        y = trial.array - gradient.array
        g = gradient.array = self._add(trial.array, ratio - 1, y)
        y = change.array = y if ratio == 1 else ratio * y

        hg, hy, in_metric = unit * g, unit * y, []
        if scaling is not None:
            in_metric = [dot(hy * scaling.array, y), dot(d / scaling.array, d)]
            hg = hg * scaling.array if scaled else hg
        plain = (
            self._norm(x.array),
            self._norm(g),
            dot(d, g),
            dot(d, y),
            dot(hg, y),
            dot(hg, g),
            dot(hy, y),
        )
        totals = self._fetch(*plain, *in_metric, *self._dots(past, g), *self._dots(past, y))
        return totals if in_metric else [*totals[:7], 0.0, 0.0, *totals[7:]]

    def rescale(
        self, out: Vector, scaling: Vector, scaled: bool, gradient: Vector, direction: Vector,
        changes: list[Vector], weights: list[float], unit: float, per_dd: float, per_yy: float,
    ) -> list[float]:  # fmt: skip
        d, y, h = direction.array, changes[-1].array, scaling.array
        y_square = unit * y * y
        if per_dd or per_yy:
            smallest = math.sqrt(self._limits.smallest_normal)
            root = math.sqrt(per_dd) * d  # d² alone could underflow
            h = (h + root * root) / (1 + (y_square * h) * min(per_yy, self._limits.max))
            h = scaling.array = self._clip(h, smallest, 1 / smallest)
        r = unit * self._sum(gradient.array, [-weight for weight in weights], changes)
        r = r * h if scaled else r
        totals = self._fetch(
            self._dot(y_square, h) if scaled else self.xp.sum(y_square), *self._dots(changes, r)
        )
        out.array = r
        return totals

    def normalize(
        self, update: Vector, mean: Vector, magnitude: Vector, gradient: Vector,
        momentum: float, persistence: float, rate: float, epsilon: float,
    ) -> list[float]:  # fmt: skip
        g = gradient.array
        mean.array = self._add(momentum * mean.array, 1 - momentum, g)
        magnitude.array = self.xp.hypot(
            persistence**0.5 * magnitude.array, (1 - persistence) ** 0.5 * g
        )
        return self._head(update, -rate * mean.array / (magnitude.array + epsilon), g)

    def turn(
        self,
        x: Vector,
        step: float,
        direction: Vector,
        beta: float,
        unit: float,
        z: Vector,
        diagonal: Vector | None,
    ) -> None:
        x.array = self._add(x.array, step, direction.array)
        preconditioned = z.array if diagonal is None else diagonal.array * z.array
        direction.array = self._add(beta * direction.array, unit, preconditioned)

    def descend(
        self, residual: Vector, step: float, product: Vector, diagonal: Vector | None
    ) -> list[float]:
        r = residual.array = self._add(residual.array, -step, product.array)
        return self._fetch(
            self._dot(r, r), *([] if diagonal is None else [self._dot(r, diagonal.array * r)])
        )

    def jitter(self, out: Vector, x: Vector, at_zero: float) -> None:
        sizes = self.xp.abs(x.array)
        out.array = self.xp.where(sizes > 0, sizes, at_zero + sizes) * self.random_factors(0)

    def coordinate_steps(
        self, direction: Vector, step: float, gradient: Vector, moved: Vector, limit: float
    ) -> list[float]:
        xp, g = self.xp, gradient.array
        response, old, zeros = xp.abs(moved.array - g), xp.abs(direction.array), xp.zeros_like(g)
        with np.errstate(all="ignore"):  # for libraries that NumPy backs
            newton = -g / response * (abs(step) * old)
            taken = xp.where(xp.isnan(newton), zeros, self._clip(newton, -limit, limit))
            ratios = xp.where((response > 0) & (old > 0), xp.abs(taken) / old, zeros)
        direction.array = taken
        return self._fetch(xp.max(ratios))

    def random_factors(self, seed: int) -> Any:
        """In ±[0.5, 1], from a hash of the position."""
        xp, prime = self.xp, 2**31 - 1
        hashed = xp.arange(1, self.size + 1, dtype=xp.int64, device=self._kind["device"])
        for _ in range(2):
            hashed = (hashed * 950_706_376 + seed) % prime
            hashed = hashed * hashed % prime
        factors = xp.astype(
            xp.where(hashed < prime // 2, hashed - prime, hashed), self._kind["dtype"]
        )
        return factors / prime

    def _add(self, base: Any, weight: float, other: Any) -> Any:
        # One pass in PyTorch, which refuses a factor that overflows.
        if self._torch and abs(weight) <= self._limits.max:
            return base.add(other, alpha=weight)
        return base + weight * other

    def _sum(self, total: Any, weights: list[float], vectors: list[Vector]) -> Any:
        for where, run in _runs(vectors):
            if run.ndim == 2:
                weight, run = 1.0, product(self.xp.asarray(weights[where], **self._kind), run)
            else:
                weight = weights[where.start]
            total = weight * run if total is None else self._add(total, weight, run)
        return total

    def _dot(self, a: Any, b: Any) -> Any:
        return self.xp.real(product(self.xp.conj(a), b)) if self.complex else product(a, b)

    def _dots(self, vectors: list[Vector], other: Any) -> list[Any]:
        return [product(run, other) for _, run in _runs(vectors)]

    def _clip(self, array: Any, least: float, most: float) -> Any:
        """Not the standard's own, whose stand-in for CuPy waits on the device."""
        low, high = (
            self.xp.full((), min(bound, self._limits.max), **self._kind) for bound in (least, most)
        )
        return self.xp.minimum(self.xp.maximum(array, low), high)

    def _norm(self, array: Any) -> Any:
        if self.complex:
            return self.xp.max(self.xp.abs(array))
        return self.xp.maximum(self.xp.max(array), -self.xp.min(array))

    def _head(self, out: Vector, direction: Any, gradient: Any) -> list[float]:
        totals = self._fetch(
            self._dot(direction, gradient), self._dot(direction, direction), self._norm(direction)
        )
        out.array = direction
        return totals

    def _fetch(self, *parts: Any) -> list[float]:
        joined = self.xp.concat([self.xp.reshape(part, (-1,)) for part in parts])
        numbers: list[float] = (
            joined if hasattr(joined, "tolist") else np.from_dlpack(joined)
        ).tolist()
        return numbers
