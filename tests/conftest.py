import subprocess
import sys
import textwrap
from pathlib import Path

import pytest

pytest.register_assert_rewrite("surfaces")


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
