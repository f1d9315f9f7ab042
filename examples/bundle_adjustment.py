"""Refines 20 cameras and 2,000 points together, from their images and the Jacobian's pattern."""

import numpy as np
from scipy import sparse
from scipy.spatial.transform import Rotation

import conjgrad

random = np.random.default_rng(0)
truth = {
    "cameras": random.normal([0, 0, 0, 0, 0, 10], [0.2, 0.2, 0.2, 2, 2, 1], (20, 6)),
    "points": random.standard_normal((2000, 3)),
}
camera, point = random.random((2000, 20)).argsort()[:, :5].ravel(), np.repeat(np.arange(2000), 5)


def project(p):
    """Each camera is a rotation vector and a translation."""
    poses = p["cameras"][camera]
    local = Rotation.from_rotvec(poses[:, :3]).apply(p["points"][point]) + poses[:, 3:]
    return 800 * local[:, :2] / local[:, 2:]


pixels = project(truth) + 0.5 * random.standard_normal((point.size, 2))
start = {name: value + 0.03 * random.standard_normal(value.shape) for name, value in truth.items()}
blocks = [
    sparse.kron(
        sparse.eye_array(len(value), format="csr")[index], np.ones((2, value.shape[1])), "csr"
    )
    for value, index in zip(truth.values(), (camera, point), strict=True)
]

fit = conjgrad.least_squares(
    lambda p: project(p) - pixels, start, jac_sparsity=sparse.hstack(blocks)
)
print(f"{fit.status} after {fit.nfev} calls; the error is {fit.fun.std():.2f} pixels")
assert fit.success
assert fit.fun.std() < 0.5
