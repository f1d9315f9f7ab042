import shutil
import subprocess
import sys
import sysconfig
import textwrap
from pathlib import Path

import pytest

pytest.register_assert_rewrite("surfaces")


@pytest.fixture
def mpiexec():
    """Runs a script on some ranks of this machine; returns its output."""

    def run(ranks, script):
        launcher = shutil.which("mpiexec", path=sysconfig.get_path("scripts")) or "mpiexec"
        # With -m mpi4py, an uncaught exception aborts the job instead of hanging it.
        command = [launcher, "-n", str(ranks), sys.executable, "-m", "mpi4py", script]
        done = subprocess.run(command, capture_output=True, text=True, timeout=240)
        assert done.returncode == 0, done.stderr
        return done.stdout

    return run


@pytest.fixture
def run_python():
    """Runs a script in a fresh interpreter that can import the test helpers; returns its output."""

    def run(script, **options):
        done = subprocess.run(
            [sys.executable, "-c", textwrap.dedent(script)],
            **{"cwd": Path(__file__).parent, **options},
            capture_output=True,
            text=True,
            timeout=120,
        )
        assert done.returncode == 0, done.stderr
        return done.stdout.strip()

    return run
