"""What each preconditioner should be, on dense matrices in plain NumPy."""

import numpy as np


def _aggregates(A):
    """Roots in order whose strong neighbours are all free; the rest join their strongest link."""
    links = np.maximum(-A, 0)
    strongest = links.max(axis=1)
    strong = links >= 0.25 * np.sqrt(np.outer(strongest, strongest))
    roots = np.full(len(A), -1)
    for i in range(len(A)):
        if roots[i] < 0 and strong[i].any() and np.all(roots[strong[i]] < 0):
            roots[strong[i]] = roots[i] = i
    joined = np.where(roots >= 0, roots, roots[np.argmax(links * (roots >= 0), axis=1)])
    return joined[:, None] == np.unique(joined)


def two_grid(A, radius=2.0):
    """M⁻¹ of smoothed aggregation, for a diagonally dominant matrix with only strong links."""
    scale = 1 / np.sqrt(np.diag(A))
    A, identity = scale[:, None] * A * scale, np.eye(len(A))
    P = (identity - 1.5 / radius * A) @ (_aggregates(A) / scale[:, None])
    roots = radius * (1.15 + 0.85 * np.cos(np.pi * np.array([0.25, 0.75]))) / 2
    smoother = (identity - A / roots[0]) @ (identity - A / roots[1])
    error = smoother @ (identity - P @ np.linalg.solve(P.T @ A @ P, P.T @ A)) @ smoother
    return scale[:, None] * ((identity - error) @ np.linalg.inv(A)) * scale
