"""Four methods train three sigmoid units on a sine, from the same start. Saves sine_network.png."""

import matplotlib.pyplot as plt
import numpy as np

import conjgrad
import conjgrad.plot

x = np.linspace(0, 1, 50)
y = 0.5 + 0.5 * np.sin(2 * np.pi * x)
net = conjgrad.Network([1, 3, 1], activation="logistic")
objective, start = net.objective(x, y), net.initial_weights(seed=0)

methods = {
    "gradient descent": conjgrad.GradientDescent(rate=0.5),
    "with momentum": conjgrad.GradientDescent(rate=0.5, momentum=0.95),
    "steepest descent": conjgrad.SteepestDescent(),
    "conjugate gradients": conjgrad.CG(),
}
runs = [
    conjgrad.minimize(objective, start, method=method, maxiter=1000, history=True)
    for method in methods.values()
]

figure, (errors, fit, units) = plt.subplots(1, 3, figsize=(13, 4), layout="constrained")
conjgrad.plot.convergence(*runs, ax=errors, labels=list(methods)).set_title("Error")
fit.plot(x, y, ".", label="data")
fit.plot(x, net.predict(runs[-1].x, x), label="network")
fit.set(title="The fit by conjugate gradients", xlabel="x")
fit.legend()
units.plot(x, net.hidden_outputs(runs[-1].x, x)[0])
units.set(title="Its three hidden units", xlabel="x")
figure.savefig("sine_network.png", dpi=90)
