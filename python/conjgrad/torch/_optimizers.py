"""PyTorch optimisers, stepped with a closure."""

import copy
from collections.abc import Callable, Iterable
from dataclasses import asdict
from typing import Any

import torch

from conjgrad._base.arguments import count, number
from conjgrad._base.checkpoints import FORMAT, check_format
from conjgrad._base.extension import core
from conjgrad._base.messages import explain
from conjgrad._base.results import Result, Status
from conjgrad._minimize import methods
from conjgrad._minimize.methods import Method, as_method
from conjgrad.torch._problem import Problem

_STILL_GOING = (Status.MAX_ITERATIONS, Status.MAX_EVALUATIONS, Status.STOPPED)


def _maximizes(group: dict[str, Any]) -> bool:
    return bool(group.get("maximize"))


class Optimizer(torch.optim.Optimizer):  # type: ignore[misc]
    """Runs a method of `conjgrad.minimize` for up to `max_iter` steps in each call of `step`.

    It goes on where the last call ended, unless the parameters or the closure's function have
    changed since. `result` describes the last call.
    """

    state: Any
    _run: tuple[Problem, core.Minimizer, object] | None  # with the settings that it was made for
    _status: Status

    def __init__(
        self, params: Iterable[Any], method: str | Method = "cg", max_iter: int = 20
    ) -> None:
        chosen = as_method(method)
        # As plain values, which `torch.load` accepts by default.
        described = {"name": type(chosen).__name__, "options": asdict(chosen)}
        self._set_up(params, {"method": described, "max_iter": count(max_iter, "max_iter")})

    def _set_up(self, params: Iterable[Any], defaults: dict[str, Any]) -> None:
        super().__init__(params, defaults)
        self._forget()
        self.result: Result | None = None

    def add_param_group(self, param_group: dict[str, Any]) -> None:
        if self.param_groups:
            raise ValueError("all parameters share one line search, so they must be in one group")
        super().add_param_group(param_group)

    def step(self, closure: Callable[[], Any]) -> Any:
        """`closure` clears the gradients, computes the loss, calls `backward`, and returns the
        loss. Returns its first loss, and leaves the parameters at a point that it evaluated.
        """
        if not callable(closure):
            raise TypeError("step needs a closure that computes the loss and its gradient")
        group = self.param_groups[0]
        with torch.no_grad():
            with torch.enable_grad():
                first = closure()
            try:
                self._advance(group, closure, first)
            except BaseException:
                self._forget()
                raise
        return first

    def _advance(self, group: dict[str, Any], closure: Callable[[], Any], loss: Any) -> None:
        problem, minimizer = self._resume(group, closure, loss)
        minimizer.renew(count(group["max_iter"], "max_iter"))
        problem.closure = closure
        try:
            if self._status in _STILL_GOING:
                observer = self._observer(group, minimizer.outcome(self._status)["fun"])
                ending = minimizer.run({"observer": observer})
                self._status = Status(minimizer.finish(ending)["status"])
        finally:
            problem.closure = None
            outcome = minimizer.outcome(self._status)
            problem.place(outcome["x"])
        # Multiplying copies the run's own arrays. The first call of the closure counts too.
        sign, calls = -1 if _maximizes(group) else 1, outcome["nfev"] + 1
        outcome |= {"fun": sign * outcome["fun"], "jac": sign * outcome["jac"]}
        outcome |= {"x": 1 * outcome["x"], "nfev": calls, "njev": calls}
        message = explain(outcome, self._gtol(group))
        if self._status == Status.STOPPED:
            message = "Reached max_eval or tolerance_change after {nit} steps, at {fun:.6g}."
        self.result = Result._of(outcome, message.format_map(outcome))

    def _resume(
        self, group: dict[str, Any], closure: Callable[[], Any], loss: Any
    ) -> tuple[Problem, core.Minimizer]:
        """The run so far if it is still on the same function, and otherwise a new one."""
        method, gtol, maximize = self._method(group), self._gtol(group), _maximizes(group)
        settings = method, gtol, maximize

        def goes_on(problem: Problem, minimizer: core.Minimizer) -> bool:
            return problem.is_as_left(group["params"], loss, minimizer.outcome(self._status))

        if self._run is not None and self._run[2] == settings and goes_on(*self._run[:2]):
            return self._run[:2]
        problem = Problem(group["params"], loss, maximize=maximize)
        # PyTorch's own state has no run, and is of no use here.
        saved = self.state.pop(group["params"][0], {})
        minimizer = problem.minimizer(method, gtol)
        stored = saved.get("run")
        if stored and problem.restore(minimizer, method, stored) and goes_on(problem, minimizer):
            self._status = Status(saved["status"])
        else:
            minimizer = problem.minimizer(method, gtol) if stored else minimizer
            minimizer.start()
            self._status = Status.MAX_ITERATIONS
        self._run = problem, minimizer, settings
        return problem, minimizer

    def _forget(self) -> None:
        self._run = None
        self._status = Status.MAX_ITERATIONS

    def _method(self, group: dict[str, Any]) -> Method:
        return as_method(getattr(methods, group["method"]["name"])(**group["method"]["options"]))

    def _gtol(self, group: dict[str, Any]) -> float | None:
        return None

    def _observer(self, group: dict[str, Any], last: float) -> Callable[..., bool] | None:
        return None

    # The state lives in the core. It becomes tensors and numbers only when it is asked for.

    def _exported(self) -> dict[Any, Any]:
        if self._run is None:
            return dict(self.state)
        problem, minimizer, _ = self._run
        saved = {"format": FORMAT, "status": int(self._status), "run": problem.save(minimizer)}
        return {self.param_groups[0]["params"][0]: saved}

    def state_dict(self) -> dict[str, Any]:
        kept, self.state = self.state, self._exported()
        try:
            return dict(super().state_dict())
        finally:
            self.state = kept

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        if any(
            set(self.defaults) - {"differentiable", "maximize"} - set(group)
            for group in state_dict["param_groups"]
        ):
            raise ValueError("the state is from another kind of optimiser")
        for saved in state_dict["state"].values():
            check_format(saved)
        # PyTorch would garble the text in a state, and round its tensors as the parameters are.
        super().load_state_dict({**state_dict, "state": {}})
        for saved in state_dict["state"].values():
            if "run" in saved:
                self.state[self.param_groups[0]["params"][0]] = copy.deepcopy(saved)

    def __getstate__(self) -> dict[str, Any]:
        return {**super().__getstate__(), "state": self._exported()}

    def __setstate__(self, state: dict[str, Any]) -> None:
        """`load_state_dict` ends here too."""
        for saved in state["state"].values():
            check_format(saved)
        super().__setstate__(state)
        self._forget()
        self.result = None


