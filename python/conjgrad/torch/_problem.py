"""A closure and its parameters, as a function of one flat vector."""

import math
import warnings
from collections.abc import Callable
from typing import Any

import torch

from conjgrad._base import checkpoints
from conjgrad._base.extension import core
from conjgrad._minimize.methods import Method, for_core
from conjgrad._spaces.device import DeviceSpace, is_foreign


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


class Problem:
    """Made just after the closure has returned `loss`. To be used with gradients turned off."""

    def __init__(self, parameters: list[Any], loss: Any, *, maximize: bool) -> None:
        self._maximize = maximize
        self.closure: Callable[[], Any] | None = None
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
        self._first = self._value(loss)
        if not math.isfinite(self._first):
            raise ValueError(f"the loss must be finite at the start of a step, not {self._first}")

    @staticmethod
    def _describe(parameters: list[Any]) -> list[object]:
        return [(id(p), p.shape, p.dtype, p.device) for p in parameters]

    def minimizer(self, method: Method, gtol: float | None) -> core.Minimizer:
        x = self._for_core(self._gather(self._parameters))
        options = {"method": for_core(method), "gtol": gtol, "end_evaluated": True}
        device = DeviceSpace(x) if is_foreign(x) else None
        placement = {"threads": torch.get_num_threads(), "device": device}
        return core.Minimizer(x, (self._evaluate, True, (), None), options, placement)

    def place(self, x: Any) -> None:
        for parameter, piece in zip(self._parameters, self._split(_tensor(x)), strict=True):
            _real(parameter).copy_(piece)

    def is_as_left(self, parameters: list[Any], loss: Any, left: dict[str, Any]) -> bool:
        """Whether the closure has just given what the run last saw, at the same point."""
        if self._describe(_moving(parameters)) != self._layout:
            return False
        # Not every kernel sums in the same order twice.
        tolerance = 100 * torch.finfo(self._flat.dtype).eps
        if not math.isclose(self._value(loss), left["fun"], rel_tol=tolerance):
            return False
        pieces = self._split(_tensor(left["x"]))
        if not all(
            torch.equal(_real(p), piece.to(_real(p).dtype))
            for p, piece in zip(self._parameters, pieces, strict=True)
        ):
            return False
        change = self._gradient().sub_(_tensor(left["jac"])).abs_().max()
        return bool(change <= math.sqrt(tolerance) * left["gradient_norm"])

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
        with torch.enable_grad():
            loss = self.closure()
        return self._value(loss), self._for_core(self._gradient())

    def _value(self, loss: Any) -> float:
        if loss is None:
            raise TypeError("the closure must return the loss")
        return -float(loss) if self._maximize else float(loss)

    def _gradient(self) -> Any:
        gradient = self._gather([p.grad for p in self._parameters])
        return gradient.neg_() if self._maximize else gradient

    def _gather(self, tensors: list[Any]) -> Any:
        for piece, tensor in zip(self._pieces, tensors, strict=True):
            if tensor is None:
                piece.zero_()
            else:
                piece.copy_(_real(tensor.to_dense() if tensor.is_sparse else tensor))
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
