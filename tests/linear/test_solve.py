"""Linear CG and steepest descent: the mathematics, preconditioners, options and running."""

import pickle
from concurrent.futures import ThreadPoolExecutor
from itertools import islice, pairwise

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from scipy.sparse.linalg import aslinearoperator

from conjgrad import CG, LinearSystem, Status, SteepestDescent, solve
from reference import linear
from surfaces import cosines, spd_matrix
from systems import (
    PUBLIC,
    assert_same_solve,
    assert_solves,
    gram,
    laplacian,
    normal,
    public,
    residual_norm,
)

FORMS = {
    "sparse": lambda A: A,
    "dense": lambda A: A.toarray(),
    "operator": aslinearoperator,
    "callable": lambda A: A.dot,
}


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("dtype", [float, complex])
@pytest.mark.parametrize("jacobi", [False, True])
@pytest.mark.parametrize(
    ("method", "reference"), [("cg", linear.conjugate_gradient), ("sd", linear.steepest_descent)]
)
def test_the_first_ten_iterates(form, dtype, jacobi, method, reference):
    A, b, x0 = gram(60, dtype=dtype), normal(60).astype(dtype), normal(60, 1)
    inverse = (lambda r: r / A.diagonal()) if jacobi else np.copy
    named = "jacobi" if form in ("sparse", "dense") else inverse
    options = {"method": method, "preconditioner": named if jacobi else None, "maxiter": 10}
    path = solve(FORMS[form](A), b, x0, history="path", **options).history.x
    assert_allclose(path, [x0, *islice(reference(A, b, x0, inverse), 10)], atol=1e-11)


@pytest.mark.parametrize("size", [2, 5, 8])
def test_the_identities_of_cg(size):
    A, b, identity = spd_matrix(size, 10), np.arange(1.0, size + 1), np.eye(size)
    result = solve(A, b, preconditioner=None, history="path")
    assert (result.success, result.nit) == (True, size)
    history = result.history
    directions, gradients = np.diff(history.x, axis=0) / history.step[1:, None], history.x @ A - b
    assert_allclose(cosines(directions, directions, A), identity, atol=1e-8)
    assert_allclose(cosines(gradients[:-1], gradients[:-1], identity), identity, atol=1e-8)
    assert_allclose(np.tril(cosines(gradients[:-1], directions, identity), -1), 0, atol=1e-8)
    curvatures = np.sum(directions @ A * directions, axis=1)
    assert_allclose(history.step[1:], -np.sum(directions * gradients[:-1], axis=1) / curvatures)
    betas = np.sum(gradients[1:] @ A * directions, axis=1) / curvatures
    assert_allclose(history.beta[2:], betas[:-1])
    assert result.condition_estimate == pytest.approx(10, rel=1e-3)


def test_steepest_descent_turns_at_right_angles():
    A, b = spd_matrix(6, 10), np.ones(6)
    result = solve(A, b, method=SteepestDescent(), preconditioner=None, history="path")
    assert_solves(result, A, b)
    for r, r1 in pairwise(b - result.history.x[:10] @ A):
        assert abs(r @ r1) < 1e-12 * (r @ r)
    assert result.condition_estimate == pytest.approx(10, rel=1e-2)


def test_the_condition_estimate_is_of_the_preconditioned_matrix():
    A = gram(200)
    scaled = A.toarray() / np.sqrt(np.outer(A.diagonal(), A.diagonal()))
    estimate = solve(A, normal(200), preconditioner="jacobi").condition_estimate
    assert estimate == pytest.approx(np.linalg.cond(scaled), rel=1e-2)


@pytest.mark.parametrize("name", PUBLIC)
def test_public_matrices(name):
    A = public(name)
    system, ones = LinearSystem(A), np.ones(A.shape[0])
    b = A @ normal(A.shape[0])
    assert_solves(solve(A, b), A, b)
    assert_solves(solve(A, b, preconditioner="ic"), A, b)
    result = system.solve(ones)
    if name in ("nos7", "s3rmt3m3"):
        assert result.status == Status.STAGNATION
        assert result.residual_norm == pytest.approx(residual_norm(A, ones, result.x), rel=0.05)
    else:
        assert_solves(result, A, ones)


@pytest.mark.parametrize("dtype", ["f8", "f4", "c16", "c8"])
@pytest.mark.parametrize("size", [1, 30, 3000])
def test_incomplete_cholesky_takes_fewer_steps(dtype, size):
    A, b = gram(size, 8, dtype=dtype), normal(size).astype(dtype)
    result = solve(A, b, preconditioner="ic")
    assert_solves(result, A, b, 1e-8 if dtype in ("f8", "c16") else 1e-4)
    assert (result.preconditioner, result.x.dtype) == ("ic", dtype)
    assert result.nit <= max(1, solve(A, b, preconditioner="jacobi").nit / 2)


