"""Steepest descent zigzags; conjugate gradients do not. Saves zigzag.png."""

from collections.abc import Callable

import matplotlib.pyplot as plt
import numpy as np

import conjgrad
import conjgrad.plot

Surface = Callable[[np.ndarray], tuple[float, np.ndarray]]


def bowl(w: np.ndarray) -> tuple[float, np.ndarray]:
    return 20 * w[0] ** 2 + w[1] ** 2, np.array([40 * w[0], 2 * w[1]])


def well(w: np.ndarray) -> tuple[float, np.ndarray]:
    exponent = -5 * w[0] ** 2 - w[1] ** 2
    return -np.expm1(exponent), np.exp(exponent) * np.array([10 * w[0], 2 * w[1]])


def stop_when_low(state: conjgrad.State) -> None:
    if np.sqrt(state.fun) < 1e-6:
        raise StopIteration


def draw(ax: plt.Axes, surface: Surface, start: list[float], restart: int | None) -> None:
    methods = {
        "steepest descent": conjgrad.SteepestDescent("exact"),
        "conjugate gradients": conjgrad.CG("polak-ribiere", "exact", restart),
    }
    runs = [
        conjgrad.minimize(
            surface, start, jac=True, method=method, callback=stop_when_low, history="path"
        )
        for method in methods.values()
    ]
    labels = [f"{name}, {run.nit} steps" for name, run in zip(methods, runs, strict=True)]
    conjgrad.plot.path(surface, *runs, ax=ax, labels=labels)
    ax.set(xlabel="$w_1$", ylabel="$w_2$")


def shade_convex_region(ax: plt.Axes) -> None:
    """The well's Hessian is positive definite where 5 w₁² + w₂² < ½."""
    angle = np.linspace(0, 2 * np.pi, 200)
    ax.autoscale(False)
    outline = np.sqrt(0.1) * np.cos(angle), np.sqrt(0.5) * np.sin(angle)
    ax.fill(*outline, color="tab:green", alpha=0.15, label="Hessian positive definite")


figure, axes = plt.subplots(1, 3, figsize=(13, 4.6), layout="constrained")
draw(axes[0], bowl, [1, 2], None)
draw(axes[1], well, [0.2, 0.5], 2)
draw(axes[2], well, [1, 2], None)
axes[0].set_title("$20 w_1^2 + w_2^2$")
for ax, where in zip(axes[1:], ("near", "far"), strict=True):
    ax.set_title(rf"$1 - \exp(-5 w_1^2 - w_2^2)$, from {where}")
    shade_convex_region(ax)
for ax in axes:
    ax.legend(loc="lower right", fontsize="small")
figure.savefig("zigzag.png", dpi=90)
