"""What earlier versions stored still opens, and works. `stored/make.py` wrote the files."""

import pickle
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose

import conjgrad
from conjgrad import Status
from surfaces import bowl

A = np.array([[2.0, 1], [1, 3]])
X = np.c_[np.linspace(0, 2, 12), np.cos(np.arange(12))]
Y = X[:, 0] + 0.1 * X[:, 1]


def residuals(b):
    return b[0] * X[:, 0] + b[1] - Y


def torch_step(optimizer, x):
    def closure():
        x.grad = None
        loss = (1 - x[0]) ** 2 + 100 * (x[1] - x[0] ** 2) ** 2
        loss.backward()
        return loss

    optimizer.step(closure)
    return x.detach().clone()


@pytest.fixture(params=["format-1", "format-2"])
def folder(request):
    return Path(__file__).parent / "stored" / request.param


@pytest.fixture
def load(folder):
    return lambda name: pickle.loads((folder / f"{name}.pickle").read_bytes())


def test_results(load):
    result, state, line = load("result"), load("state"), load("line_result")
    assert (result.status, result.success) == (Status.CONVERGED, True)
    assert_allclose(result.history.x[:2], [[1, 2], state.x])
    assert result.message in repr(result)
    assert line.step == pytest.approx(-1)
    assert_allclose(A @ load("solve_result").x, np.eye(2), atol=1e-12)
    assert load("solve_state").residual_norm == load("solve_result").history[0].residual_norm[1]
    assert load("gradient_report").ok


def test_a_fit_still_gives_its_errors(load):
    assert_allclose(
        load("fit_result").stderr, conjgrad.least_squares(residuals, [1, 1]).stderr, rtol=1e-7
    )


def test_methods_still_run(load):
    for method in load("methods"):
        fit = conjgrad.least_squares(residuals, [0, 0], method=method, maxiter=3)
        assert fit.nit > 0
    assert load("methods")[2] == conjgrad.LBFGS(7)


def test_networks(load):
    net, w, predictions = load("network")
    assert_allclose(net.predict(w, X), predictions, rtol=1e-12)
    objective, w, loss = load("network_objective")
    assert objective(w)[0] == pytest.approx(loss, rel=1e-12)


@pytest.mark.parametrize("name", ["regressor", "classifier"])
def test_estimators_predict_and_train_on(load, name):
    pytest.importorskip("sklearn")
    model, y, predictions, coefs_after_an_epoch = load(name)
    assert_allclose(model.predict(X), predictions, rtol=1e-12)
    assert_allclose(model.partial_fit(X, y).coefs_[0], coefs_after_an_epoch, rtol=1e-9)


@pytest.mark.parametrize(("name", "kind"), [("optimizer", "Optimizer"), ("lbfgs", "LBFGS")])
def test_optimisers_go_on_from_their_state(folder, name, kind):
    torch, adapter = pytest.importorskip("torch"), pytest.importorskip("conjgrad.torch")
    stored = torch.load(folder / f"{name}.pt", weights_only=True)
    optimizer = getattr(adapter, kind)([x := stored["x"].requires_grad_()])
    optimizer.load_state_dict(stored["state"])
    assert_allclose(torch_step(optimizer, x), stored["next"], rtol=1e-8)


def test_an_estimator_is_stored_again_in_the_present_format(load):
    pytest.importorskip("sklearn")
    model, y, *_ = load("regressor")
    memory = model.partial_fit(X, y)._memory
    assert memory["format"] == memory["optimizer"]["format"] == 2
    assert (memory["optimizer"]["method"], memory["optimizer"]["dtype"]) == ("adam", "float64")
    memory["format"] = 3
    with pytest.raises(ValueError, match="format 3, by a newer conjgrad"):
        pickle.loads(pickle.dumps(model))


def test_an_optimiser_never_restarts_in_silence(folder):
    torch, adapter = pytest.importorskip("torch"), pytest.importorskip("conjgrad.torch")
    stored = torch.load(folder / "lbfgs.pt", weights_only=True)
    run = stored["state"]["state"][0]["run"]
    del run.get("state", run)["direction.scale"]
    optimizer = adapter.LBFGS([x := stored["x"].requires_grad_()])
    optimizer.load_state_dict(stored["state"])
    with pytest.warns(UserWarning, match="starts afresh.*direction.scale"):
        torch_step(optimizer, x)


@pytest.mark.parametrize("folder", [Path(__file__).parent / "stored" / "format-2"])
def test_systems_many_fits_and_checkpoints(folder, load):
    assert_allclose(A @ load("linear_system").solve([1, 2]).x, [1, 2])
    fits = load("many_fits")
    assert fits.success
    assert_allclose(fits.x[1], 2 * fits.x[0])
    for method, resume in (("bfgs", load("checkpoint")), ("auto", folder / "checkpoint.npz")):
        options = {"jac": True, "method": method, "gtol": 1e-9}
        rest = conjgrad.minimize(bowl, [0, 0], resume=resume, **options)
        assert (rest.success, rest.nit) == (True, conjgrad.minimize(bowl, [1, 2], **options).nit)