@pytest.mark.parametrize(
    "A",
    [
        laplacian(40, 40) @ laplacian(40, 40),
        gram(2000, 12, shift=1e-4),
        # Kershaw's matrix, on which the plain factorisation meets a negative pivot.
        np.array([[3, -2, 0, 2], [-2, 3, -2, 0], [0, -2, 3, -2], [2, 0, -2, 3]]),
        sparse.block_array(
            [[[[3000]], np.ones((1, 2999))], [np.ones((2999, 1)), sparse.eye_array(2999)]]
        ),
    ],
)
def test_incomplete_cholesky_does_not_break_down(A):
    b = A @ normal(A.shape[0])
    assert_solves(solve(A, b, preconditioner="ic"), A, b)


def test_incomplete_cholesky_does_not_depend_on_the_scaling():
    A, b = gram(500, 8), normal(500)
    units = sparse.diags_array(2.0 ** np.random.default_rng(0).integers(-20, 20, 500))
    plain = solve(A, b, preconditioner="ic", maxiter=5)
    scaled = solve(units @ A @ units, units @ b, preconditioner="ic", maxiter=5, rtol=0)
    assert_allclose(units @ scaled.x, plain.x, atol=1e-10)


def test_the_modified_factor_scales_on_diffusion():
    steps = [solve(laplacian(n, n), np.ones(n * n), preconditioner="ic").nit for n in (50, 200)]
    assert steps[1] < 2.5 * steps[0]


def test_auto_factorises_only_where_that_pays():
    easy, hard, b = gram(3600, 8, shift=3), gram(3600, 8, shift=1e-3), normal(3600)
    assert solve(easy, b).preconditioner == "jacobi"
    result = solve(hard, b)
    assert_solves(result, hard, b)
    assert result.preconditioner == "cholesky"
    assert_same_solve(result, solve(hard, b))
    assert solve(aslinearoperator(easy), b).preconditioner is None


def test_a_system_counts_work_across_solves_and_keeps_its_factor():
    A = gram(3000, 8, shift=0.3)
    system = LinearSystem(A)
    results = [system.solve(normal(3000, seed)) for seed in range(12)]
    used = [result.preconditioner for result in results]
    assert used == sorted(used, reverse=True)
    assert (used[0], used[-1]) == ("jacobi", "cholesky")
    assert_same_solve(system.solve(normal(3000)), system.solve(normal(3000)))
    assert results[-1].nit < results[0].nit / 2


@pytest.mark.parametrize("form", [sparse.csr_array, sparse.csc_array, sparse.coo_array, np.array])
def test_a_system_keeps_its_own_copy(form):
    A, b = gram(50), normal(50)
    given = form(A.toarray())
    system = LinearSystem(given)
    (given if form is np.array else given.data)[:] = 0
    assert_solves(system.solve(b), A, b)
    assert_solves(system.solve(1j * b), A, 1j * b)


def test_a_users_preconditioner():
    A, b = laplacian(60, 60), normal(3600)
    inverse = sparse.linalg.LinearOperator(
        A.shape, sparse.linalg.factorized(sparse.csc_array(A + 1e-3 * sparse.eye_array(3600)))
    )
    for given in (inverse, inverse.matvec):
        result = solve(A, b, preconditioner=given)
        assert_solves(result, A, b)
        assert result.nit < 15
        assert result.preconditioner == "user"
    A = gram(40)
    for inverse in (
        np.linalg.inv(A.toarray()),
        sparse.csr_array(np.linalg.inv(A.toarray())),
        np.linalg.inv(A.toarray()).tolist(),
    ):
        assert solve(A, b[:40], preconditioner=inverse).nit == 1


@pytest.mark.parametrize("form", ["sparse", "dense", "operator"])
def test_several_right_hand_sides(form):
    A, B = gram(80), normal((80, 3))
    B[:, 1] = 0
    states = []
    result = solve(FORMS[form](A), B, preconditioner=None, history=True, callback=states.append)
    assert result.success
    assert result.x.shape == (80, 3)
    for k in range(3):
        alone = solve(FORMS[form](A), B[:, k], preconditioner=None)
        assert_allclose(result.x[:, k], alone.x, atol=1e-7)
        assert result.residual_norm[k] == pytest.approx(
            residual_norm(A, B[:, k], result.x[:, k]), rel=1e-4
        )
        assert (
            len(result.history[k].step) - 1 == sum(s.column == k for s in states) == result.nit[k]
        )
    cut_short = solve(FORMS[form](A), B[:, 1:], maxiter=2)
    assert cut_short.status == Status.MAX_ITERATIONS
    assert cut_short.message.startswith("1 of 2 columns converged. Column 1")


def test_a_callable_on_an_image():
    def blur(image):
        assert image.shape == (20, 30)
        return 3 * image + np.roll(image, 1, 0) + np.roll(image, -1, 0)

    b = normal((20, 30))
    result = solve(blur, b)
    assert result.success
    assert_allclose(blur(result.x), b, atol=1e-6)


def test_tolerances():
    A, b = gram(300), normal(300)
    for options, bound in [
        ({"rtol": 1e-3}, 1e-3 * np.linalg.norm(b)),
        ({"rtol": 0, "atol": 1e-5}, 1e-5),
    ]:
        result = solve(A, b, method=CG(), **options)
        assert result.success
        assert bound / 10 < residual_norm(A, b, result.x) <= bound


