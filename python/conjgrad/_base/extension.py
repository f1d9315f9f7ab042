"""Loads the build of the extension that suits this processor."""

from importlib import import_module
from typing import TYPE_CHECKING

from conjgrad._base._cpu import ISA

KERNELS = "baseline" if ISA == "baseline" else "avx2"  # it finds its AVX-512 kernels itself

if TYPE_CHECKING:
    from conjgrad._base import _core as core
else:
    core = import_module(f"conjgrad._base.{KERNELS}._core")

__all__ = ["ISA", "KERNELS", "core"]
