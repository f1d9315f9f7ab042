"""`checkpoint` and `resume`."""

import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from conjgrad import CG, Adam, GradientDescent, Status, minimize
from surfaces import chain
from systems import laplacian

METHODS = [
    "auto",
    "cg",
    "lbfgs",
    "bfgs",
    "sd",
    "gd",
    "adam",
    CG("hager-zhang"),
    GradientDescent(momentum=0.5),
]
X0 = np.zeros(200)


def in_pieces(fun, x0, limit, checkpoint=True, **options):
    result = minimize(fun, x0, checkpoint=checkpoint, **limit, **options)
    pieces = 1
    while result.status in (Status.MAX_ITERATIONS, Status.MAX_EVALUATIONS) and pieces < 2000:
        resume = pickle.loads(pickle.dumps(result)) if checkpoint is True else checkpoint
        result = minimize(fun, x0, checkpoint=checkpoint, resume=resume, **limit, **options)
        pieces += 1
    assert pieces > 2
    return result


@pytest.mark.parametrize("method", METHODS, ids=str)
@pytest.mark.parametrize("limit", [{"maxiter": 7}, {"maxfev": 13}], ids=str)
@pytest.mark.parametrize("bounds", [None, (-0.2, 0.3)])
def test_pieces_take_the_steps_of_a_whole_run(method, limit, bounds):
    options = {"jac": True, "method": method, "bounds": bounds, "gtol": 1e-7}
    whole, cut = minimize(chain(200), X0, **options), in_pieces(chain(200), X0, limit, **options)
    assert cut.success
    assert abs(cut.nit - whole.nit) <= 0.1 * whole.nit
    assert cut.nfev > whole.nfev
    assert_allclose(cut.x, whole.x, atol=1e-5)


@pytest.mark.parametrize("method", ["cg", "bfgs", "adam"])
@pytest.mark.parametrize("dtype", ["f8", "f4"])
def test_a_file_resumes_to_the_bit(method, dtype, tmp_path):
    fun, x0 = chain(400), np.zeros(400, dtype)
    first = minimize(fun, x0, jac=True, method=method, maxiter=4, checkpoint=tmp_path / "run")
    second = minimize(fun, x0, jac=True, method=method, maxiter=5, resume=tmp_path / "run")
    assert (first.nit, second.nit, second.checkpoint) == (4, 9, None)
    assert_array_equal(second.x, minimize(fun, x0, jac=True, method=method, maxiter=9).x)
    assert [path.name for path in tmp_path.iterdir()] == ["run"]
    with np.load(tmp_path / "run", allow_pickle=False) as arrays:
        assert all(arrays[name].dtype.kind in "fiU" for name in arrays)


@pytest.mark.parametrize("pattern", [None, laplacian(3000)], ids=["found", "given"])
def test_a_run_on_the_hessian_goes_on(pattern):
    L = laplacian(3000)

    def fun(x):
        return x @ (L @ x / 2 - 1e-6) + 1e-6 * np.sum(x**4), L @ x - 1e-6 + 4e-6 * x**3

    options = {"jac": True, "hess_sparsity": pattern, "gtol": 1e-13}
    whole = minimize(fun, np.zeros(3000), **options)
    cut = in_pieces(fun, np.zeros(3000), {"maxiter": 2}, **options)
    assert cut.success
    assert cut.nit <= 1.1 * whole.nit


@pytest.mark.parametrize(
    "method", ["gd", "adam", Adam(0.01), GradientDescent(0.01, 0.9, True)], ids=str
)
def test_batches_go_on_within_an_epoch(method, tmp_path):
    rows = np.random.default_rng(0).standard_normal((100, 3))

    def fun(x, rows):
        return np.mean(np.sum((x - rows) ** 2, axis=1)), 2 * np.mean(x - rows, axis=0)

    options = {"jac": True, "method": method, "data": (rows,), "batch_size": 8, "epochs": 4}
    whole = minimize(fun, np.ones(3), seed=1, **options)
    cut = in_pieces(fun, np.ones(3), {"maxiter": 5}, tmp_path / "run", seed=1, **options)
    assert (cut.status, cut.nit) == (Status.MAX_EPOCHS, whole.nit)
    assert_array_equal(cut.x, whole.x)


