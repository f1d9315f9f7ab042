"""Says why a minimisation ended, with the numbers, and what to try."""

from conjgrad._base.extension import core
from conjgrad._base.results import Status

_AT = "at value {value:.6g} with a largest gradient entry of {gradient:.3g}"
_RESUME = "or call again from result.x"

_MESSAGES = frozendict(
    {
        Status.CONVERGED: (
            "Converged: the estimated distance to the minimum is negligible beside x, " + _AT + "."
        ),
        Status.MAX_ITERATIONS: (
            "Reached maxiter after {nit} steps, "
            + _AT
            + ". Raise maxiter, give a gtol, "
            + _RESUME
            + "."
        ),
        Status.MAX_EVALUATIONS: (
            "Reached maxfev after {nfev} evaluations, " + _AT + ". Raise maxfev, " + _RESUME + "."
        ),
        Status.MAX_TIME: "Reached maxtime after {nit} steps, "
        + _AT
        + ". Raise maxtime, "
        + _RESUME
        + ".",
        Status.MAX_EPOCHS: (
            "Used up the epochs after {nit} steps, " + _AT + ". That is no claim of convergence."
        ),
        Status.STOPPED: "The callback stopped the run after {nit} steps, " + _AT + ".",
        Status.PRECISION_LIMIT: (
            "Stopped at the limit of precision, "
            + _AT
            + ": rounding or a kink hides any better point. "
            "This may be the minimum, but that cannot be confirmed. Centre and scale the "
            "variables, use float64 and an exact gradient if you do not yet, or give a gtol that "
            "this meets."
        ),
        Status.GRADIENT_MISMATCH: (
            "The gradient disagrees with the values, " + _AT + ": they do not change as it says. "
            "Test it with conjgrad.check_gradient; a jump or noise in fun has the same effect."
        ),
        Status.UNBOUNDED: (
            "The function seems unbounded below: it was still falling " + _AT + ". "
            "Check its sign, and that a minimum exists."
        ),
        Status.NOT_FINITE: (
            "Every step downhill gives a value or gradient that is not finite, " + _AT + ". "
            "The lowest point may be on the edge of the function's domain."
        ),
        Status.DIVERGED: (
            "The run diverged after {nit} steps; the point returned is "
            + _AT
            + ". Give a lower rate."
        ),
        Status.INDEFINITE_PRECONDITIONER: (
            "The preconditioner is not positive definite: it turned the gradient uphill, or to "
            "something not finite, " + _AT + "."
        ),
    }
)


_FIT_MESSAGES = frozendict(
    {
        **_MESSAGES,
        Status.PRECISION_LIMIT: (
            "No step lowers the cost any further, " + _AT + ", but this cannot be confirmed as a "
            "minimum: the residuals are noisy or not smooth here, or do not respond to the "
            "parameters. Try another start, an exact Jacobian, or float64."
        ),
        Status.GRADIENT_MISMATCH: (
            "The Jacobian disagrees with the residuals, "
            + _AT
            + ": they do not change as it says. "
            "Compare it with result.jac from a run with jac=None."
        ),
    }
)


def explain(
    status: Status,
    gtol: float | None,
    value: float,
    gradient: float,
    nit: int,
    nfev: int,
    *,
    fit: bool = False,
) -> str:
    if status == Status.CONVERGED and gtol == 0:
        return "Converged to the limit of precision: the gradient is exactly 0."
    if status == Status.CONVERGED and gtol is not None:
        return (
            f"Converged: the largest gradient entry, {gradient:.3g}, is within gtol = {gtol:.3g}."
        )
    message = (_FIT_MESSAGES if fit else _MESSAGES)[status]
    return message.format(value=value, gradient=gradient, nit=nit, nfev=nfev)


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
    {
        Status.CONVERGED: (
            "Converged: the residual, {residual:.3g}, is within the tolerance of {tolerance:.3g}."
        ),
        Status.MAX_ITERATIONS: (
            "Reached maxiter after {nit} steps. "
            + _SHORT
            + " Raise maxiter, or use a preconditioner."
        ),
        Status.MAX_TIME: "Reached maxtime after {nit} steps. "
        + _SHORT
        + " Call again from result.x.",
        Status.STOPPED: "The callback stopped the solve after {nit} steps. " + _SHORT,
        Status.STAGNATION: (
            "Stagnation: rounding keeps the residual from falling further. "
            + _SHORT
            + " Raise rtol, or use float64 if this was float32."
        ),
        Status.INDEFINITE_MATRIX: (
            "The matrix is not positive definite: {evidence}. " + _SHORT + " Try MINRES instead."
        ),
        Status.INDEFINITE_PRECONDITIONER: (
            "The preconditioner is not positive definite: r·M⁻¹r is NaN, or not above 0. " + _SHORT
        ),
        Status.INCONSISTENT: (
            "The system is inconsistent: A is singular to working precision, and b is not in its "
            "range. " + _SHORT + " Remove the null space's part from b, regularise A, "
            "or precondition it if it is only badly scaled."
        ),
        Status.NOT_FINITE: "A product with A, or x itself, is not finite. " + _SHORT,
    }
)


def explain_solve(status: Status, solver: core.Solver, bad_diagonal: int) -> str:
    evidence = "a direction d has d·Ad < 0"
    if bad_diagonal >= 0:
        evidence = f"A[{bad_diagonal}, {bad_diagonal}] is not above 0"
    message = _SOLVE_MESSAGES[status].format(
        residual=solver.confirmed_norm,
        tolerance=solver.tolerance,
        nit=solver.nit,
        evidence=evidence,
    )
    if status == Status.CONVERGED and solver.nit == 0:
        return message + " The start already passed, so no step was taken."
    return message
