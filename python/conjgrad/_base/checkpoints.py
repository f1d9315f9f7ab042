"""The state that estimators and optimisers store. `docs/architecture.md` has the format."""

from collections.abc import Mapping
from typing import Any

from conjgrad._base.extension import core

FORMAT = 2

_RENAMED_SINCE_FORMAT_1 = frozendict(
    {
        "trouble": "pending_failure",
        "boldness": "step_scale",
        "direction.stretch": "direction.likely_step",
    }
)

# Version 3 numbers these fields in order.
_NAMED_IN_VERSION_2 = frozendict(
    convergence=(
        "stopping.steps",
        "stopping.newer.least",
        "stopping.newer.most",
        "stopping.passes",
        "stopping.passing_gradient",
        "stopping.idle_steps",
        "stopping.value_mark",
        "stopping.gradient_mark",
    ),
    recovery=("restarted", "recoveries", "pending_failure"),
)


def check_format(stored: Mapping[str, Any]) -> None:
    if stored.get("format", FORMAT) > FORMAT:
        raise ValueError(f"this was stored in format {stored['format']}, by a newer conjgrad")


def save(minimizer: core.Minimizer) -> dict[str, Any]:
    return {"format": FORMAT, **minimizer.save()}


def restore(minimizer: core.Minimizer, stored: dict[str, Any], method: str, x: Any) -> None:
    """`method` and `x` are the run's own. Raises ValueError if `stored` is from another."""
    minimizer.restore(migrated(stored if "format" in stored else _from_format_1(stored, method, x)))


def migrated(stored: dict[str, Any]) -> dict[str, Any]:
    """With the heuristics of earlier versions under their present names."""
    if stored["version"] == 1:  # which had no verifier
        exact = stored["exact"] | {"restarted": [0.0], "recoveries": [0.0]}
        stored = stored | {"version": 2, "exact": exact}
    if stored["version"] == 2:
        renamed = {
            name: f"{group}.{position}"
            for group, names in _NAMED_IN_VERSION_2.items()
            for position, name in enumerate(names)
        }
        exact = {renamed.get(name, name): value for name, value in stored["exact"].items()}
        stored = stored | {"version": 3, "exact": exact}
    return stored


def _from_format_1(stored: dict[str, Any], method: str, x: Any) -> dict[str, Any]:
    """That was one flat dict, with no header and no counts."""
    fields = {_RENAMED_SINCE_FORMAT_1.get(name, name): value for name, value in stored.items()}
    fields |= {count: [0.0] for count in ("iterations", "evaluations", "gradients")}
    header = {"method": method, "dtype": f"float{8 * x.itemsize}", "shape": list(x.shape)}
    return {**header, "state": fields, "version": 1, "exact": fields}