@pytest.mark.parametrize("method", ["cg", "bfgs", CG("polak-ribiere"), "gd"], ids=str)
@pytest.mark.parametrize("last", [2, 9, 20, 33])
def test_ctrl_c_leaves_a_checkpoint(method, last, tmp_path):
    fun, calls = chain(200), []

    def interrupted(x):
        calls.append(0)
        if len(calls) == last:
            raise KeyboardInterrupt
        return fun(x)

    with pytest.raises(KeyboardInterrupt):
        minimize(interrupted, X0, jac=True, method=method, checkpoint=tmp_path / "run")
    whole = minimize(fun, X0, jac=True, method=method)
    cut = minimize(fun, X0, jac=True, method=method, resume=tmp_path / "run")
    assert cut.success
    assert abs(cut.nit - whole.nit) <= 0.1 * whole.nit


def test_a_process_killed_while_writing_leaves_the_last_checkpoint(run_python, tmp_path):
    run_python(f"""
        import os
        import numpy as np
        from conjgrad import minimize
        from conjgrad._minimize import resuming
        from surfaces import chain

        resuming.SECONDS_BETWEEN_WRITES, writes, savez = 0, [], np.savez

        def dying(file, **arrays):
            writes.append(0)
            if len(writes) == 4:
                os.write(file.fileno(), b"PK")
                os._exit(0)
            savez(file, **arrays)

        np.savez = dying
        minimize(chain(200), np.zeros(200), jac=True, checkpoint={str(tmp_path / "run")!r})
    """)
    assert minimize(chain(200), X0, jac=True, resume=tmp_path / "run", maxiter=0).nit == 3


@pytest.mark.parametrize(("shift", "upper"), [(0.5, 9), (0, 0)])
@pytest.mark.parametrize("gtol", [None, 1e-6])
def test_no_success_rests_on_another_problems_state(shift, upper, gtol):
    first = minimize(chain(200), X0, jac=True, bounds=(None, 9), checkpoint=True)
    options = {"jac": True, "bounds": (None, upper), "gtol": gtol}
    expected, result = (
        minimize(lambda x: chain(200)(x + shift), X0, resume=resume, **options)
        for resume in (None, first)
    )
    assert result.success
    assert_allclose(result.x, expected.x, atol=1e-4)


def test_what_does_not_fit_is_refused(tmp_path):
    fun, path = chain(200), tmp_path / "run"
    minimize(fun, X0, jac=True, maxiter=2, checkpoint=path)
    for x0, options, cause in [
        (X0[:5], {"resume": path}, "shape"),
        (X0.astype("f4"), {"resume": path}, "dtype"),
        (X0, {"resume": path, "method": "lbfgs"}, "method is '.*', not 'lbfgs'"),
        (X0, {"resume": minimize(fun, X0, jac=True)}, "checkpoint=True"),
        (X0, {"resume": 3}, "resume must be"),
        (X0, {"checkpoint": 3}, "checkpoint must be"),
    ]:
        with pytest.raises((TypeError, ValueError), match=cause):
            minimize(fun, x0, jac=True, **options)


def test_a_dict_must_have_the_same_names(tmp_path):
    def wells(p):
        return (p["a"] ** 2 - 1) ** 2 + (p["b"] ** 2 - 4) ** 2

    start, path = {"a": 0.5, "b": -3.0}, tmp_path / "run"
    for first in (minimize(wells, start, maxiter=3, checkpoint=path), path):
        assert minimize(wells, start, resume=first).x == pytest.approx({"a": 1, "b": -2})
        with pytest.raises(ValueError, match="had a, b for x0, in that order, not b, a"):
            minimize(wells, {"b": -3.0, "a": 0.5}, resume=first)


def test_a_missing_folder_is_named(tmp_path):
    with pytest.raises(FileNotFoundError, match="absent' does not exist"):
        minimize(chain(200), X0, jac=True, checkpoint=tmp_path / "absent" / "run")
