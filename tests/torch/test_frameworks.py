"""What PyTorch's own LBFGS is used with."""

import copy
import io
import sys
from pathlib import Path

import pytest

from conftest import output_of

torch = pytest.importorskip("torch")
adapter = pytest.importorskip("conjgrad.torch")


def fitting(dtype=torch.float64, backward=torch.Tensor.backward, **options):
    torch.manual_seed(0)
    X = torch.randn(50, 4).to(dtype)
    model = torch.nn.Sequential(torch.nn.Linear(4, 5), torch.nn.Tanh(), torch.nn.Linear(5, 1)).to(
        dtype
    )
    optimizer = adapter.LBFGS(model.parameters(), **options)

    def closure():
        optimizer.zero_grad()
        loss = torch.nn.functional.mse_loss(model(X), X[:, :1] * X[:, 1:2])
        backward(loss)
        return loss

    return model, optimizer, closure


def test_two_data_parallel_processes_match_one(tmp_path):
    script = Path(__file__).with_name("data_parallel.py")
    steps, calls, error = output_of(
        [sys.executable, script, tmp_path / "store"], GLOO_SOCKET_IFNAME="lo"
    ).split()
    assert (steps, calls) == ("8", "0")
    assert float(error) < 1e-8


@pytest.mark.parametrize("unscaled", [False, True])
@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
def test_under_a_grad_scaler(unscaled, dtype):
    scaler = torch.amp.GradScaler("cpu", growth_interval=10**6)

    def backward(loss):
        scaler.scale(loss).backward()
        if unscaled:
            scaler.unscale_(optimizer)
            scaler.update()

    _, optimizer, closure = fitting(dtype, backward, max_iter=5, max_eval=99)
    _, plain, plain_closure = fitting(dtype, max_iter=5, max_eval=99)
    for _ in range(3):
        optimizer.step(closure), plain.step(plain_closure)
    assert optimizer.result.fun == pytest.approx(plain.result.fun, rel=1e-4)


def test_deepxde_trains_to_its_end(run_python):
    output = run_python(
        """
        import deepxde as dde, numpy as np, torch, conjgrad.torch

        torch.optim.LBFGS = conjgrad.torch.LBFGS
        dde.config.set_random_seed(0)
        dde.optimizers.set_LBFGS_options(maxiter=400)
        line = dde.geometry.Interval(-1, 1)
        ends = dde.icbc.DirichletBC(line, lambda x: 0, lambda x, on_boundary: on_boundary)
        equation = lambda x, y: dde.grad.hessian(y, x) + np.pi**2 * torch.sin(np.pi * x)
        data = dde.data.PDE(line, equation, ends, 16, 2)
        model = dde.Model(data, dde.nn.FNN([1, 12, 1], "tanh", "Glorot uniform"))
        model.compile("L-BFGS")
        model.train()
        x = np.linspace(-1, 1, 30)[:, None]
        print(type(model.opt).__module__, np.abs(model.predict(x) - np.sin(np.pi * x)).max())
        """,
        DDE_BACKEND="pytorch",
    )
    module, error = output.split()[-2:]
    assert module == "conjgrad.torch"
    assert float(error) < 1e-2


def test_the_counts_are_kept_and_clearing_them_starts_afresh():
    model, optimizer, closure = fitting(max_iter=6, max_eval=99)
    calls = []
    for _ in range(2):
        optimizer.step(lambda: (calls.append(0), closure())[1])
    counts = {"n_iter": 12, "func_evals": len(calls)}
    assert optimizer.state[next(model.parameters())] == counts
    assert counts.items() <= optimizer.state_dict()["state"][0].items()

    twin, fresh, twin_closure = fitting(max_iter=6, max_eval=99)
    twin.load_state_dict(model.state_dict())
    optimizer.state.clear()
    assert optimizer.state_dict()["state"] == {}
    optimizer.step(closure), fresh.step(twin_closure)
    assert optimizer.result.fun == fresh.result.fun
    assert optimizer.state_dict()["state"][0]["n_iter"] == 6


@pytest.mark.parametrize("bounds", [(-0.2, 0.2), ([-0.2, None, torch.full((5,), -0.2), -0.2], 0.2)])
def test_bounds(bounds):
    model, optimizer, closure = fitting(bounds=bounds, max_iter=200, tolerance_change=0)
    optimizer.step(closure)
    closure()
    assert optimizer.result.success
    for k, p in enumerate(model.parameters()):
        lower = -torch.inf if k == 1 and isinstance(bounds[0], list) else -0.2
        assert torch.allclose((p - p.grad).clamp(lower, 0.2), p, atol=1e-6)
    assert any((p.abs() == 0.2).any() for p in model.parameters())
    torch.save(optimizer.state_dict(), file := io.BytesIO())
    optimizer.load_state_dict(torch.load(io.BytesIO(file.getvalue())))


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16])
def test_a_half_precision_state_loads_and_goes_on(dtype):
    (model, optimizer, closure), (twin, loaded, twin_closure) = (
        fitting(dtype, max_iter=3) for _ in range(2)
    )
    optimizer.step(closure)
    twin.load_state_dict(model.state_dict())
    loaded.load_state_dict(copy.deepcopy(optimizer.state_dict()))
    optimizer.step(closure), loaded.step(twin_closure)
    assert loaded.result.fun == optimizer.result.fun


def test_bfgs_goes_on_from_its_state():
    x = torch.linspace(-1, 2, 400, dtype=torch.float64, requires_grad=True)

    def step(optimizer, x):
        def closure():
            optimizer.zero_grad()
            (loss := x.cosh().sum() + x.diff().square().sum()).backward()
            return loss

        optimizer.step(closure)
        return x.detach().clone()

    optimizer = adapter.Optimizer([x], "bfgs", max_iter=3)
    loaded = adapter.Optimizer([twin := step(optimizer, x).requires_grad_()], "bfgs")
    torch.save(optimizer.state_dict(), file := io.BytesIO())
    loaded.load_state_dict(torch.load(io.BytesIO(file.getvalue())))
    assert torch.equal(step(loaded, twin), step(optimizer, x))
