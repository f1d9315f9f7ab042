"""Recovers a sky of stars from a blurred, noisy image. No pixel may be negative."""

import time

import numpy as np

import conjgrad

SIDE = 256
random = np.random.default_rng(0)
stars = random.exponential(5, (SIDE, SIDE)) * (random.random((SIDE, SIDE)) < 0.01)
frequencies = np.hypot(np.fft.fftfreq(SIDE)[:, None], np.fft.rfftfreq(SIDE))
optics = np.exp(-40 * frequencies**2)


def blur(image: np.ndarray) -> np.ndarray:
    return np.fft.irfft2(optics * np.fft.rfft2(image))


seen = blur(stars) + 0.005 * random.standard_normal(stars.shape)


def misfit(image: np.ndarray) -> tuple[float, np.ndarray]:
    errors = blur(image) - seen
    return np.sum(errors**2 + 1e-4 * image**2) / 2, blur(errors) + 1e-4 * image


for method, bounds in [("cg", None), ("cg", (0, None)), ("lbfgs", (0, None))]:
    start = time.perf_counter()
    result = conjgrad.minimize(
        misfit, np.zeros_like(seen), jac=True, method=method, bounds=bounds, gtol=1e-6
    )
    seconds = time.perf_counter() - start
    error = np.linalg.norm(result.x - stars) / np.linalg.norm(stars)
    print(
        f"{method:5}  bounds {bounds!s:9}  error {error:.0%}  {result.nfev} calls  {seconds:.2f} s"
    )
