"""Sets up a run in the core, for every entry point that minimises."""

import math
from collections.abc import Callable
from typing import Any

from conjgrad._base.arguments import UNLIMITED, thread_count
from conjgrad._base.bounds import Box
from conjgrad._base.extension import core
from conjgrad._minimize.methods import Method


def new_minimizer(
    x: Any,
    source: core.Source,
    method: Method | None,
    *,
    size: int | None = None,
    box: Box | None = None,
    batches: core.Batches | None = None,
    limits: core.Limits | None = None,
    placement: core.Placement | None = None,
    gtol: float | None = None,
    max_move: float = math.inf,
    preconditioner: Callable[..., Any] | None = None,
    end_evaluated: bool = False,
) -> core.Minimizer:
    """Not yet started. `size` counts the variables on all ranks; a single line has no `method`."""
    limits = limits or core.Limits(UNLIMITED, UNLIMITED, math.inf)
    placement = placement or core.Placement(thread_count(None))
    minimizer = core.Minimizer(x, source, box, batches, limits, placement)
    minimizer.configure(gtol, max_move, preconditioner, end_evaluated)
    if method is not None:
        method._apply(minimizer, math.prod(x.shape) if size is None else size)
    return minimizer
