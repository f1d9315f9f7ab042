"""Total-variation denoising of a picture with a million pixels, each of them a variable."""

import time

import numpy as np
from numpy.typing import NDArray

import conjgrad

Image = NDArray[np.float64]


def energy(image: Image, noisy: Image) -> tuple[float, Image]:
    """Misfit plus the smoothed length of the image's gradient."""
    down = np.diff(image, axis=0, append=image[-1:])
    right = np.diff(image, axis=1, append=image[:, -1:])
    length = np.sqrt(down**2 + right**2 + 1e-4)
    misfit = image - noisy
    spread = np.diff(down / length, axis=0, prepend=0) + np.diff(right / length, axis=1, prepend=0)
    return 0.5 * np.sum(misfit**2) + 0.15 * length.sum(), misfit - 0.15 * spread


rows, columns = np.mgrid[-1:1:1000j, -1:1:1000j]
clean = (np.hypot(rows, columns) < 0.6) + 0.5 * (rows > columns)
noisy = clean + np.random.default_rng(0).normal(0, 0.1, clean.shape)

start = time.perf_counter()
result = conjgrad.minimize(energy, noisy, args=(noisy,), jac=True, progress=True)
print(result.message)
print(f"{result.x.size:,} weights, {result.nfev} evaluations, {time.perf_counter() - start:.1f} s")
print(f"RMS error: {np.std(noisy - clean):.3f} before, {np.std(result.x - clean):.3f} after")
