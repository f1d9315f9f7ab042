"""A multilayer perceptron, forward and backward."""

from itertools import pairwise

import numpy as np
from scipy.special import expit, log_softmax, xlogy

# Each activation, and its derivative in terms of its output.
ACTIVATIONS = {
    "identity": (lambda z: z, np.ones_like),
    "logistic": (expit, lambda a: a * (1 - a)),
    "tanh": (np.tanh, lambda a: 1 - a**2),
    "relu": (lambda z: np.maximum(z, 0), lambda a: a > 0),
}

# Each loss's prediction, and its terms.
LOSSES = {
    "squared": (lambda z: z, lambda z, y: (z - y) ** 2 / 2),
    "cross-entropy": (lambda z: np.exp(log_softmax(z, 1)), lambda z, y: -y * log_softmax(z, 1)),
    "binary-cross-entropy": (expit, lambda z, y: np.logaddexp(0, z) - y * z),
    "poisson": (np.exp, lambda z, y: xlogy(y, y) - y * z + np.exp(z) - y),
}


def matrices(layers, w):
    """Each has the biases as its last row."""
    shapes = [(inputs + 1, outputs) for inputs, outputs in pairwise(layers)]
    parts = np.split(w, np.cumsum([rows * columns for rows, columns in shapes])[:-1])
    return [part.reshape(shape) for part, shape in zip(parts, shapes, strict=True)]


def forward(net, w, X):
    """The inputs, each hidden layer's outputs, and the last layer's sums."""
    values = [X]
    for matrix in matrices(net.layers, w):
        sums = values[-1] @ matrix[:-1] + matrix[-1]
        hidden = len(values) < len(net.layers) - 1
        values.append(ACTIVATIONS[net.activation][0](sums) if hidden else sums)
    return values


def loss_and_gradient(net, w, X, y, l2=0.0, sample_weight=None):
    weights = np.ones(len(X)) if sample_weight is None else sample_weight
    shares = (weights / weights.sum())[:, np.newaxis]
    *values, z = forward(net, w, X)
    predict, terms = LOSSES[net.loss]
    loss, error, gradients = np.sum(shares * terms(z, y)), shares * (predict(z) - y), []
    for matrix, inputs in zip(matrices(net.layers, w)[::-1], values[::-1], strict=True):
        loss += l2 / 2 * np.sum(matrix[:-1] ** 2)
        gradients[:0] = [inputs.T @ error + l2 * matrix[:-1], error.sum(axis=0)]
        error = error @ matrix[:-1].T * ACTIVATIONS[net.activation][1](inputs)
    return loss, np.concatenate(gradients, axis=None)
