import os
import shutil
import subprocess
import sys
import sysconfig
import textwrap
from pathlib import Path

import numpy as np
import pytest

pytest.register_assert_rewrite("surfaces")


@pytest.fixture(autouse=True)
def seeded():
    """For estimators with no `random_state`, and PyTorch's initial weights."""
    np.random.seed(0)  # noqa: NPY002
    if torch := sys.modules.get("torch"):
        torch.manual_seed(0)


def output_of(command, *, cwd=None, **variables):
    """Runs a process that can import the test helpers."""
    path = os.pathsep.join([str(Path(__file__).parent), *filter(None, [os.getenv("PYTHONPATH")])])
    env = {**os.environ, "PYTHONPATH": path, **variables}
    done = subprocess.run(command, cwd=cwd, env=env, capture_output=True, text=True, timeout=240)
    assert done.returncode == 0, done.stderr
    return done.stdout.strip()


@pytest.fixture
def mpiexec():
    """Runs a script on some ranks of this machine; returns its output."""

    def run(ranks, script):
        launcher = shutil.which("mpiexec", path=sysconfig.get_path("scripts")) or "mpiexec"
        # With -m mpi4py, an uncaught exception aborts the job instead of hanging it.
        command = [launcher, "-n", str(ranks), sys.executable, "-m", "mpi4py", script]
        # There may be more ranks than cores, so those that wait must not spin.
        return output_of(
            command,
            MPIR_CVAR_CH4_PROGRESS_THROTTLE="1",
            MPIR_CVAR_CH4_PROGRESS_THROTTLE_NO_PROGRESS_COUNT="16",
        )

    return run


@pytest.fixture
def run_python(request):
    """Runs a script in a fresh interpreter, in the test's folder; returns its output."""

    def run(script, **variables):
        command = [sys.executable, "-c", textwrap.dedent(script)]
        return output_of(command, cwd=request.path.parent, **variables)

    return run
