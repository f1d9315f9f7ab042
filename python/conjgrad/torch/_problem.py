"""A closure and its parameters, as a function of one flat vector."""

import math
import warnings
from collections.abc import Callable
from typing import Any

import torch

from conjgrad._base import checkpoints
from conjgrad._base.bounds import as_box
from conjgrad._base.extension import core
from conjgrad._minimize.methods import LBFGS, Method, for_core
from conjgrad._spaces.device import DeviceSpace, is_foreign
from conjgrad.torch._closure import Closure


def _real(tensor: Any) -> Any:
    return torch.view_as_real(tensor.resolve_conj()) if tensor.is_complex() else tensor


def _tensor(array: Any) -> Any:
    return array if torch.is_tensor(array) else torch.from_numpy(array)


def _map_arrays(convert: Callable[[Any], Any], value: Any) -> Any:
    if isinstance(value, dict):
        return {name: _map_arrays(convert, item) for name, item in value.items()}
    return convert(value) if hasattr(value, "shape") else value


def _moving(parameters: list[Any]) -> list[Any]:
    """A missing gradient is zero, so that parameter stays as it is, to the bit."""
    moving = [p for p in parameters if p.requires_grad and p.grad is not None and p.numel()]
    if not moving:
        raise ValueError("no parameter has a gradient: the closure must call backward")
    return moving


def _narrows(method: Method, x: Any) -> bool:
    """Whether the pairs outgrow the cache, and half of their digits will do.

    On ill-conditioned quadratics, a short memory in float64 owes its conjugacy to the other half.
    """
    if not isinstance(method, LBFGS) or len(x) < 100_000:
        return False
    return x.dtype == torch.float32 or method.memory >= 32


class Problem:
    """Made just after the closure's first call. To be used with gradients turned off."""

    def __init__(self, parameters: list[Any], closure: Closure, *, maximize: bool) -> None:
        self._sign, self._all = -1 if maximize else 1, parameters
        self.closure: Closure | None = None
        self._parameters = _moving(parameters)
        self._layout = self._describe(self._parameters)
        parts = [_real(p) for p in self._parameters]
        if len({part.device for part in parts}) > 1:
            raise ValueError("the parameters must all be on one device")
        wide = any(part.dtype == torch.float64 for part in parts)
        self._shapes, self._sizes = [part.shape for part in parts], [part.numel() for part in parts]
        kind = {"dtype": torch.float64 if wide else torch.float32, "device": parts[0].device}
        self._flat = torch.empty(sum(self._sizes), **kind)
        self._pieces = self._split(self._flat)
        self._first, self._factor = self._sign * closure.first, closure.factor
        if not math.isfinite(self._first):
            raise ValueError(f"the loss must be finite at the start of a step, not {self._first}")

    @staticmethod
    def _describe(parameters: list[Any]) -> list[object]:
        return [(id(p), p.shape, p.dtype, p.device) for p in parameters]

    def minimizer(self, method: Method, gtol: float | None, bounds: Any) -> core.Minimizer:
        x = self._for_core(self._gather(self._parameters))
        options: dict[str, Any] = {"method": for_core(method), "gtol": gtol, "end_evaluated": True}
        options["method"]["narrow"] = _narrows(method, self._flat)
        if bounds is not None and is_foreign(x):
            raise ValueError("bounds are offered only for parameters on the CPU")
        if bounds is not None:
            options["bounds"] = as_box(
                (self._side(bounds[0], -math.inf), self._side(bounds[1], math.inf)), x
            )
        device = DeviceSpace(x) if is_foreign(x) else None
        placement = {"threads": torch.get_num_threads(), "device": device}
        return core.Minimizer(x, (self._evaluate, True, (), None), options, placement)

    def _side(self, side: Any, missing: float) -> Any:
        if not isinstance(side, list):
            return side
        if len(side) != len(self._all):
            raise ValueError(
                f"a list of bounds must have one for each of the {len(self._all)} parameters"
            )
        given = dict(zip(map(id, self._all), side, strict=True))
        bounds = (missing if given[id(p)] is None else given[id(p)] for p in self._parameters)
        pieces = [
            torch.as_tensor(bound, dtype=torch.float64).detach().broadcast_to(shape).flatten()
            for bound, shape in zip(bounds, self._shapes, strict=True)
        ]
        return torch.cat(pieces).numpy()

    def place(self, x: Any) -> None:
        torch._foreach_copy_(list(map(_real, self._parameters)), self._split(_tensor(x)))

    def is_as_left(self, parameters: list[Any], closure: Closure, left: dict[str, Any]) -> bool:
        """Whether the closure has just given what the run last saw, at the same point."""
        if self._describe(_moving(parameters)) != self._layout:
            return False
        self._factor = closure.factor
        # Not every kernel sums in the same order twice.
        tolerance = 100 * torch.finfo(self._flat.dtype).eps
        if not math.isclose(self._sign * closure.first, left["fun"], rel_tol=tolerance):
            return False
        # Each parameter is compared in its own precision, and all in one transfer from a device.
        pieces = zip(self._parameters, self._split(_tensor(left["x"])), strict=True)
        same = [(_real(p) == piece.to(_real(p).dtype)).all() for p, piece in pieces]
        change = self._gradient().sub_(_tensor(left["jac"])).abs_().max()
        return bool(
            torch.stack([*same, change <= math.sqrt(tolerance) * left["gradient_norm"]]).all()
        )

    def save(self, minimizer: core.Minimizer) -> Any:
        return _map_arrays(_tensor, checkpoints.save(minimizer))

    def restore(self, minimizer: core.Minimizer, method: Method, saved: dict[str, Any]) -> bool:
        """Returns False, with a warning, if the state is that of another method or model."""
        stored = _map_arrays(lambda tensor: self._for_core(tensor.to(self._flat)), saved)
        try:
            checkpoints.restore(minimizer, stored, for_core(method)["name"], self._flat)
        except ValueError as error:
            warnings.warn(f"The optimiser starts afresh, since {error}.", stacklevel=7)
            return False
        return True

    def _evaluate(self, x: Any) -> tuple[float, Any]:
        if self.closure is None:  # the start, which has just been evaluated
            return self._first, self._for_core(self._gradient())
        self.place(x)
        return self._sign * self.closure(), self._for_core(self._gradient())

    def _gradient(self) -> Any:
        gradient, factor = (
            self._gather([p.grad for p in self._parameters]),
            self._sign * self._factor,
        )
        return gradient if factor == 1 else gradient.div_(factor)

    def _gather(self, tensors: list[Any]) -> Any:
        sources = [
            torch.zeros_like(piece)
            if tensor is None
            else _real(tensor.to_dense() if tensor.is_sparse else tensor)
            for piece, tensor in zip(self._pieces, tensors, strict=True)
        ]
        torch._foreach_copy_(self._pieces, sources)
        return self._flat

    def _split(self, flat: Any) -> list[Any]:
        return [
            piece.view(shape)
            for piece, shape in zip(flat.split(self._sizes), self._shapes, strict=True)
        ]

    @staticmethod
    def _for_core(flat: Any) -> Any:
        """On the CPU, the host kernels read the tensor's own memory."""
        return flat.numpy() if flat.is_cpu else flat
