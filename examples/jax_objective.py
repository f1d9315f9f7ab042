"""The soap film that spans a wavy wire, with the gradient from JAX."""

import time

import jax
import jax.numpy as jnp
import numpy as np

import conjgrad

jax.config.update("jax_enable_x64", True)  # or else JAX rounds x to float32

SIDE = 128
edge = np.linspace(0, 1, SIDE)
wire = jnp.asarray(0.3 * np.sin(2 * np.pi * edge)[:, None] * np.cos(3 * np.pi * edge))


def area(heights: jax.Array) -> jax.Array:
    film = wire.at[1:-1, 1:-1].set(heights) * (SIDE - 1)
    along, across = jnp.diff(film, axis=0), jnp.diff(film, axis=1)
    lower, upper = along[:, :-1] ** 2 + across[:-1] ** 2, along[:, 1:] ** 2 + across[1:] ** 2
    return jnp.mean(jnp.sqrt(1 + lower) + jnp.sqrt(1 + upper)) / 2


objective = jax.jit(jax.value_and_grad(area))
flat = np.zeros((SIDE - 2, SIDE - 2))
objective(flat)  # compiles it

for method in ("cg", "lbfgs"):
    start = time.perf_counter()
    result = conjgrad.minimize(objective, flat, jac=True, method=method)
    seconds = time.perf_counter() - start
    print(
        f"{method:5}  {result.status}  area {result.fun:.8f}  {result.nfev} calls  {seconds:.2f} s"
    )
