"""PyTorch optimisers, stepped with a closure."""

import copy
from collections import defaultdict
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
from conjgrad.torch._closure import Closure
from conjgrad.torch._problem import Problem

_STILL_GOING = (Status.MAX_ITERATIONS, Status.MAX_EVALUATIONS, Status.STOPPED)


_COUNTS = ("n_iter", "func_evals")


def _checked_bounds(bounds: Any) -> Any:
    """As plain values and tensors, which `torch.load` accepts by default."""
    if bounds is None:
        return None
    if not isinstance(bounds, tuple | list) or len(bounds) != 2:
        raise ValueError("bounds must be (lower, upper), each None, a number, or a list")

    def side(given: Any) -> Any:
        if isinstance(given, tuple | list):
            return [
                None if bound is None else torch.as_tensor(bound, dtype=torch.float64)
                for bound in given
            ]
        return None if given is None else float(given)

    return tuple(map(side, bounds))


def _maximizes(group: dict[str, Any]) -> bool:
    return bool(group.get("maximize"))


class Optimizer(torch.optim.Optimizer):  # type: ignore[misc]
    """Runs a method of `conjgrad.minimize` for up to `max_iter` steps in each call of `step`.

    It goes on where the last call ended, unless the parameters or the closure's function have
    changed since. `result` describes the last call. `bounds` is ``(lower, upper)``, each None, a
    number, or a list with one of those or a tensor for each parameter.
    """

    state: Any
    _run: tuple[Problem, core.Minimizer, object] | None  # with the settings that it was made for
    _status: Status
    _scaled = True  # whether the closure may call backward on a multiple of its loss

    def __init__(
        self,
        params: Iterable[Any],
        method: str | Method = "cg",
        max_iter: int = 20,
        *,
        bounds: Any = None,
    ) -> None:
        chosen = as_method(method)
        # As plain values, which `torch.load` accepts by default.
        described = {"name": type(chosen).__name__, "options": asdict(chosen)}
        self._set_up(
            params,
            {
                "method": described,
                "max_iter": count(max_iter, "max_iter"),
                "bounds": _checked_bounds(bounds),
            },
        )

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
        if "n_iter" not in self.state[group["params"][0]] and self._run:  # it has been cleared
            self._forget()
        with torch.no_grad():
            try:
                return self._advance(group, closure)
            except BaseException:
                self._forget()
                raise

    def _advance(self, group: dict[str, Any], function: Callable[[], Any]) -> Any:
        closure = Closure(function, group["params"], scaled=self._scaled)
        self._scaled = closure.factor != 1
        problem, minimizer = self._resume(group, closure)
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
            spent = calls >= group["max_eval"]
            outcome["status"] = Status.MAX_EVALUATIONS if spent else Status.STOPPED
            limit = "max_eval" if spent else "tolerance_change"
            message = f"Reached {limit} after {outcome['nit']} steps, at {outcome['fun']:.6g}."
        self.result = Result._of(outcome, message)

        # PyTorch counts a step that cannot move, and DeepXDE ends on that.
        counts = self.state[group["params"][0]]
        for name, more in zip(_COUNTS, (max(outcome["nit"], 1), calls), strict=True):
            counts[name] = counts.get(name, 0) + more
        return closure.returned

    def _resume(self, group: dict[str, Any], closure: Closure) -> tuple[Problem, core.Minimizer]:
        """The run so far if it is still on the same function, and otherwise a new one."""
        method, gtol, maximize = self._method(group), self._gtol(group), _maximizes(group)
        bounds = group.get("bounds")
        settings = method, gtol, maximize, id(bounds)

        def goes_on(problem: Problem, minimizer: core.Minimizer) -> bool:
            return problem.is_as_left(group["params"], closure, minimizer.outcome(self._status))

        if self._run is not None and self._run[2] == settings and goes_on(*self._run[:2]):
            return self._run[:2]
        problem = Problem(group["params"], closure, maximize=maximize)
        minimizer = problem.minimizer(method, gtol, bounds)
        # PyTorch's own state has no run, and is of no use here.
        saved = self.state[group["params"][0]]
        stored, status = saved.pop("run", None), saved.pop("status", None)
        if stored and problem.restore(minimizer, method, stored) and goes_on(problem, minimizer):
            self._status = Status(status)
        else:
            minimizer = problem.minimizer(method, gtol, bounds) if stored else minimizer
            # A start outside the bounds is clipped, and so must be evaluated again.
            problem.closure = None if bounds is None else closure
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
        first = self.param_groups[0]["params"][0]
        if self._run is None or "n_iter" not in self.state.get(first, ()):
            return dict(self.state)
        problem, minimizer, _ = self._run
        saved = {"format": FORMAT, "status": int(self._status), "run": problem.save(minimizer)}
        return {first: self.state[first] | saved}

    def state_dict(self) -> dict[str, Any]:
        kept, self.state = self.state, self._exported()
        try:
            return dict(super().state_dict())
        finally:
            self.state = kept

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        if any(
            set(self.defaults) - {"differentiable", "maximize", "bounds"} - set(group)
            for group in state_dict["param_groups"]
        ):
            raise ValueError("the state is from another kind of optimiser")
        for saved in state_dict["state"].values():
            check_format(saved)
        # PyTorch would garble the text in a state, and round its tensors as the parameters are.
        super().load_state_dict({**state_dict, "state": {}})
        for saved in state_dict["state"].values():
            kept = (
                saved
                if "run" in saved
                else {name: saved[name] for name in _COUNTS if name in saved}
            )
            self.state[self.param_groups[0]["params"][0]] = copy.deepcopy(kept)

    def __getstate__(self) -> dict[str, Any]:
        return {**super().__getstate__(), "state": self._exported()}

    def __setstate__(self, state: dict[str, Any]) -> None:
        """`load_state_dict` ends here too."""
        for saved in state["state"].values():
            check_format(saved)
        super().__setstate__(state | {"state": defaultdict(dict, state["state"])})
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
        bounds: Any = None,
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
            "bounds": _checked_bounds(bounds),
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
