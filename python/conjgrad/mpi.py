"""An objective whose terms are spread over MPI ranks."""

import math
from collections.abc import Callable
from typing import Any

from conjgrad._base.arguments import number
from conjgrad._spaces.ranks import Summed, check_communicator

try:
    import mpi4py  # noqa: F401
except ImportError as error:
    raise ImportError("conjgrad.mpi needs mpi4py: install conjgrad's 'mpi' extra") from error

__all__ = ["summed"]


def summed(fun: Callable[..., Any], comm: Any, *, weight: float = 1.0) -> Summed:
    """An objective for `minimize`, whose value and gradient are summed over the ranks.

    Every rank holds all of x. Limits, a callback's stop and exceptions end all ranks together.

    Parameters
    ----------
    fun
        Returns this rank's ``(value, gradient)``. It may be a compiled or a network objective.
    weight
        Multiplies both. If `fun` is a mean over this rank's rows, pass their share of all rows.
    """
    if not callable(fun):
        raise TypeError(f"fun must be callable, not {type(fun).__name__}")
    check_communicator(comm)
    return Summed(fun, comm, number(weight, "weight", below=math.inf))
