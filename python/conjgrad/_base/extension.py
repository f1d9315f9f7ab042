"""Picks the build of the extension that suits this processor."""

import os
from importlib import import_module
from typing import TYPE_CHECKING

from conjgrad import _core_baseline

SUPPORTED = tuple(_core_baseline.instruction_sets())
ISA = os.environ.get("CONJGRAD_ISA") or SUPPORTED[-1]
if ISA not in SUPPORTED:
    raise ImportError(f"CONJGRAD_ISA is {ISA!r}, but this processor runs only {SUPPORTED}")

if TYPE_CHECKING:
    from conjgrad import _core_baseline as core
else:
    core = import_module(f"conjgrad._core_{ISA}")

__all__ = ["ISA", "SUPPORTED", "core"]
