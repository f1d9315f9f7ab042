"""Times PETSc on a saved system, and prints JSON. It runs in PETSc's own environment.

python petsc_worker.py FOLDER step BLOCK_SIZE
python petsc_worker.py FOLDER solve BLOCK_SIZE SECONDS
"""

import json
import sys
import time
from pathlib import Path
from typing import Any

import numpy as np
from petsc4py import PETSc
from scipy import sparse

STEPS = 60


def distributed(A: Any, b: np.ndarray, block: int) -> tuple[Any, Any]:
    world, nodes = PETSc.COMM_WORLD, b.size // block
    first, last = (block * (nodes * rank // world.size) for rank in (world.rank, world.rank + 1))
    rows = A[first:last]
    indices = (array.astype(PETSc.IntType) for array in (rows.indptr, rows.indices))
    sizes = ((last - first, b.size),) * 2
    matrix = PETSc.Mat().createAIJ(sizes, bsize=block, csr=(*indices, rows.data))
    matrix.setOption(PETSc.Mat.Option.SPD, True)
    rhs = matrix.createVecRight()
    rhs.array[:] = b[first:last]
    return matrix, rhs


def conjugate_gradients(matrix: Any, preconditioner: str) -> Any:
    solver = PETSc.KSP().create()
    solver.setType("cg")
    solver.getPC().setType(preconditioner)
    solver.setOperators(matrix)
    return solver


def step_seconds(matrix: Any, rhs: Any) -> float:
    solver, x, times = conjugate_gradients(matrix, "none"), rhs.duplicate(), []
    solver.setNormType(PETSc.KSP.NormType.NATURAL)  # the one that costs no extra pass
    solver.setTolerances(rtol=0, atol=0, divtol=1e300, max_it=STEPS)
    for _ in range(4):
        start = time.perf_counter()
        solver.solve(rhs, x)
        times.append((time.perf_counter() - start) / solver.getIterationNumber())
    return min(times)


def solve_seconds(matrix: Any, rhs: Any, preconditioner: str, limit: float) -> dict[str, Any]:
    """Set-up included; the matrix's assembly is not."""

    def watch(*_: Any) -> None:
        if time.perf_counter() - start > limit:
            solver.setConvergedReason(PETSc.KSP.ConvergedReason.DIVERGED_MAX_IT)
            solver.setTolerances(max_it=1)

    x, start = rhs.duplicate(), time.perf_counter()
    solver = conjugate_gradients(matrix, preconditioner)
    solver.setNormType(PETSc.KSP.NormType.UNPRECONDITIONED)
    solver.setTolerances(rtol=1e-8, atol=0, divtol=1e300, max_it=200_000)
    if rhs.size > 20_000:  # on small systems a call into Python would slow the steps
        solver.setMonitor(watch)
    solver.solve(rhs, x)
    seconds, steps = time.perf_counter() - start, solver.getIterationNumber()
    solver.destroy()
    residual = (rhs - matrix * x).norm() / rhs.norm()
    return {"seconds": seconds, "steps": steps, "solved": bool(residual <= 1.1e-8)}


def main(folder: str, task: str, block: str, limit: str = "inf") -> None:
    A, b = sparse.load_npz(Path(folder, "A.npz")), np.load(Path(folder, "b.npy"))
    matrix, rhs = distributed(A, b, int(block))
    report: dict[str, Any] = {}
    if task == "step":
        for layout in ("aij", "sell", "sbaij", "baij"):
            converted = matrix.convert(layout, out=PETSc.Mat())
            report[layout] = step_seconds(converted, rhs)
            converted.destroy()
    else:
        for name in ("jacobi", "icc", "gamg"):
            runs = [solve_seconds(matrix, rhs, name, float(limit))]
            while len(runs) < 5 and sum(run["seconds"] for run in runs) < 1:
                runs.append(solve_seconds(matrix, rhs, name, float(limit)))
            report[name] = min(runs, key=lambda run: run["seconds"])
    PETSc.Sys.Print(json.dumps(report))


if __name__ == "__main__":
    main(*sys.argv[1:])
