"""Run under mpiexec by test_mpi.py. Rank 0 prints the steps that Poisson's equation took."""

import numpy as np
import pytest
from mpi4py import MPI
from numpy.testing import assert_allclose
from scipy import sparse
from scipy.sparse.linalg import spsolve

import conjgrad
from systems import laplacian

comm = MPI.COMM_WORLD


def own(size, unknowns=1, idle=False):
    """With `idle`, the first of several ranks has no rows."""
    idle &= comm.size > 1
    cuts = np.maximum(np.arange(comm.size + 1) - idle, 0) * (size // unknowns) // (comm.size - idle)
    return slice(*(unknowns * cuts[comm.rank : comm.rank + 2]))


def check(A, b, part=None, rtol=1e-5, **options):
    A, part = sparse.csr_array(A), part or own(len(b))
    rows = A[part]
    before = rows.data.copy()
    result = conjgrad.solve(rows, b[part], comm=comm, **options)
    assert result.success, result
    assert np.array_equal(rows.data, before)
    assert result.x.dtype == b.dtype
    expected = spsolve(A.tocsc().astype(np.promote_types(b.dtype, float)), b)
    assert_allclose(result.x, expected[part], atol=rtol * np.abs(expected).max())
    return result


def each_kind():
    random = np.random.default_rng(0)
    A, b = laplacian(90, 80), random.standard_normal(7200)
    assert check(A, b).preconditioner == "amg"
    assert check(A, b, own(7200, idle=True)).nit < 25
    assert check(-1e20 * A, b).nit < 25
    assert np.all(check(A, np.c_[b, b[::-1]]).nit < 25)
    assert (
        check((A + sparse.eye_array(7200) / 100).astype("f4"), b.astype("f4"), rtol=1e-2).nit < 25
    )
    assert check(A, b, preconditioner="jacobi").preconditioner == "jacobi"
    assert check(A, b, preconditioner=None).preconditioner is None
    assert check(A + 100 * sparse.eye_array(7200), b).nit < 8
    assert check(laplacian(5), b[:5]).nit < 4

    order = random.permutation(7200)
    check(sparse.csr_array(A)[order][:, order], b)
    part, phases = own(7200), np.exp(1j * random.uniform(0, 6, 7200))
    turned = sparse.diags_array(phases) @ A @ sparse.diags_array(phases.conj())
    modes = conjgrad.Multigrid(phases[part])
    assert check(turned, b * phases, preconditioner=modes).nit < 30
    pairs = sparse.kron(laplacian(60, 60), [[2.0, 1], [1, 3]], "csr")
    assert check(pairs, b, own(7200, 2)).nit < 30

    singular = sparse.csr_array(laplacian(90, 80, neumann=True))
    assert conjgrad.solve(singular[part], (singular @ b)[part], comm=comm).success


def bad_input():
    A, part = sparse.csr_array(laplacian(60, 60)), own(3600)
    last, b = comm.rank == comm.size - 1, np.ones(3600)[part]
    for rows, cause in [
        (sparse.csr_array(sparse.triu(A))[part], "not symmetric"),
        ((A + sparse.coo_array(([1.0], ([0], [3599])), A.shape)).tocsr()[part], "not symmetric"),
        (A[part] * (np.nan if last else 1), "must be finite"),
        (A[part, :-1], "add up to the 3599 columns"),
    ]:
        with pytest.raises((ValueError, RuntimeError), match=cause):
            conjgrad.solve(rows, b, comm=comm)
    assert not conjgrad.solve((A - sparse.eye_array(3600)).tocsr()[part], b, comm=comm).success


each_kind()
bad_input()
A = sparse.csr_array(laplacian(300, 300))
result = conjgrad.solve(A[own(90_000)], np.ones(90_000)[own(90_000)], comm=comm)
assert result.success
if comm.rank == 0:
    print(result.nit)
