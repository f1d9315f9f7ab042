import copy
import inspect
import io

import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose

import conjgrad
from conjgrad import CG, Status
from conjgrad.torch import LBFGS, Optimizer

KINDS = pytest.mark.parametrize(
    "make",
    [Optimizer, LBFGS, lambda params, **options: Optimizer(params, CG("hager-zhang"), **options)],
    ids=["cg", "lbfgs", "hager-zhang"],
)


class Task:
    def __init__(self, make, dtype=torch.float64, **options):
        torch.manual_seed(0)
        layers = torch.nn.Linear(2, 12), torch.nn.Tanh(), torch.nn.Linear(12, 1)
        self.model = torch.nn.Sequential(*layers).to(dtype)
        self.X = torch.randn(100, 2, dtype=dtype)
        self.y = torch.sin(self.X[:, :1]) * self.X[:, 1:]
        self.optimizer = make(self.model.parameters(), **options)
        self.points = []

    def x(self):
        return torch.nn.utils.parameters_to_vector(self.model.parameters()).detach()

    def loss(self):
        return torch.nn.functional.mse_loss(self.model(self.X), self.y)

    def closure(self):
        self.points.append(self.x())
        self.optimizer.zero_grad()
        loss = self.loss()
        loss.backward()
        return loss

    def steps(self, count):
        for _ in range(count):
            self.optimizer.step(self.closure)
        return self.x()


@KINDS
@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
def test_a_model_trains_by_pytorchs_conventions(make, dtype):
    task = Task(make, dtype)
    storage = [p.data_ptr() for p in task.model.parameters()]
    for _ in range(15):
        before, task.points = task.loss(), []
        assert torch.equal(task.optimizer.step(task.closure), before)
        result = task.optimizer.result
        assert any(torch.equal(task.x(), point) for point in task.points)
        assert (result.fun, result.nfev) == (task.loss().item(), len(task.points))
        assert_allclose(result.x, task.x())
        assert result.nit <= 20
    assert result.fun < 2e-3
    assert storage == [p.data_ptr() for p in task.model.parameters()]


def test_state_is_kept_between_calls():
    def make(params, max_iter):
        return Optimizer(params, CG(line_search="wolfe"), max_iter)

    assert torch.equal(Task(make, max_iter=1).steps(30), Task(make, max_iter=30).steps(1))


@KINDS
@pytest.mark.parametrize("change", ["data", "parameters", "frozen"])
def test_state_is_dropped_when_the_function_changes(make, change):
    task = Task(make, max_iter=5)
    task.steps(2)
    if change == "data":
        task.y[0] += 0.1
    elif change == "parameters":
        task.model[0].bias.data += 0.01
    else:
        task.model[0].bias.requires_grad_(False)
    fresh = copy.deepcopy(task)
    fresh.optimizer = make(fresh.model.parameters(), max_iter=5)
    assert torch.equal(task.steps(1), fresh.steps(1))


@KINDS
@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
def test_the_state_dict_round_trips(make, dtype):
    task, file = Task(make, dtype, max_iter=7), io.BytesIO()
    task.steps(2)
    torch.save((task.model.state_dict(), task.optimizer.state_dict()), file)
    copied, loaded = copy.deepcopy(task), Task(make, dtype, max_iter=1)
    file.seek(0)
    weights, state = torch.load(file, weights_only=True)
    loaded.model.load_state_dict(weights)
    loaded.optimizer.load_state_dict(state)
    loaded.optimizer.load_state_dict(loaded.optimizer.state_dict())
    expected = task.steps(2)
    assert torch.equal(loaded.steps(2), expected)
    assert torch.equal(copied.steps(2), expected)


def test_a_checkpoint_of_another_optimiser():
    theirs, ours = Task(torch.optim.LBFGS, max_iter=3), Task(LBFGS)
    theirs.steps(1)
    ours.optimizer.load_state_dict(theirs.optimizer.state_dict())
    assert torch.equal(ours.steps(1), Task(LBFGS, max_iter=3).steps(1))
    with pytest.raises(ValueError, match="another kind"):
        ours.optimizer.load_state_dict(Task(Optimizer).optimizer.state_dict())


@KINDS
def test_frozen_unused_complex_and_sparse_parameters(make):
    frozen, unused = torch.ones(2), torch.ones(3, requires_grad=True)
    wave = torch.zeros(2, dtype=torch.complex128, requires_grad=True)
    strided = torch.zeros(3, 2, dtype=torch.float64).T.requires_grad_()
    table = torch.nn.Embedding(4, 2, sparse=True, dtype=torch.float64)
    optimizer = make([frozen, unused, wave, strided, table.weight])

    def closure():
        optimizer.zero_grad()
        misses = wave - 1j * frozen, strided - torch.arange(3), table(torch.tensor([1])) - 5
        loss = sum(miss.abs().square().sum() for miss in misses)
        loss.backward()
        return loss

    for _ in range(3):
        optimizer.step(closure)
    assert optimizer.result.success
    assert frozen.tolist() + unused.tolist() == [1] * 5
    assert_allclose(wave.detach(), 1j)
    assert_allclose(strided.detach(), [[0, 1, 2]] * 2, atol=1e-7)
    assert_allclose(table.weight.detach()[1], 5)


