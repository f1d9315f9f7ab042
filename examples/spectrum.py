"""Fits two overlapping lines on a baseline, with named parameters, bounds and error bars."""

import numpy as np

import conjgrad

wavelength = np.linspace(587, 592, 200)  # nm


def spectrum(p):
    offsets = (wavelength - p["centre"][:, None]) / p["width"]
    return p["height"] @ (1 / (1 + offsets**2)) + p["baseline"]


truth = {
    "height": np.array([900, 450]),
    "centre": np.array([589.0, 589.6]),
    "width": 0.25,
    "baseline": 40,
}
counts = np.random.default_rng(0).poisson(spectrum(truth))

fit = conjgrad.least_squares(
    lambda p: (spectrum(p) - counts) / np.sqrt(counts),
    {"height": [500, 500], "centre": [588.8, 589.8], "width": 0.5, "baseline": 40},
    bounds=({"height": 0, "width": 0.01, "baseline": 40}, {"baseline": 40}),  # a known baseline
    absolute_sigma=True,
)
print(fit)
assert fit.success
assert np.all(np.abs(fit.x["centre"] - truth["centre"]) < 4 * fit.stderr["centre"])
