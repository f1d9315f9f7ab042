"""Times PETSc on a saved system, and prints JSON. It runs in PETSc's own environment.

python petsc_worker.py FOLDER step BLOCK_SIZE
python petsc_worker.py FOLDER solve BLOCK_SIZE RTOL SECONDS
"""

import json
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
from petsc4py import PETSc
from scipy import sparse

STEPS = 60
BOOMERAMG = {
    "pc_type": "hypre",
    "pc_hypre_boomeramg_coarsen_type": "HMIS",
    "pc_hypre_boomeramg_interp_type": "ext+i",
    "pc_hypre_boomeramg_P_max": 4,
}
WAYS = {
    "BoomerAMG, aggressive": {**BOOMERAMG, "pc_hypre_boomeramg_agg_nl": 1},
    "BoomerAMG": BOOMERAMG,
    "GAMG": {"pc_type": "gamg"},
    "PETSc's ICC": {"pc_type": "bjacobi", "sub_pc_type": "icc"},
    "PETSc's Jacobi": {"pc_type": "jacobi"},
}


def distributed(A: Any, loads: np.ndarray, block: int) -> tuple[Any, Any]:
    world, nodes = PETSc.COMM_WORLD, A.shape[0] // block
    first, last = (block * (nodes * rank // world.size) for rank in (world.rank, world.rank + 1))
    rows = A[first:last]
    indices = (array.astype(PETSc.IntType) for array in (rows.indptr, rows.indices))
    sizes = ((last - first, A.shape[0]),) * 2
    matrix = PETSc.Mat().createAIJ(sizes, bsize=block, csr=(*indices, rows.data))
    matrix.setOption(PETSc.Mat.Option.SPD, True)
    return matrix, [
        PETSc.Vec().createWithArray(b[first:last].copy(), sizes[0], block) for b in loads
    ]


def conjugate_gradients(matrix: Any, options: dict[str, Any]) -> Any:
    solver = PETSc.KSP().create()
    solver.setType("cg")
    solver.setOptionsPrefix(prefix := f"way{len(options)}{options['pc_type']}_")
    for name, value in options.items():
        PETSc.Options(prefix)[name] = value
    solver.setFromOptions()
    solver.setOperators(matrix)
    return solver


def step_seconds(matrix: Any, rhs: Any) -> float:
    solver, x, times = conjugate_gradients(matrix, {"pc_type": "none"}), rhs.duplicate(), []
    solver.setNormType(PETSc.KSP.NormType.NATURAL)  # the one that costs no extra pass
    solver.setTolerances(rtol=0, atol=0, divtol=1e300, max_it=STEPS)
    for _ in range(4):
        start = time.perf_counter()
        solver.solve(rhs, x)
        times.append((time.perf_counter() - start) / solver.getIterationNumber())
    return min(times)


def seconds_for(matrix: Any, loads: list[Any], way: str, rtol: float, limit: float) -> list[float]:
    """For each load, with the set-up but not the assembly; infinite if it is not solved."""
    solver, x, times = conjugate_gradients(matrix, WAYS[way]), loads[0].duplicate(), []
    solver.setNormType(PETSc.KSP.NormType.UNPRECONDITIONED)

    def timed(call: Callable[[], object]) -> float:
        PETSc.COMM_WORLD.barrier()
        start = time.perf_counter()
        call()
        return PETSc.COMM_WORLD.tompi4py().allreduce(time.perf_counter() - start, max)

    set_up = timed(lambda: (solver.setUp(), solver.setUpOnBlocks()))
    # A few steps show how many fit within the limit.
    solver.setTolerances(rtol=rtol, atol=0, divtol=1e300, max_it=3)
    step = timed(lambda: solver.solve(loads[0], x)) / 4
    solver.setTolerances(max_it=int(max(2 * (limit - set_up) / step, 1)))
    for b in loads:
        seconds = set_up + timed(lambda b=b: solver.solve(b, x))
        times.append(seconds if (b - matrix * x).norm() <= 1.1 * rtol * b.norm() else np.inf)
    solver.destroy()
    return times


def main(folder: str, task: str, block: str, rtol: str = "0", seconds: str = "inf") -> None:
    A, given = sparse.load_npz(Path(folder, "A.npz")), np.load(Path(folder, "b.npy"))
    matrix, loads = distributed(A, given, int(block))
    if task == "step":
        layouts = ("aij", "sell", "sbaij", "baij")
        report = {
            name: step_seconds(matrix.convert(name, out=PETSc.Mat()), loads[0]) for name in layouts
        }
        return PETSc.Sys.Print(json.dumps(report))
    limit = float(seconds)
    # Multigrid's set-up can fill the memory on a graph with hubs, and cannot be stopped.
    hubs = np.diff(A.indptr).max() > 1000
    for way in (way for way in WAYS if not (hubs and "AMG" in way)):
        runs = [seconds_for(matrix, loads, way, float(rtol), limit)]
        while len(runs) < 5 and len(runs) * min(runs[0]) < min(0.5, len(runs) * limit):
            runs.append(seconds_for(matrix, loads, way, float(rtol), limit))
        times = np.min(runs, axis=0)
        limit = min(limit, 1.2 * times.max())
        PETSc.Sys.Print(json.dumps({way: times.tolist()}))


if __name__ == "__main__":
    main(*sys.argv[1:])