def test_a_finished_run_costs_one_call_a_step():
    x = torch.tensor([-1.2, 1.0], dtype=torch.float64, requires_grad=True)
    optimizer = Optimizer([x], max_iter=500)

    def closure():
        x.grad = None
        loss = (1 - x[0]) ** 2 + 100 * (x[1] - x[0] ** 2) ** 2
        loss.backward()
        return loss

    optimizer.step(closure)
    optimizer.step(closure)
    assert (optimizer.result.status, optimizer.result.nfev) == (Status.CONVERGED, 1)
    assert_allclose(x.detach(), 1)


@KINDS
def test_an_exception_leaves_usable_parameters(make):
    task = Task(make)
    start = task.loss()

    def failing():
        if len(task.points) == 9:
            raise KeyError("mine")
        return task.closure()

    with pytest.raises(KeyError, match="mine"):
        task.optimizer.step(failing)
    interrupted = task.loss()
    assert interrupted < start
    assert any(torch.equal(task.x(), point) for point in task.points)
    task.steps(1)
    assert task.loss() < interrupted


def test_lbfgs_has_pytorchs_keywords_and_limits():
    ours, theirs = (inspect.signature(kind).parameters for kind in (LBFGS, torch.optim.LBFGS))
    assert {name: p.default for name, p in ours.items()} == {
        name: p.default for name, p in theirs.items()
    } | {"bounds": None}
    for options, status in [
        ({"max_iter": 3, "max_eval": 99}, Status.MAX_ITERATIONS),
        ({"max_eval": 6}, Status.MAX_EVALUATIONS),
        ({"tolerance_change": 1e-2}, Status.STOPPED),
        ({"tolerance_grad": 0.05}, Status.CONVERGED),
    ]:
        task = Task(LBFGS, **options)
        task.steps(1)
        assert task.optimizer.result.status == status
        assert len(task.points) < 15


def test_maximize_takes_the_steps_that_minimise_the_negative():
    down, up = Task(LBFGS), Task(LBFGS, maximize=True)
    up.loss = lambda: -Task.loss(up)
    assert torch.equal(up.steps(3), down.steps(3))
    assert up.optimizer.result.fun == up.loss().item() == -down.optimizer.result.fun
    assert_allclose(up.optimizer.result.jac, -down.optimizer.result.jac)
    assert torch.equal(up.loss(), up.optimizer.step(up.closure))


def test_misuse_is_named():
    x, y = torch.ones(2, requires_grad=True), torch.ones(2, requires_grad=True)
    with pytest.raises(ValueError, match="one group"):
        Optimizer([{"params": [x]}, {"params": [y]}])
    with pytest.raises(ValueError, match="history_size"):
        LBFGS([x], history_size=1000)
    with pytest.raises(ValueError, match="backward"):
        Optimizer([x]).step(x.sum)
    with pytest.raises(TypeError, match="return the loss"):
        Optimizer([x]).step(lambda: x.sum().backward())
    with pytest.raises(TypeError, match="closure"):
        Optimizer([x]).step(None)
    with pytest.raises(ValueError, match="must be finite"):
        Optimizer([x]).step(lambda: x.sum().backward() or np.nan)


def test_importing_conjgrad_imports_no_optional_library(run_python):
    script = """
        import sys, numpy
        before = set(sys.modules)
        import conjgrad
        imported = {name.partition(".")[0] for name in set(sys.modules) - before}
        print(*imported - sys.stdlib_module_names - {"numpy", "threadpoolctl"})
    """
    assert run_python(script) == conjgrad.__name__


@pytest.mark.parametrize(
    ("adapter", "library"),
    [("torch", "torch"), ("sklearn", "sklearn"), ("plot", "matplotlib"), ("scipy", "scipy")],
)
def test_a_missing_library_names_its_extra(run_python, adapter, library):
    script = f"""
        import sys
        sys.modules["{library}"] = None
        try:
            import conjgrad.{adapter}
        except ImportError as error:
            print(error)
    """
    assert f"'{adapter}' extra" in run_python(script)


def test_a_newer_format_is_refused():
    task = Task(LBFGS)
    task.steps(1)
    saved = task.optimizer.state_dict()
    saved["state"][0]["format"] += 1
    with pytest.raises(ValueError, match="newer conjgrad"):
        task.optimizer.load_state_dict(saved)
