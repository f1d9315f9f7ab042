"""Objectives behind a C function pointer."""

import ctypes
import sys
import threading
from _ctypes import CFuncPtr
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
lazy import cffi

from conjgrad._base.arguments import Array, real_array

_SIGNATURE = "double (int64_t n, const double *x, double *gradient, void *data)"
_DOUBLES = (ctypes.POINTER(ctypes.c_double), ctypes.c_void_p)
_Prototype = ctypes.CFUNCTYPE(ctypes.c_double, ctypes.c_int64, *[ctypes.c_void_p] * 3)


class Compiled:
    """An objective in machine code, which `minimize` runs without the GIL.

    Parameters
    ----------
    f
        A Numba cfunc, or a ctypes or cffi function pointer, of type
        ``double (int64_t n, const double *x, double *gradient, void *data)``.
        It returns the value and fills in all of the gradient.
    data
        Passed as the last argument: a contiguous NumPy array, a ctypes or cffi object, an
        address, or None for a null pointer. It is kept alive, and not copied.
    """

    def __init__(self, f: Any, data: Any = None) -> None:
        self._kept = (f, data)
        self._addresses = (_function_address(f), _data_address(data))
        if self._addresses[0] == 0:
            raise ValueError("f is a null pointer")

    def __call__(self, x: ArrayLike) -> tuple[float, Array]:
        """The value and the gradient at x."""
        point = real_array(x, "x", np.float64).copy()
        gradient = np.empty_like(point)
        function, data = self._addresses
        with raising_errors():
            value = _Prototype(function)(point.size, point.ctypes.data, gradient.ctypes.data, data)
        return value, gradient

    def _source(self) -> tuple[int, int]:
        return self._addresses

    def __reduce__(self) -> str:
        raise TypeError("a Compiled objective holds addresses in this process; it does not pickle")


@contextmanager
def raising_errors() -> Iterator[None]:
    """No exception can leave a C function. Numba and ctypes report it as unraisable."""
    previous, errors = sys.unraisablehook, list[BaseException]()
    thread: int | None = threading.get_ident()

    def hook(report: Any) -> None:
        words = f"{report.err_msg} {report.object!r}"
        if threading.get_ident() == thread and ("numba" in words or "callback" in words):
            errors[:] = errors or [report.exc_value]
        else:
            previous(report)

    sys.unraisablehook = hook
    try:
        yield
    finally:
        thread = None  # another thread's hook may still lead here
        if sys.unraisablehook is hook:
            sys.unraisablehook = previous
        if errors:
            raise ValueError(f"the compiled objective raised {errors[0]!r}") from errors[0]


def _is_cffi(value: object) -> bool:
    return type(value).__module__ == "_cffi_backend"


def _function_address(f: Any) -> int:
    pointer = f.ctypes if hasattr(f, "native_name") else f  # Numba offers its cfunc as ctypes
    if isinstance(pointer, CFuncPtr):
        address = ctypes.cast(pointer, ctypes.c_void_p).value or 0
        matches = _ctypes_matches(pointer)
    elif _is_cffi(f):
        ffi = cffi.FFI()
        address = int(ffi.cast("uintptr_t", f))
        matches = _cffi_matches(ffi, ffi.typeof(f))
    else:
        raise TypeError(
            f"f must be a Numba cfunc, or a ctypes or cffi function pointer, not {type(f).__name__}"
        )
    if not matches:
        raise TypeError(f"f must have the type {_SIGNATURE}")
    return address


def _ctypes_matches(pointer: Any) -> bool:
    if pointer.argtypes is None:
        return True  # a library's symbol that was never declared: there is nothing to check
    if pointer.restype is not ctypes.c_double or len(pointer.argtypes) != 4:
        return False
    n, *vectors, _ = pointer.argtypes
    return (
        ctypes.sizeof(n) == 8
        and n is not ctypes.c_double
        and all(v in _DOUBLES or getattr(v, "_dtype_", None) == np.float64 for v in vectors)
    )


def _cffi_matches(ffi: Any, kind: Any) -> bool:
    if kind.kind != "function" or kind.result.cname != "double" or len(kind.args) != 4:
        return False
    n, *vectors, _ = kind.args
    return ffi.sizeof(n) == 8 and n.cname != "double" and {v.cname for v in vectors} == {"double *"}


def _data_address(data: Any) -> int:
    if data is None or isinstance(data, int):
        return data or 0
    if isinstance(data, np.ndarray):
        if not data.flags.c_contiguous:
            raise ValueError("data must be C-contiguous; pass np.ascontiguousarray(data)")
        return data.ctypes.data
    if _is_cffi(data):
        return int(cffi.FFI().cast("uintptr_t", data))
    if isinstance(data, ctypes.c_void_p | ctypes.c_char_p | ctypes._Pointer):
        return ctypes.cast(data, ctypes.c_void_p).value or 0
    try:
        return ctypes.addressof(data)
    except TypeError:
        raise TypeError(
            "data must be a NumPy array, a ctypes or cffi object, an address or None, "
            f"not {type(data).__name__}"
        ) from None
