"""The core of the Space in cpp/vector/space.hpp, on arrays of the array API standard.

Vectors stay on their device, and the scalars of each operation come back in one transfer. Unlike
the host's kernels, these sum in the arrays' own precision.
"""

import functools
import itertools
import math
import operator
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, nullcontext
from typing import Any

import numpy as np
lazy from array_api_compat import array_namespace

from conjgrad._base.returns import as_value, check_shape

_ROWS_AT_A_TIME = 16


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
    return np if isinstance(array, np.ndarray) else array_namespace(array)


def on_device_of(*arrays: Any) -> AbstractContextManager[Any]:
    """CuPy computes on the current device, whichever its arrays are on."""
    for array in arrays:
        if type(array).__module__.startswith("cupy"):
            device: AbstractContextManager[Any] = (
                array if hasattr(array, "device") else array.data
            ).device
            return device
    return nullcontext()


def _widest(xp: Any, device: Any) -> Any:
    """Not every device has float64."""
    return xp.__array_namespace_info__().dtypes(device=device).get("float64", xp.float32)


def to_device(array: Any, xp: Any, device: Any) -> Any:
    """From NumPy, in the widest precision that the device has."""
    real = np.float64 if _widest(xp, device) != xp.float32 else np.float32
    narrowed = array.astype(
        np.promote_types(real, np.complex64) if array.dtype.kind == "c" else real
    )
    return xp.asarray(narrowed if real is np.float32 else np.array(array), device=device)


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
            array,
            xp.float32 if xp.isdtype(array.dtype, "real floating") else _widest(xp, array.device),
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

    def __init__(self, make_matrix: Callable[[], Any], index: int) -> None:
        self.make_matrix, self.index = make_matrix, index

    @property
    def array(self) -> Any:
        return self.make_matrix()[self.index, :]

    @array.setter
    def array(self, value: Any) -> None:
        self.make_matrix()[self.index, :] = value


type Vector = Cell | Row


def _runs(vectors: Sequence[Vector]) -> Iterator[tuple[slice, Any]]:
    """Cuts a list into single vectors, and matrices of consecutive rows."""

    def family(position: int) -> tuple[int, int]:
        vector = vectors[position]
        return (
            (id(vector.make_matrix), vector.index - position)
            if isinstance(vector, Row)
            else (0, position)
        )

    for _, group in itertools.groupby(range(len(vectors)), family):
        start, *rest = group
        first, count = vectors[start], 1 + len(rest)
        if isinstance(first, Row) and rest:
            yield (
                slice(start, start + count),
                first.make_matrix()[first.index : first.index + count, :],
            )
        else:
            yield slice(start, start + 1), first.array


class DeviceSpace:
    def __init__(self, like: Any) -> None:
        self.xp = xp = namespace(like)
        self._shape = tuple(like.shape)
        self._kind = {"dtype": like.dtype, "device": like.device}
        self.complex = xp.isdtype(like.dtype, "complex floating")
        self._torch = hasattr(like, "add_")
        self._largest = float(xp.finfo(like.dtype).max)
        self.size = math.prod(self._shape)
        self.epsilon = float(xp.finfo(like.dtype).eps)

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

    # The core operations. Space's defaults write all the others on these.

    def allocate(self) -> Cell:
        return Cell()

    def allocate_together(self, count: int) -> list[Row]:
        """A few rows at a time, once the first of them is used."""
        rows: list[Row] = []
        while height := min(count - len(rows), _ROWS_AT_A_TIME):
            make = functools.cache(
                functools.partial(self.xp.empty, (height, self.size), **self._kind)
            )
            rows += [Row(make, index) for index in range(height)]
        return rows

    def fill(self, out: Vector, value: float) -> None:
        out.array = self.xp.full((self.size,), value, **self._kind)

    def axis(self, out: Vector, index: int) -> None:
        out.array = self.xp.eye(1, self.size, k=index, **self._kind)[0, :]

    def randomize(self, out: Vector, seed: int) -> None:
        out.array = self.random_factors(seed)

    def sum(self, out: Vector, weights: list[float], vectors: list[Vector]) -> None:
        total = None
        for where, run in _runs(vectors):
            weight = weights[where.start]
            if run.ndim == 2:
                weight, run = 1.0, product(self.xp.asarray(weights[where], **self._kind), run)
            if total is None:
                # A lone term is always multiplied, since that makes the copy.
                total = run if weight == 1 and len(vectors) > 1 else weight * run
            elif self._torch and abs(weight) <= self._largest:
                total = total.add(run, alpha=weight)  # one pass, but the factor must not overflow
            else:
                total = total + weight * run
        out.array = total

    def map(self, operation: str, out: Vector, a: Vector, b: Vector | float) -> None:
        xp, left = self.xp, a.array
        right = (
            xp.full((), min(b, self._largest), **self._kind) if isinstance(b, float) else b.array
        )
        if self.complex and operation == "hypot":
            left, right = xp.abs(left), xp.abs(right)
        with np.errstate(all="ignore"):  # for libraries that NumPy backs
            if operation == "unless_nan":
                out.array = xp.where(xp.isnan(left), right, left)
            else:
                out.array = getattr(xp, operation)(left, right)

    def reduce(self, pairs: list[tuple[Vector, Vector | None]]) -> list[float]:
        xp, parts = self.xp, list[Any]()
        for other, group in itertools.groupby(pairs, operator.itemgetter(1)):
            vectors = [vector for vector, _ in group]
            if other is None:
                parts += [self._norm(vector.array) for vector in vectors]
            else:
                parts += [self._dot(run, other.array) for _, run in _runs(vectors)]
        joined = xp.concat([xp.reshape(part, (-1,)) for part in parts])
        totals: list[float] = (
            joined if hasattr(joined, "tolist") else np.from_dlpack(joined)
        ).tolist()
        return totals

    def random_factors(self, seed: int) -> Any:
        """In ±[0.5, 1], from a hash of the position."""
        xp, prime = self.xp, 2**31 - 1
        hashed = xp.arange(1, self.size + 1, dtype=xp.int64, device=self._kind["device"])
        for _ in range(2):
            hashed = (hashed * 950_706_376 + seed) % prime
            hashed = hashed * hashed % prime
        signed = xp.where(hashed < prime // 2, hashed - prime, hashed)
        return xp.astype(signed, self._kind["dtype"]) / prime

    def _dot(self, a: Any, b: Any) -> Any:
        return self.xp.real(product(self.xp.conj(a), b)) if self.complex else product(a, b)

    def _norm(self, array: Any) -> Any:
        if self.complex:
            return self.xp.max(self.xp.abs(array))
        return self.xp.maximum(self.xp.max(array), -self.xp.min(array))
