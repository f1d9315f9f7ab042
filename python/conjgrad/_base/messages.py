"""Says why a minimisation ended, with the numbers, and what to try."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from conjgrad._base.results import Status

_AT = "at value {fun:.6g} with a largest gradient entry of {gradient_norm:.3g}"
_AFTER = "after {nit} steps, " + _AT
_RESUME = "or call again from result.x."

_MESSAGES = frozendict(
    CONVERGED=f"Converged: the distance left is negligible, and no better point is near, {_AT}.",
    MAX_ITERATIONS=f"Reached maxiter {_AFTER}. Raise maxiter, give a gtol, {_RESUME}",
    MAX_EVALUATIONS=f"Reached maxfev after {{nfev}} evaluations, {_AT}. Raise maxfev, {_RESUME}",
    MAX_TIME=f"Reached maxtime {_AFTER}. Raise maxtime, {_RESUME}",
    MAX_EPOCHS=f"Used up the epochs {_AFTER}. That is no claim of convergence.",
    STOPPED=f"The callback stopped the run {_AFTER}.",
    PRECISION_LIMIT=f"Stopped at the limit of precision, {_AT}: rounding, noise or a kink hides "
    "any better point. This may be the minimum, but that cannot be confirmed. Centre and scale the "
    "variables, use float64 and an exact gradient if you do not yet, or give a gtol that this "
    "meets.",
    GRADIENT_MISMATCH=f"The gradient disagrees with the values, {_AT}: they do not change as it "
    "says. Test it with conjgrad.check_gradient; a jump or noise in fun has the same effect.",
    UNBOUNDED=f"The function seems unbounded below: it was still falling {_AT}. Check its sign, "
    "and that a minimum exists.",
    NO_MINIMUM=f"There is no minimum: the function only levels off as {{culprits}} on, {_AT}. Add "
    "a penalty or bounds.",
    DEGENERATE=f"The fit is degenerate, {_AT}: the cost only levels off as {{culprits}} on, so the "
    "data do not determine the parameters. Try a start nearer the answer, or a simpler model.",
    NOT_FINITE=f"Every step downhill gives a value or gradient that is not finite, {_AT}. The "
    "lowest point may be on the edge of the function's domain.",
    DIVERGED=f"The run diverged after {{nit}} steps; the point returned is {_AT}. Give a lower "
    "rate.",
    INDEFINITE_PRECONDITIONER="The preconditioner is not positive definite: it turned the "
    f"gradient uphill, or to something not finite, {_AT}.",
)

_FIT_MESSAGES = _MESSAGES | frozendict(
    PRECISION_LIMIT=f"No step lowers the cost any further, {_AT}, but this cannot be confirmed as "
    "a minimum: the residuals are noisy or not smooth here, or do not respond to the parameters. "
    "Try another start, an exact Jacobian, or float64.",
    GRADIENT_MISMATCH=f"The Jacobian disagrees with the residuals, {_AT}: they do not change as "
    "it says. Compare it with result.jac from a run with no jac or jac_sparsity.",
)


def explain(outcome: Mapping[str, Any], gtol: float | None, *, fit: bool = False) -> str:
    status, gradient = Status(outcome["status"]), outcome["gradient_norm"]
    if status == Status.CONVERGED and gtol == 0:
        return "Converged to the limit of precision: the gradient is exactly 0."
    if status == Status.CONVERGED and gtol is not None:
        return (
            f"Converged: the largest gradient entry, {gradient:.3g}, is within gtol = {gtol:.3g}."
        )
    template = (_FIT_MESSAGES if fit else _MESSAGES)[status.name]
    if outcome["other_starts"]:
        template += " It also tried {other_starts} other starts, and kept the best."
    return template.format(**outcome, culprits=_culprits(outcome["runaway"]))


def _culprits(direction: Any) -> str:
    """Such as "x[0] and x[2] move"."""
    if direction is None:
        return "x moves"
    sizes = np.abs(np.from_dlpack(direction, device="cpu"))
    indices = np.argwhere(sizes >= 0.05 * np.max(sizes, initial=0))
    names = [f"x{index.tolist() or ''}" for index in indices[:5]]
    names += [f"{len(indices) - 5:,} more"] if len(indices) > 5 else []
    if len(names) < 2:
        return f"{''.join(names) or 'x'} moves"
    return f"{', '.join(names[:-1])} and {names[-1]} move"


def explain_line(status: Status, step: float, value: float) -> str:
    where = f"at step {step:.6g}, with value {value:.6g}"
    return {
        Status.CONVERGED: f"Found the line's minimum {where}.",
        Status.UNBOUNDED: f"The line seems unbounded below: it was still falling {where}.",
        Status.NOT_FINITE: f"The function is not finite just beyond the point {where}.",
        Status.GRADIENT_MISMATCH: (
            f"The gradient disagrees with the values {where}. Test it with conjgrad.check_gradient."
        ),
    }[status]


_SHORT = "The residual is {residual:.3g}, against a tolerance of {tolerance:.3g}."

_SOLVE_MESSAGES = frozendict(
    CONVERGED="Converged: the residual, {residual:.3g}, is within the tolerance of "
    "{tolerance:.3g}.",
    MAX_ITERATIONS=f"Reached maxiter after {{nit}} steps. {_SHORT} Raise maxiter, or use a "
    "preconditioner.",
    MAX_TIME=f"Reached maxtime after {{nit}} steps. {_SHORT} Call again from result.x.",
    STOPPED=f"The callback stopped the solve after {{nit}} steps. {_SHORT}",
    STAGNATION=f"Stagnation: rounding keeps the residual from falling further. {_SHORT} Raise "
    "rtol, or use float64 if this was float32.",
    INDEFINITE_MATRIX=f"The matrix is not positive definite: {{evidence}}. {_SHORT} Try MINRES "
    "instead.",
    INDEFINITE_PRECONDITIONER="The preconditioner is not positive definite: r·M⁻¹r is NaN, or "
    f"not above 0. {_SHORT}",
    INCONSISTENT="The system is inconsistent: A is singular to working precision, and b is not "
    f"in its range. {_SHORT} Remove the null space's part from b, regularise A, or precondition "
    "it if it is only badly scaled.",
    NOT_FINITE=f"A product with A, or x itself, is not finite. {_SHORT}",
)


def explain_solve(status: Status, nit: int, residual: float, tolerance: float, row: int) -> str:
    """`row` has a diagonal entry that rules out a semidefinite matrix, or is -1."""
    evidence = f"A[{row}, {row}] is not above 0" if row >= 0 else "d·Ad takes both signs"
    message = _SOLVE_MESSAGES[status.name].format(
        residual=residual, tolerance=tolerance, nit=nit, evidence=evidence
    )
    if status != Status.CONVERGED and residual <= tolerance:
        return message + " The residual passes, but not once each row is divided by its diagonal."
    if status == Status.CONVERGED and nit == 0:
        return message + " The start already passed, so no step was taken."
    return message


def explain_lstsq(status: Status, nit: int, residual: float, tolerance: float) -> str:
    if status == Status.CONVERGED:
        return f"Converged after {nit} steps, to a least residual of {residual:.6g}."
    reason = _SOLVE_MESSAGES[status.name].replace(_SHORT, "The residual is {residual:.6g}.")
    return reason.replace("use a preconditioner", "damp").format(residual=residual, nit=nit)
