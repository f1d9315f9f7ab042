"""Runs the peers that are not Python packages of this environment: PETSc and Eigen."""

import json
import os
import subprocess
import tempfile
from pathlib import Path
from typing import Any

import numpy as np
from scipy import sparse

from matrices import Matrix
from problems import Array

HERE = Path(__file__).parent


def petsc(A: Matrix, b: Array, ranks: int, *arguments: object) -> dict[str, Any]:
    """CONJGRAD_PETSC names an environment with petsc4py, SciPy and mpiexec."""
    programs = Path(os.environ["CONJGRAD_PETSC"], "bin")
    launcher = [programs / "mpiexec", "-n", str(ranks)] if ranks > 1 else []
    settings = {"OMPI_MCA_btl": "self,sm", "OMP_NUM_THREADS": "1", "PYTHONPATH": ""}
    with tempfile.TemporaryDirectory() as folder:
        sparse.save_npz(Path(folder, "A.npz"), A, compressed=False)
        np.save(Path(folder, "b.npy"), b)
        worker = [programs / "python", HERE / "petsc_worker.py", folder, *map(str, arguments)]
        printed = subprocess.check_output([*launcher, *worker], env={**os.environ, **settings})
    return json.loads(printed.splitlines()[-1])


def eigen_step_seconds(A: Matrix, b: Array) -> float:
    with tempfile.TemporaryDirectory() as folder:
        program = Path(folder, "eigen_step")
        flags = ["-O3", "-DNDEBUG", "-march=native", "-fopenmp", "-I/usr/include/eigen3", "-w"]
        subprocess.run(["c++", *flags, HERE / "eigen_step.cpp", "-o", program], check=True)
        arrays = (np.int32([b.size, A.nnz]), A.indptr, A.indices, A.data, b)
        return float(subprocess.check_output([program], input=b"".join(map(bytes, arrays))))
