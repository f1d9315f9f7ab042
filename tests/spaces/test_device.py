"""The path for GPU arrays, on the CPU. Strict arrays on a second device refuse conversion."""

import pickle

import array_api_strict as strict
import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose, assert_array_equal

import conjgrad
import conjgrad.torch
from conjgrad import LBFGS, Adam, LinearSystem, Status, minimize, solve
from conjgrad._spaces.device import DeviceSpace, namespace
from conjgrad.torch._problem import Problem
from surfaces import FAST, SLOW, drift, half_square, spd_matrix
from systems import laplacian

pytestmark = pytest.mark.filterwarnings("ignore:Sparse")

DEVICE = strict.Device("device1")
A, B = spd_matrix(60, 30), np.random.default_rng(0).standard_normal(60)


@pytest.fixture(params=["strict", "torch"])
def put(request):
    return torch.tensor if request.param == "torch" else lambda a: strict.asarray(a, device=DEVICE)


def fetch(array):
    return (
        array.numpy()
        if torch.is_tensor(array)
        else np.asarray(array.to_device(strict.Device("CPU_DEVICE")))
    )


def energy(put, dtype=float, spread=0):
    units = 10 ** np.linspace(-spread, spread, 60)
    matrix, load, scale = (put(a.astype(dtype)) for a in (A, B, units))

    def fun(x):
        xp = namespace(x)
        u = xp.reshape(x, (-1,)) * scale
        return xp.sum(u * (matrix @ u / 2 - load) + u**4 / 4), (matrix @ u - load + u**3) * scale

    return fun


@pytest.mark.parametrize("method", [*FAST, *SLOW, LBFGS(3), Adam(0.01)], ids=str)
@pytest.mark.parametrize("spread", [0, 1])
def test_every_method_takes_the_hosts_steps(put, method, spread):
    options = {"jac": True, "method": method, "maxiter": 14, "history": "path"}
    host = minimize(energy(np.array, spread=spread), np.zeros((6, 10)), **options)
    x0 = put(np.zeros((6, 10)))
    result = minimize(energy(put, spread=spread), x0, **options)
    assert (type(result.x), result.x.device, type(result.jac)) == (type(x0), x0.device, type(x0))
    assert_allclose(fetch(result.history.x), host.history.x, atol=1e-8)
    assert result.fun == pytest.approx(host.fun)
    assert not fetch(x0).any()


def test_a_valley_that_rounding_hides(put):
    matrix, y, slope = drift(0)
    result = minimize(half_square(put(matrix), put(y)), put(np.ones(2)), jac=True)
    assert result.success
    assert_allclose(fetch(result.x)[0], slope, rtol=1e-3)


@pytest.mark.parametrize("method", ["cg", "lbfgs", conjgrad.CG("hager-zhang"), "sd", "gd"], ids=str)
@pytest.mark.parametrize(("dtype", "tolerance"), [(np.float64, 1e-7), (np.float32, 1e-4)])
@pytest.mark.parametrize("preconditioner", [None, lambda g: g / 3])
def test_the_default_test_is_met(put, method, dtype, tolerance, preconditioner):
    x0 = put(np.zeros(60, dtype))
    result = minimize(
        energy(put, dtype), x0, jac=True, method=method, preconditioner=preconditioner
    )
    assert (result.success, result.x.dtype) == (True, x0.dtype)
    assert_allclose(
        fetch(result.x), minimize(energy(np.array), np.zeros(60), jac=True).x, atol=tolerance
    )


def test_an_objective_may_edit_keep_and_reuse_arrays(put):
    clean, out, kept = energy(put), put(np.zeros(60)), []

    def untidy(x):
        value, out[...] = clean(x)
        x[...] = 7.0
        kept.append(x)
        return value, out

    states = []
    result = minimize(untidy, put(np.zeros(60)), jac=True, callback=states.append)
    expected = minimize(clean, put(np.zeros(60)), jac=True, history="path")
    assert_array_equal(fetch(result.x), fetch(expected.x))
    assert_array_equal([fetch(state.x) for state in states], fetch(expected.history.x)[1:])
    assert all((fetch(x) == 7).all() for x in kept)