class LBFGS(Optimizer):
    """`torch.optim.LBFGS`'s keywords and defaults, but always with a line search.

    So `lr` and `line_search_fn` change nothing. `max_eval` and `tolerance_change`, which applies
    to the loss, are checked after each step. `history_size` may be up to 256.
    """

    def __init__(
        self,
        params: Iterable[Any],
        lr: float = 1,
        max_iter: int = 20,
        max_eval: int | None = None,
        tolerance_grad: float = 1e-7,
        tolerance_change: float = 1e-9,
        history_size: int = 100,
        line_search_fn: str | None = None,
        *,
        maximize: bool = False,
    ) -> None:
        if line_search_fn not in (None, "strong_wolfe"):
            raise ValueError(
                f"line_search_fn must be None or 'strong_wolfe', not {line_search_fn!r}"
            )
        if count(history_size, "history_size", least=1) > core.MAX_MEMORY:
            raise ValueError(f"history_size must be at most {core.MAX_MEMORY}, not {history_size}")
        steps = count(max_iter, "max_iter")
        defaults = {
            "lr": number(float(lr), "lr"),
            "max_iter": steps,
            "max_eval": steps * 5 // 4 if max_eval is None else count(max_eval, "max_eval"),
            # PyTorch's users turn these off with any number below 0.
            "tolerance_grad": float(tolerance_grad),
            "tolerance_change": float(tolerance_change),
            "history_size": int(history_size),
            "line_search_fn": line_search_fn,
            "maximize": bool(maximize),
        }
        self._set_up(params, defaults)

    def _method(self, group: dict[str, Any]) -> Method:
        return methods.LBFGS(group["history_size"])

    def _gtol(self, group: dict[str, Any]) -> float | None:
        return max(float(group["tolerance_grad"]), 0.0)

    def _observer(self, group: dict[str, Any], last: float) -> Callable[..., bool] | None:
        def go_on(nit: int, nfev: int, value: float, gradient_norm: float, *_: object) -> bool:
            nonlocal last
            change, last = abs(value - last), value
            # If either is met, the core's own checks come next, and name the ending.
            met = gradient_norm <= group["tolerance_grad"] or nit == group["max_iter"]
            return bool(
                met or (change >= group["tolerance_change"] and nfev + 1 < group["max_eval"])
            )

        return go_on