def test_limits_and_stopping_return_the_last_iterate():
    A, b = laplacian(30, 30), normal(900)

    def stop(state):
        if state.nit == 7:
            raise StopIteration

    limited, stopped = solve(A, b, maxiter=7, history="path"), solve(A, b, callback=stop)
    assert (limited.status, stopped.status) == (Status.MAX_ITERATIONS, Status.STOPPED)
    assert_array_equal(limited.x, stopped.x)
    assert_array_equal(limited.x, limited.history.x[7])
    assert limited.residual_norm == pytest.approx(residual_norm(A, b, limited.x))
    assert solve(A, b, maxtime=0).status == Status.MAX_TIME
    assert_array_equal(solve(A, np.c_[b, b], callback=stop).nit, [7, 0])


def test_observers_see_distinct_iterates_and_change_nothing(capsys):
    A, b, states = laplacian(40, 40) @ laplacian(40, 40), normal(1600), []
    result = solve(A, b, callback=states.append, history="path", progress=True)
    assert_same_solve(result, solve(A, b))
    assert len({state.x.tobytes() for state in states}) == result.nit
    assert_array_equal([state.x for state in states], result.history.x[1:])
    true_norms = [residual_norm(A, b, x) for x in result.history.x[:-1]]
    assert_allclose(result.history.residual_norm[:-1], true_norms)
    assert "residual=" in capsys.readouterr().err


def test_a_result_prints_and_pickles():
    result = solve(gram(50), normal(50), preconditioner="jacobi", history=True)
    assert "preconditioner: jacobi" in repr(result)
    stored = pickle.dumps(result)
    assert b"conjgrad._" not in stored
    assert_same_solve(pickle.loads(stored), result)


LARGE = {
    "stencil": lambda: laplacian(200, 200),
    "blocks": lambda: sparse.kron(gram(5000), np.ones((3, 3)) + np.eye(3)),
    "unstructured": lambda: gram(20_000, shift=0.01),
    "complex": lambda: gram(10_000, dtype=complex),
    "dense": lambda: gram(900).toarray(),
}


@pytest.mark.parametrize("kind", LARGE)
@pytest.mark.parametrize(
    "preconditioner", ["auto", "jacobi", "ic", "amg", "cholesky", "approximate-cholesky"]
)
def test_the_same_bits_at_any_thread_count(kind, preconditioner):
    A = LARGE[kind]()
    alone, *others = (
        solve(A, normal(A.shape[0]), preconditioner=preconditioner, threads=n) for n in (1, 2, 5)
    )
    assert_solves(alone, A, normal(A.shape[0]))
    for result in others:
        assert_same_solve(result, alone)


def test_solves_from_several_python_threads_and_inside_a_callback():
    A, b, inner = LARGE["unstructured"](), normal(20_000), []
    alone, shared = solve(A, b), LinearSystem(A, preconditioner="ic")
    with ThreadPoolExecutor(4) as pool:
        for result in pool.map(lambda _: solve(A, b), range(4)):
            assert_same_solve(result, alone)
        for result in pool.map(lambda _: shared.solve(b), range(4)):
            assert_solves(result, A, b)
    assert_same_solve(
        solve(A, b, callback=lambda s: s.nit == 3 and inner.append(solve(A, b))), alone
    )
    assert_same_solve(inner[0], alone)
    system = LinearSystem(A)
    assert_solves(system.solve(b, callback=lambda s: s.nit == 3 and system.solve(b)), A, b)


@pytest.mark.parametrize("where", ["A", "preconditioner", "callback"])
def test_an_exception_reaches_the_caller_unchanged(where):
    error, options = KeyError("mine"), {"A": gram(50).dot, "preconditioner": np.copy}

    def failing(_):
        raise error

    with pytest.raises(KeyError) as caught:
        solve(b=normal(50), **{**options, where: failing})
    assert caught.value is error


def test_ctrl_c_then_a_fork(run_python):
    script = """
        import os, signal
        from conjgrad import solve
        from interrupts import ctrl_c_delay
        from systems import laplacian, normal

        A, b = laplacian(300, 300), normal(90_000)
        print(ctrl_c_delay(lambda: solve(A, b, method="sd", preconditioner=None, threads=2)) < 0.2)
        before = solve(A, b, threads=2)
        if (child := os.fork()) == 0:
            signal.alarm(60)
            os._exit(int((solve(A, b, threads=2).x != before.x).any()))
        print(before.success, os.waitpid(child, 0)[1])
    """
    assert run_python(script).split() == ["True", "True", "0"]


def test_solving_does_not_need_scipy(run_python):
    script = """
        import sys
        sys.modules["scipy"] = None
        import conjgrad
        print(conjgrad.solve([[2, 1], [1, 2]], [3, 3], preconditioner="ic").x.round(6))
        try:
            import conjgrad.scipy
        except ImportError as error:
            print(error)
    """
    assert run_python(script).splitlines() == [
        "[1. 1.]",
        "conjgrad.scipy needs SciPy: install conjgrad's 'scipy' extra",
    ]