def test_autograd_and_a_wrong_gradient():
    def fun(x, sign=1):
        loss = torch.cosh(x.requires_grad_() - 2).sum()
        return loss, sign * torch.autograd.grad(loss, x)[0]

    result = pickle.loads(pickle.dumps(minimize(fun, torch.zeros(3, requires_grad=True), jac=True)))
    assert result.success
    assert_allclose(result.x, 2, rtol=1e-5)
    wrong = minimize(fun, torch.arange(2), jac=True, args=(-1,))
    assert (wrong.status, wrong.x.dtype) == (Status.GRADIENT_MISMATCH, torch.float64)


def test_each_operation_makes_one_transfer(monkeypatch):
    transfers, operations = [], []
    for name in ("tolist", "item", "__float__", "__bool__"):
        original = getattr(torch.Tensor, name)
        monkeypatch.setattr(
            torch.Tensor, name, lambda self, f=original: transfers.append(1) or f(self)
        )
    for name in ("value_of", "reduce"):
        original = getattr(DeviceSpace, name)
        monkeypatch.setattr(
            DeviceSpace, name, lambda *args, f=original: operations.append(1) or f(*args)
        )
    minimize(
        energy(torch.tensor),
        torch.zeros(60, dtype=torch.float64),
        jac=True,
        method="lbfgs",
        maxiter=15,
    )
    assert len(transfers) == len(operations) + 1  # and one to check x0
    assert len(operations) < 6 * 15


@pytest.mark.parametrize("dtype", [np.float64, np.float32, np.complex128])
@pytest.mark.parametrize("options", [{}, {"preconditioner": None}, {"method": "sd", "rtol": 1e-2}])
def test_solve_with_a_dense_matrix(put, dtype, options):
    phases = np.exp(1j * B) if dtype is np.complex128 else np.ones(60)
    factors = phases * np.linspace(1, 3, 60)
    matrix, b = (np.outer(factors, factors.conj()) * A).astype(dtype), B.astype(dtype)
    host = solve(matrix, b, **{"preconditioner": "jacobi", **options})
    result = solve(put(matrix), put(b), **options)
    assert (result.success, result.preconditioner, result.x.dtype) == (
        True,
        host.preconditioner,
        put(b).dtype,
    )
    assert abs(result.nit - host.nit) <= 2
    assert_allclose(fetch(result.x), host.x, atol=30 * host.residual_norm)


@pytest.mark.parametrize("form", ["to_sparse_csr", "to_sparse_coo", "to_sparse_csc"])
def test_solve_with_a_sparse_matrix_and_several_columns(form):
    dense = laplacian(60).toarray() + np.diag(np.geomspace(1e-2, 1e4, 60))
    matrix, b = getattr(torch.tensor(dense), form)(), torch.tensor(np.c_[B, B**2]).float()
    system = LinearSystem(matrix)
    matrix.values().zero_()
    result = system.solve(b, np.ones((60, 2)))
    assert (result.success, result.preconditioner, result.x.dtype) == (
        True,
        "jacobi",
        torch.float64,
    )
    assert_allclose(dense @ fetch(result.x), b, atol=1e-6)


def test_a_system_promotes_for_each_b_alone():
    system = LinearSystem(torch.tensor(A).float())
    for dtype in (torch.float32, torch.float64, torch.complex64, torch.float32):
        result = system.solve(torch.tensor(B).to(dtype))
        assert (result.success, result.x.dtype) == (True, dtype)


def test_autocast_and_the_default_device_do_not_reach_the_solver():
    matrix, b, x = (
        torch.tensor(A).float(),
        torch.tensor(B).float(),
        torch.ones(2, requires_grad=True),
    )
    expected, optimizer = solve(matrix, b), conjgrad.torch.LBFGS([x], max_iter=2)

    def closure():
        x.grad = None
        (loss := x.cosh().sum()).backward()
        return loss

    with torch.autocast("cpu"), torch.device("meta"):
        assert torch.equal(solve(matrix, b).x, expected.x)
        assert optimizer.step(closure) > optimizer.step(closure)


