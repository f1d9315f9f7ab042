"""The user's function, gradient and extra arguments, checked once."""

from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from typing import Any, Literal

import numpy as np

from conjgrad._base.arguments import Array, check_callable, finite, real_array
from conjgrad._base.data import Data
from conjgrad._base.returns import as_pair, as_value
from conjgrad._base.trees import Tree
from conjgrad._minimize.compiled import Compiled, raising_errors
from conjgrad._network.network import NetworkObjective

type Jac = Callable[..., Any] | bool | None
type _CheckedJac = Callable[..., Any] | Literal[True] | None


class Objective:
    def __init__(self, fun: Callable[..., Any], jac: Jac, args: object, data: object = ()) -> None:
        check_callable(fun, "fun")
        if not (jac is None or isinstance(jac, bool | np.bool_) or callable(jac)):
            raise TypeError(f"jac must be True, a callable, or None for differences, not {jac!r}")
        self._fun = fun
        self._jac: _CheckedJac = jac if callable(jac) else True if jac else None
        self._data = Data(data, args)
        self.args = self._data.whole
        self.rows = fun._rows if isinstance(fun, NetworkObjective) else self._data.rows
        if isinstance(fun, Compiled | NetworkObjective):
            if self.args or callable(jac):
                raise ValueError(
                    "a Compiled or network objective takes neither args nor a jac function, nor "
                    "data: it has its own data, and fills in its own gradient"
                )
            self._jac = True

    @property
    def has_gradient(self) -> bool:
        return self._jac is not None

    @property
    def compiled(self) -> bool:
        return isinstance(self._fun, Compiled | NetworkObjective)

    def start(self, x: object, name: str, *, may_be_empty: bool = False) -> Array:
        if isinstance(self._fun, NetworkObjective):
            return finite(self._fun.network._weights(x, name), name)
        dtype = np.float64 if isinstance(self._fun, Compiled) else None
        return finite(real_array(x, name, dtype), name, may_be_empty=may_be_empty)

    def guard(self) -> AbstractContextManager[None]:
        """To be entered while the core calls it."""
        return raising_errors() if isinstance(self._fun, Compiled) else nullcontext()

    def source(self) -> object:
        if isinstance(self._fun, Compiled | NetworkObjective):
            return self._fun._source()
        return self._fun, self._jac, self.args, self._data.cut

    def value(self, x: Array) -> float:
        returned = self._fun(x.copy(), *self.args)
        return as_value(as_pair(returned)[0] if self._jac is True else returned)


def on_vectors(tree: Tree, fun: Any, jac: Any) -> tuple[Any, Any]:
    """Functions of the flat vector, from those of a dict."""

    def gradient(returned: Any) -> Array:
        return tree.flatten(returned, "the gradient")

    def pair(returned: Any) -> tuple[Any, Array]:
        value, slopes = as_pair(returned)
        return value, gradient(slopes) if np.isfinite(as_value(value)) else slopes

    joint = jac and not callable(jac)
    return tree.taking(fun, pair) if joint else tree.taking(fun), tree.taking(jac, gradient)
