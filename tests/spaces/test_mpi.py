import re
from pathlib import Path

import pytest

from conjgrad import minimize

HERE = Path(__file__).parent


@pytest.mark.parametrize("ranks", [1, 2, 3])
def test_ranks_agree_with_the_serial_result_and_end_together(mpiexec, ranks):
    script = HERE / "on_ranks.py"
    assert mpiexec(ranks, script).split() == re.findall(r"def (check_\w+)", script.read_text())


@pytest.mark.parametrize(
    "script", sorted(HERE.parents[1].glob("examples/mpi/*.py")), ids=lambda path: path.stem
)
def test_each_example_prints_the_same_on_one_rank_and_on_two(mpiexec, script):
    assert mpiexec(1, script) == mpiexec(2, script) != ""


def test_comm_must_be_a_communicator():
    with pytest.raises(TypeError, match="mpi4py communicator"):
        minimize(lambda x: (x @ x, 2 * x), [1.0], jac=True, comm="world")


def test_distributed_multigrid_takes_about_the_steps_of_one_rank(mpiexec):
    script = Path(__file__).with_name("distributed_solves.py")
    one, *others = (int(mpiexec(ranks, script)) for ranks in (1, 2, 4))
    assert max(others) <= 1.5 * one
