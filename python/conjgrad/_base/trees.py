"""Parameters in dicts, as one flat vector."""

import math
import re
from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from conjgrad._base.arguments import Array, finite, numeric_array, working_dtype
from conjgrad._base.results import Result, State

type Path = tuple[Any, ...]


def _leaves(tree: Any, path: Path = ()) -> Iterator[tuple[Path, Any]]:
    for key, branch in tree.items():
        if isinstance(branch, Mapping):
            yield from _leaves(branch, (*path, key))
        else:
            yield (*path, key), branch


def _name(path: Path) -> str:
    return ".".join(map(str, path))


class Tree:
    """The form of a dict of numbers or arrays, or of such dicts. They lie in its own order.

    With `rows`, each array has a row for each of several problems, and so has the flat form.
    A number then serves them all.
    """

    def __init__(self, x0: Mapping[Any, Any], *, rows: bool = False) -> None:
        given = dict(_leaves(x0))
        arrays = {path: numeric_array(leaf, _name(path)) for path, leaf in given.items()}
        self._rows = next((array.shape[:rows] for array in arrays.values() if array.ndim), ())
        for path, array in arrays.items() if rows else ():
            if array.ndim == 0:
                arrays[path] = np.broadcast_to(array, self._rows)
            elif array.shape[:1] != self._rows:
                raise ValueError(
                    f"each array of x0 must have a row for each fit, but {_name(path)!r} has "
                    f"{len(array)} and the first has {self._rows[0]}"
                )
        self._places: dict[Path, tuple[slice, tuple[int, ...]]] = {}
        self.size = 0
        for path, array in arrays.items():
            finite(array, _name(path), may_be_empty=True)
            count = math.prod(array.shape[rows:])
            self._places[path] = slice(self.size, self.size + count), array.shape[rows:]
            self.size += count
        # Python's own numbers take the precision of any arrays beside them.
        dtypes = [
            working_dtype(arrays[path].dtype)
            for path in given
            if type(given[path]) not in (int, float)
        ]
        self.start = np.empty(
            (*self._rows, self.size), np.result_type(*dtypes or [np.dtype(float)])
        )
        for path, (place, _) in self._places.items():
            self.start[..., place] = arrays[path].reshape(*self._rows, -1)

    def __str__(self) -> str:
        return ", ".join(
            _name(path) + str(list(shape) or "") for path, (_, shape) in self._places.items()
        )

    def unflatten(self, x: Array) -> dict[Any, Any]:
        """Along the last axis. The arrays are views."""
        tree: dict[Any, Any] = {}
        for path, (place, shape) in self._places.items():
            branch = tree
            for key in path[:-1]:
                branch = branch.setdefault(key, {})
            branch[path[-1]] = x[..., place].reshape(x.shape[:-1] + shape)[()]
        return tree

    def _match(self, tree: Any, what: str, *, whole: bool) -> dict[Path, Any]:
        if not isinstance(tree, Mapping):
            raise TypeError(f"{what} must be a dict, as x0 is, not a {type(tree).__name__}")
        given = dict(_leaves(tree))
        if given.keys() == self._places.keys():
            return {path: given[path] for path in self._places}
        # A bound on a whole dict holds for each of its entries.
        found = {
            path: given[path[:n]]
            for path in self._places
            for n in range(len(path) if whole else 1, len(path) + 1)
            if path[:n] in given
        }
        known = {path[:n] for path in self._places for n in range(1, len(path) + 1)}
        for path in given.keys() - known:
            raise ValueError(f"{what} has {_name(path)!r}, which x0 does not")
        for path in self._places.keys() - found.keys() if whole else ():
            raise ValueError(f"{what} lacks {_name(path)!r}")
        return found

    def flatten(self, tree: Any, what: str, *, leading: bool = False) -> Array:
        """With `leading`, each entry may have other axes first, which the result keeps."""
        parts = []
        for path, leaf in self._match(tree, what, whole=True).items():
            array, shape = numeric_array(leaf, what), self._places[path][1]
            others = array.shape[: leading * (array.ndim - len(shape))]
            if array.shape != others + shape:
                raise ValueError(
                    f"{what} has shape {array.shape} for {_name(path)!r}, whose own is {shape}"
                )
            parts.append(array.reshape(*others, math.prod(shape)))
        if not leading:
            return np.concatenate(parts)
        others = np.broadcast_shapes(*(part.shape[:-1] for part in parts))
        return np.concatenate(
            [np.broadcast_to(part, (*others, part.shape[-1])) for part in parts], axis=-1
        )

    def columns(self, jacobian: Any) -> Any:
        """A Jacobian may be a matrix already, or a dict of its columns."""
        return (
            self.flatten(jacobian, "the Jacobian", leading=True)
            if isinstance(jacobian, Mapping)
            else jacobian
        )

    def bounds(self, bounds: Any) -> Any:
        if not isinstance(bounds, tuple | list) or len(bounds) != 2:
            if isinstance(bounds, Mapping):
                raise TypeError("bounds must be (lower, upper), each of which may be a dict")
            return bounds
        return self._side(bounds[0], "the lower bound", -np.inf), self._side(
            bounds[1], "the upper bound", np.inf
        )

    def _side(self, side: Any, what: str, missing: float) -> Any:
        if not isinstance(side, Mapping):
            return side
        flat = np.full(self.start.shape, missing)
        for path, leaf in self._match(side, what, whole=False).items():
            place, shape = self._places[path]
            array = numeric_array(missing if leaf is None else leaf, what)
            try:
                flat[..., place] = np.broadcast_to(array, self._rows + shape).reshape(
                    *self._rows, -1
                )
            except ValueError:
                raise ValueError(
                    f"{what} has shape {array.shape} for {_name(path)!r}, whose own is {shape}"
                ) from None
        return flat

    def taking(
        self, function: Any, finish: Callable[[Any], Any] = lambda returned: returned
    ) -> Any:
        """A function of the flat vector, from one of the dict. Anything else passes through."""
        if not callable(function):
            return function
        return lambda x, *args: finish(function(self.unflatten(x), *args))

    def observing(self, callback: Callable[[State], object] | None) -> Any:
        if not callable(callback):
            return callback
        return lambda state: callback(replace(state, **self._named(state, "x", "jac")))

    def _named(self, holder: object, *fields: str) -> dict[str, Any]:
        return {field: self.unflatten(getattr(holder, field)) for field in fields}

    def restore[R: Result](self, result: R, gradient: str) -> R:
        vars(result).update(self._named(result, "x", gradient))
        if result.history and "x" in result.history:
            result.history.update(self._named(result.history, "x"))
        result.message = re.sub(
            r"x\[(\d+)\]", lambda found: self.name_at(int(found[1])), result.message
        )
        return result

    def name_at(self, index: int) -> str:
        path, (place, shape) = next(
            item for item in self._places.items() if index < item[1][0].stop
        )
        return _name(path) + str(list(map(int, np.unravel_index(index - place.start, shape))) or "")
