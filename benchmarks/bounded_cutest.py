"""Points evaluated to reach a projected gradient of 1e-6, on S2MPJ's small bounded problems."""

import warnings
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from typing import Any

import numpy as np
from optiprofiler.problem_libs.s2mpj import s2mpj_load, s2mpj_select
from scipy.optimize import Bounds

from cutest import points_needed
from problems import Array
from solvers import lbfgsb, ours
from tables import print_header, print_row

SOLVERS = {
    "conjgrad CG": ours,
    "conjgrad L-BFGS": partial(ours, method="lbfgs"),
    "L-BFGS-B": lbfgsb,
}


def counts(name: str) -> list[float]:
    warnings.simplefilter("ignore")
    problem = s2mpj_load(name)
    bounds = Bounds(problem.xl, problem.xu)

    def evaluate(x: Array) -> tuple[float, Array]:
        return problem.fun(x), problem.grad(x)

    def project(x: Array, gradient: Array) -> Any:
        return np.clip(x - gradient, bounds.lb, bounds.ub) - x

    x0 = np.clip(problem.x0, bounds.lb, bounds.ub)
    return [
        points_needed(partial(solver, bounds=bounds), evaluate, x0, project)
        for solver in SOLVERS.values()
    ]


def main() -> None:
    names = s2mpj_select({"ptype": "b", "maxdim": 100})
    with ProcessPoolExecutor() as pool:
        points = np.array(list(pool.map(counts, names)))
    print_header(f"CUTEst with bounds, {len(names)} problems", ["", *SOLVERS])
    print_row(["Solved", *np.isfinite(points).sum(axis=0)])
    means = np.exp(np.nanmean(np.log(points / points[:, -1:]), axis=0))
    print_row(["Points against L-BFGS-B", *(f"{mean:.2f}" for mean in means)])
