"""Times TAO's lmvm on a large problem, and prints JSON. It runs in PETSc's own environment.

python tao_worker.py MODULE PROBLEM SEED GTOL SECONDS
"""

import json
import sys
import time
from importlib import import_module
from typing import Any

import numpy as np
from petsc4py import PETSc


def main(module: str, name: str, seed: str, gtol: str, seconds: str) -> None:
    problem = getattr(import_module(module), name)(np.random.default_rng(int(seed)))
    x, tao, calls = PETSc.Vec().createWithArray(problem.x0.copy()), PETSc.TAO().create(), []

    def evaluate(_: Any, at: Any, gradient: Any) -> float:
        calls.append(0)
        value, gradient.array[:] = problem.objective(at.array_r)
        return value

    def test(tao: Any) -> None:
        reached = tao.getGradient()[0].norm(PETSc.NormType.NORM_INFINITY) <= float(gtol)
        if reached or time.perf_counter() - start > float(seconds):
            tao.setConvergedReason(PETSc.TAO.ConvergedReason.CONVERGED_USER)

    tao.setType("lmvm")
    tao.setObjectiveGradient(evaluate, x.duplicate())
    tao.setConvergenceTest(test)
    tao.setTolerances(0, 0, 0)
    tao.setMaximumIterations(10**6)
    tao.setMaximumFunctionEvaluations(10**6)
    start = time.perf_counter()
    tao.solve(x)
    elapsed = time.perf_counter() - start
    print(json.dumps([elapsed, len(calls), float(np.abs(problem.objective(x.array)[1]).max())]))


if __name__ == "__main__":
    main(*sys.argv[1:])
