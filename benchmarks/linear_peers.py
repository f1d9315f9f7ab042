"""Runs the peers that are not Python packages of this environment: PETSc, CHOLMOD and Eigen."""

import contextlib
import json
import os
import signal
import subprocess
import tempfile
from pathlib import Path
from typing import Any

import numpy as np
from scipy import sparse

from matrices import Matrix
from problems import Array

HERE = Path(__file__).parent


def reports(
    worker: str, ranks: int, A: Matrix, b: Array, *arguments: object, timeout: float = 600
) -> list[dict[str, Any]]:
    """What a worker has printed by the time that it ends or is stopped.

    CONJGRAD_PEERS names an environment with petsc4py, scikit-sparse, SciPy and mpiexec.
    """
    programs = Path(os.environ["CONJGRAD_PEERS"], "bin")
    launcher = [programs / "mpiexec", "-n", str(ranks)] if ranks > 1 else []
    settings = {"OMPI_MCA_btl": "self,sm", "OMP_NUM_THREADS": str(2 // ranks), "PYTHONPATH": ""}
    with tempfile.TemporaryDirectory() as folder, Path(folder, "log").open("w+") as log:
        sparse.save_npz(Path(folder, "A.npz"), A, compressed=False)
        np.save(Path(folder, "b.npy"), b)
        command = [*launcher, programs / "python", HERE / worker, folder, *map(str, arguments)]
        with subprocess.Popen(
            command, stdout=log, env={**os.environ, **settings}, start_new_session=True
        ) as process:
            with contextlib.suppress(subprocess.TimeoutExpired):
                if process.wait(timeout):
                    raise subprocess.CalledProcessError(process.returncode, command)
            if process.returncode is None:
                os.killpg(process.pid, signal.SIGTERM)
        log.seek(0)
        return [json.loads(line) for line in log if line.startswith("{")]


def eigen_step_seconds(A: Matrix, b: Array) -> float:
    with tempfile.TemporaryDirectory() as folder:
        program = Path(folder, "eigen_step")
        flags = ["-O3", "-DNDEBUG", "-march=native", "-fopenmp", "-I/usr/include/eigen3", "-w"]
        subprocess.run(["c++", *flags, HERE / "eigen_step.cpp", "-o", program], check=True)
        arrays = (np.int32([b.size, A.nnz]), A.indptr, A.indices, A.data, b)
        return float(subprocess.check_output([program], input=b"".join(map(bytes, arrays))))
