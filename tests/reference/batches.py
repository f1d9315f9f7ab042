"""Descent on batches, each a generator of iterates. `gradient(x, rows)` is a mean over the rows."""

import numpy as np


def in_order(rows, size, epochs):
    return [np.arange(first, min(first + size, rows)) for first in range(0, rows, size)] * epochs


def gradient_descent(gradient, x, batches, rate, momentum=0.0, nesterov=False, decay=0.0):
    velocity = np.zeros_like(x)
    for k, rows in enumerate(batches):
        descent = -rate / (1 + decay * k) * gradient(x, rows)
        velocity = momentum * velocity + descent
        x = x + (momentum * velocity + descent if nesterov else velocity)
        yield x


def adam(gradient, x, batches, rate, beta1=0.9, beta2=0.999, epsilon=1e-8, decay=0.0):
    mean = square = np.zeros_like(x)
    for k, rows in enumerate(batches):
        g = gradient(x, rows)
        mean = beta1 * mean + (1 - beta1) * g
        square = beta2 * square + (1 - beta2) * g**2
        root = np.sqrt(square / (1 - beta2 ** (k + 1)))
        x = x - rate / (1 + decay * k) * mean / (1 - beta1 ** (k + 1)) / (root + epsilon)
        yield x
