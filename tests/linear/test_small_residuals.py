"""Systems where a small residual hides a large error, and those that only look unsuitable."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import sparse
from scipy.sparse.linalg import aslinearoperator

import conjgrad.scipy
from conjgrad import LinearSystem, Status, solve
from systems import assert_solves, laplacian, normal

PENALTY = np.array([[1e10, -1], [-1, 2]])


@pytest.mark.parametrize("form", [np.array, sparse.csr_array, aslinearoperator])
def test_a_penalty_row(form):
    result = solve(form(PENALTY), [1e10, 0])
    assert result.success
    assert_allclose(result.x, [1, 0.5], rtol=1e-7)


def test_scipys_cg_tests_the_residual_alone():
    x, info = conjgrad.scipy.cg(PENALTY, [1e10, 0])
    assert_allclose([*x, info], [1, 0, 0], atol=1e-6)


@pytest.mark.parametrize("form", [np.array, sparse.csr_array])
def test_a_weak_link(form):
    w = 1e-10
    result = solve(form([[1 + w, -w, 0], [-w, 1 + w, -1], [0, -1, 1]]), [1, 0, 0])
    assert result.success
    assert_allclose(result.x, 1, rtol=1e-5)


@pytest.mark.parametrize("preconditioner", ["auto", "jacobi", "ic", None])
def test_a_negative_definite_matrix(preconditioner):
    A, b = laplacian(20, 20) + sparse.diags_array(np.linspace(0, 1, 400)), normal(400)
    plain, negated = (solve(sign * A, b, preconditioner=preconditioner) for sign in (1, -1))
    assert_solves(negated, -A, b)
    assert negated.nit == plain.nit
    assert_solves(solve(aslinearoperator(-A), b, preconditioner=np.negative), -A, b)


@pytest.mark.parametrize("sign", [1, -1])
@pytest.mark.parametrize("form", [np.array, sparse.csr_array, sparse.coo_matrix])
def test_dirichlet_rows(form, sign):
    A, b = sign * 1e3 * laplacian(10, 10).toarray(), normal(200).reshape(100, 2)
    A[:10] = np.eye(10, 100)
    for result in (solve(form(A), b), LinearSystem(form(A)).solve(b, np.ones_like(b))):
        assert result.success
        assert (np.linalg.norm(b - A @ result.x, axis=0) <= 1e-8 * np.linalg.norm(b, axis=0)).all()


@pytest.mark.parametrize("form", [np.array, sparse.csr_array])
@pytest.mark.parametrize(("entry", "words"), [(-1.5, r"A\[9, 8\] is -1.5"), (np.inf, "8] is inf")])
def test_dirichlet_rows_are_not_blamed_for_another_fault(form, entry, words):
    A = laplacian(10).toarray()
    A[0], A[9, 8] = np.eye(10)[0], entry
    with pytest.raises(ValueError, match=words):
        solve(form(A), np.ones(10))


def test_a_factor_of_diagonals_far_apart():
    A = np.array([[1e-40, 0.5], [0.5, 1e40]])
    result = solve(A, A @ [1e20, 1e-20], preconditioner="ic")
    assert result.success
    assert_allclose(result.x, [1e20, 1e-20], rtol=1e-6)


def test_a_far_start_is_no_inconsistency():
    B = np.random.default_rng(0).standard_normal((10, 7))
    result = solve(B @ B.T, B @ B.T @ np.ones(10), np.full(10, 1e10))
    assert result.status in (Status.CONVERGED, Status.STAGNATION)


def test_a_list_keeps_its_digits_beside_a_tensor():
    torch = pytest.importorskip("torch")
    assert solve(torch.eye(2, dtype=torch.float64), [0.1, 0.2]).x.tolist() == [0.1, 0.2]
