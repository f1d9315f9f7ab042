"""Batch, mini-batch and stochastic descent fit a line at the same rate. Saves batches.png."""

import matplotlib.pyplot as plt
import numpy as np

import conjgrad
import conjgrad.plot

random = np.random.default_rng(0)
t = random.uniform(-0.5, 2, 100)
y = 1.5 * t - 1 + 0.4 * random.standard_normal(t.size)


def residuals(line: np.ndarray, t: np.ndarray = t, y: np.ndarray = y) -> np.ndarray:
    return line[0] * t + line[1] - y


sizes = {"stochastic": 1, "mini-batches of 10": 10, "batch": t.size}
runs = [
    conjgrad.least_squares(
        residuals,
        [-1.0, -2.5],
        data=(t, y),
        method=conjgrad.GradientDescent(rate=0.08),
        batch_size=size,
        epochs=20,
        seed=0,
        history="path",
    )
    for size in sizes.values()
]

figure, (paths, costs) = plt.subplots(1, 2, figsize=(11, 4.4), layout="constrained")
conjgrad.plot.path(residuals, *runs, ax=paths, labels=list(sizes))
paths.set(title="Twenty epochs", xlabel="slope", ylabel="intercept")
for run, name in zip(runs, sizes, strict=True):
    whole_costs = [np.sum(residuals(line) ** 2) / 2 for line in run.history.x]
    costs.semilogy(np.linspace(0, 20, run.nit + 1), whole_costs, label=name)
costs.set(title="Small batches arrive sooner, but never settle", xlabel="epoch", ylabel="cost")
costs.legend()
figure.savefig("batches.png", dpi=90)