def test_solve_with_operators_on_an_image(put):
    weights, b = put(np.linspace(1, 50, 60).reshape(6, 10)), put(B.reshape(6, 10))
    result = solve(
        lambda v: weights * v, b, preconditioner=lambda r: r / weights**0.5, history="path"
    )
    assert result.success
    assert_allclose(fetch(weights * result.x), fetch(b), atol=1e-7)
    assert solve(lambda v: (weights - 20) * v, b).status == Status.INDEFINITE_MATRIX


@pytest.mark.parametrize("make", [conjgrad.torch.Optimizer, conjgrad.torch.LBFGS])
def test_the_optimisers_take_the_hosts_steps(monkeypatch, make):
    def train():
        x, fun = torch.zeros(60, dtype=torch.float64, requires_grad=True), energy(torch.tensor)

        def closure():
            x.grad = None
            (loss := fun(x)[0]).backward()
            return loss

        optimizer = make([x], max_iter=5)
        optimizer.step(closure)
        optimizer.step(closure)
        optimizer.load_state_dict(optimizer.state_dict())
        optimizer.step(closure)
        return optimizer.result

    host = train()
    monkeypatch.setattr(Problem, "_for_core", staticmethod(lambda flat: flat))
    result = train()
    assert_allclose(fetch(result.x), host.x, atol=1e-10)


def test_the_rest_is_refused_by_name(put):
    fun, x0, matrix = energy(put), put(np.zeros(60)), put(A)
    for cause, call in {
        "finite differences": lambda: minimize(lambda x: fun(x)[0], x0),
        "bounds": lambda: minimize(fun, x0, jac=True, bounds=(0, 1)),
        "'ic'": lambda: solve(matrix, x0, preconditioner="ic"),
        "x0 must be finite": lambda: minimize(fun, x0 + np.nan, jac=True),
        "x0 is complex": lambda: minimize(fun, put(B * 1j), jac=True),
        "gradient has shape": lambda: minimize(lambda x: (1.0, x[:3]), x0, jac=True),
        "x's kind": lambda: minimize(lambda x: (1.0, B), x0, jac=True),
        "not symmetric": lambda: solve(put(np.tril(A)), put(B)),
        "b must have shape": lambda: solve(matrix, put(B[:5])),
    }.items():
        with pytest.raises((ValueError, TypeError), match=cause):
            call()


def test_a_tensors_infimum_is_named():
    def softplus(x):
        return torch.nn.functional.softplus(x).sum(), torch.sigmoid(x)

    result = minimize(softplus, torch.zeros(1, dtype=torch.float64), jac=True)
    assert result.status == Status.NO_MINIMUM
    assert "x[0] moves" in result.message


def test_a_device_with_no_float64():
    xp = pytest.importorskip("array_api_strict")
    device = xp.Device("no_float64")
    result = conjgrad.minimize(
        lambda x: (xp.sum((x - 2) ** 2), 2 * (x - 2)), xp.asarray([0, 1], device=device), jac=True
    )
    assert result.success
    assert (result.x.dtype, result.x.device) == (xp.float32, device)
    assert conjgrad.solve(xp.eye(2, dtype=xp.float32, device=device), [1.0, 2.0]).success


def test_the_history_is_allocated_as_it_is_used(monkeypatch):
    torch = pytest.importorskip("torch")
    xp, rows = namespace(torch.ones(1)), []
    empty = xp.empty
    monkeypatch.setattr(
        xp, "empty", lambda shape, **kind: (rows.append(shape[0]), empty(shape, **kind))[1]
    )
    stiffness = torch.linspace(1, 1000, 500, dtype=torch.float64)
    conjgrad.minimize(
        lambda x: (x @ (stiffness * x) / 2, stiffness * x),
        torch.ones_like(stiffness),
        jac=True,
        method=conjgrad.LBFGS(200),
        maxiter=20,
    )
    assert sum(rows) == 64
