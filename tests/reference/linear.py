"""Iterations for Ax = b, each a generator of iterates. `precondition` applies M⁻¹."""

import numpy as np


def steepest_descent(A, b, x, precondition=np.copy):
    while True:
        r = b - A @ x
        z = precondition(r)
        x = x + np.vdot(r, z) / np.vdot(z, A @ z) * z
        yield x


def conjugate_gradient(A, b, x, precondition=np.copy):
    r = b - A @ x
    d = z = precondition(r)
    while True:
        rz, Ad = np.vdot(r, z), A @ d
        step = rz / np.vdot(d, Ad)
        x, r = x + step * d, r - step * Ad
        yield x
        z = precondition(r)
        d = z + np.vdot(r, z) / rz * d
