"""Relaxes a Lennard-Jones cluster, with an (N, 3) array and a Numba objective; then looks for the
best one with SciPy's basin hopping.
"""

import time

import numba
import numpy as np
from numba import types
from scipy.optimize import basinhopping

import conjgrad
import conjgrad.scipy

doubles = types.CPointer(types.float64)


@numba.cfunc(types.float64(types.int64, doubles, doubles, types.voidptr))
def lennard_jones(size, coordinates, gradient, _):
    x, g = numba.carray(coordinates, (size // 3, 3)), numba.carray(gradient, (size // 3, 3))
    g[:] = energy = 0.0
    for i in range(len(x)):
        for j in range(i):
            square = (x[i, 0] - x[j, 0]) ** 2 + (x[i, 1] - x[j, 1]) ** 2 + (x[i, 2] - x[j, 2]) ** 2
            sixth = 1 / square**3
            energy += 4 * sixth * (sixth - 1)
            pull = 24 * sixth * (1 - 2 * sixth) / square
            for axis in range(3):
                g[i, axis] += pull * (x[i, axis] - x[j, axis])
                g[j, axis] -= pull * (x[i, axis] - x[j, axis])
    return energy


def jostled_cube(atoms: int, seed: int) -> np.ndarray:
    sites = np.indices((int(np.ceil(atoms ** (1 / 3))),) * 3).reshape(3, -1).T[:atoms]
    return 1.1 * sites + np.random.default_rng(seed).uniform(0, 0.2, (atoms, 3))


energy = conjgrad.Compiled(lennard_jones)
for method in ("cg", "lbfgs"):
    start = time.perf_counter()
    # The cap keeps a step from carrying one atom through another.
    runs = [
        conjgrad.minimize(energy, jostled_cube(64, seed), method=method, max_step=0.3)
        for seed in range(50)
    ]
    milliseconds = 1e3 * (time.perf_counter() - start) / len(runs)
    calls, minima = np.mean([run.nfev for run in runs]), sum(run.success for run in runs)
    print(
        f"{method:5}  64 atoms: {minima} of 50 converged, {calls:.0f} calls, {milliseconds:.1f} ms"
    )

local = {"method": conjgrad.scipy.method, "options": {"max_step": 0.3}}
best = basinhopping(energy, jostled_cube(13, 0).ravel(), 200, minimizer_kwargs=local, seed=0)
print(f"13 atoms: {best.fun:.6f}, where the icosahedron has -44.326801")
