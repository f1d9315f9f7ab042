"""The user's closure, made to return the value whose gradient it leaves."""

import contextlib
import math
from collections.abc import Callable
from typing import Any

import torch
from torch import distributed
from torch.nn.modules.module import register_module_forward_pre_hook


class _Backwards(torch.overrides.TorchFunctionMode):  # type: ignore[misc]
    """Adds up the scalars on which `backward` is called, and notes the gradients that it leaves."""

    def __init__(self, parameters: list[Any]) -> None:
        super().__init__()
        self._parameters, self._total, self._size = parameters, 0.0, 0.0

    def __torch_function__(self, function: Any, _: Any, args: Any = (), kwargs: Any = None) -> Any:
        result = function(*args, **(kwargs or {}))
        if function is torch.Tensor.backward and args[0].numel() == 1:
            self._total, self._size = self._total + float(args[0].detach()), self._gradient_size()
        return result

    def _gradient_size(self) -> float:
        return float(
            sum(p.grad.detach().abs().sum() for p in self._parameters if p.grad is not None)
        )

    def factor(self, loss: float) -> float:
        """A GradScaler's, unless the closure has unscaled the gradients again."""
        ratio = self._total / loss if loss else 1.0
        whole = 1.5 < ratio < math.inf and math.isclose(ratio, round(ratio), rel_tol=1e-6)
        return round(ratio) if whole and self._gradient_size() == self._size else 1


class Closure:
    """Its first call, in the constructor, gives `returned` and `first`.

    With `scaled`, that call is watched for a `backward` on a multiple of the loss.
    """

    def __init__(self, function: Callable[[], Any], parameters: list[Any], *, scaled: bool) -> None:
        self._function, self._device = function, parameters[0].device
        self._group: Any = None

        own = set(map(id, parameters))

        # DistributedDataParallel averages the gradients, but not the losses.
        def note(module: Any, _: object) -> None:
            shared = isinstance(module, torch.nn.parallel.DistributedDataParallel)
            if shared and not own.isdisjoint(map(id, module.parameters())):
                self._group = module.process_group

        with contextlib.ExitStack() as watching, torch.enable_grad():
            if distributed.is_available() and distributed.is_initialized():
                watching.enter_context(register_module_forward_pre_hook(note))
            backwards = watching.enter_context(_Backwards(parameters)) if scaled else None
            self.returned = function()
        self.first = self._mean(self.returned)
        # Of the gradients, over those of the loss.
        self.factor = backwards.factor(float(self.returned)) if backwards else 1

    def __call__(self) -> float:
        with torch.enable_grad():
            loss = self._function()
        return self._mean(loss)

    def _mean(self, loss: Any) -> float:
        if loss is None:
            raise TypeError("the closure must return the loss")
        if self._group is None:
            return float(loss)
        share = torch.as_tensor(loss, device=self._device).detach().reshape(1) / self._group.size()
        distributed.all_reduce(share, group=self._group)
        return float(share)
