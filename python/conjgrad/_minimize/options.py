"""Checks the options that `minimize` and `least_squares` share, and names them for the core."""

from typing import Any

from conjgrad._base.arguments import Seed, count, flag, generator, number


def limits(
    gtol: object, maxiter: object, maxfev: object, maxtime: object, epochs: object
) -> dict[str, Any]:
    return {
        "gtol": None if gtol is None else number(gtol, "gtol"),
        "maxiter": None if maxiter is None else count(maxiter, "maxiter"),
        "maxfev": None if maxfev is None else count(maxfev, "maxfev", least=1),
        "maxtime": None if maxtime is None else number(maxtime, "maxtime"),
        "epochs": None if epochs is None else count(epochs, "epochs"),
    }


def batches(rows: int | None, batch_size: object, shuffle: object, seed: Seed) -> dict[str, Any]:
    shuffled = flag(shuffle, "shuffle")
    if batch_size is None:
        return {}
    return {
        "rows": rows,
        "batch_size": count(batch_size, "batch_size", least=1),
        "shuffle": shuffled,
        "seed": int(generator(seed).integers(2**63)) if shuffled else None,
    }
