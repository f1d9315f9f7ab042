"""Damaged matrices and checkpoints. CI runs these under the sanitizers too."""

import pickle

import numpy as np
import pytest
from scipy import sparse

import conjgrad
from conjgrad import CG, minimize
from conjgrad._minimize import resuming
from surfaces import chain
from systems import laplacian

SIZE = 36
B = np.ones(SIZE)

READERS = {
    **{
        name: lambda A, name=name: conjgrad.solve(A, B, preconditioner=name)
        for name in ("auto", "amg", "cholesky", "ic", "approximate-cholesky")
    },
    "LinearSystem": lambda A: conjgrad.LinearSystem(A).solve(B),
    "lstsq": lambda A: conjgrad.lstsq(A, B),
    "jac": lambda A: conjgrad.least_squares(lambda x: x - B, 0 * B, jac=A, maxiter=3),
    "jac_sparsity": lambda A: conjgrad.least_squares(
        lambda x: x - B, 0 * B, jac_sparsity=A, maxiter=3
    ),
    "hess": lambda A: minimize(chain(SIZE), B, jac=True, hess=lambda x: A, maxiter=3),
    "hess_sparsity": lambda A: minimize(chain(SIZE), B, jac=True, hess_sparsity=A, maxiter=3),
}


def damaged(random):
    A = sparse.csr_array(laplacian(6, 6)).asformat(
        random.choice(["csr", "csc", "coo", "bsr", "dia"])
    )
    name = random.choice(
        [name for name in ("data", "indices", "indptr", "coords", "offsets") if name in vars(A)]
    )
    array = np.array(getattr(A, name))
    if random.random() < 0.2:
        array = array[..., : random.integers(array.shape[-1])]
    else:
        junk = (
            [np.nan, np.inf, 0, -4, 1e300, 1e-320]
            if name == "data"
            else [-1, 0, 1, SIZE - 1, SIZE, 2**31 - 1]
        )
        array.flat[random.integers(array.size, size=random.integers(1, 4))] = random.choice(junk)
    setattr(A, name, tuple(array) if name == "coords" else array)
    return A


@pytest.mark.parametrize("reader", READERS)
def test_a_damaged_matrix_is_refused_or_read(reader):
    random, refused = np.random.default_rng(0), 0
    for _ in range(200):
        try:
            with np.errstate(all="ignore"):
                result = READERS[reader](damaged(random))
        except ValueError:
            refused += 1
        else:
            assert not result.success or np.isfinite(result.x).all()
    assert 40 < refused < 200


@pytest.mark.parametrize("method", ["auto", "bfgs", "adam", CG("hager-zhang")], ids=str)
def test_a_damaged_checkpoint_is_refused_or_harmless(method, tmp_path):
    random, path, size = (
        np.random.default_rng(0),
        tmp_path / "run",
        1100 if method == "auto" else 20,
    )
    fun, x0 = chain(size), np.zeros(size)
    answer = minimize(fun, x0, jac=True, method=method, gtol=1e-6, maxiter=6, checkpoint=path)
    whole, refused = path.read_bytes(), 0
    for trial in range(150):
        if trial % 5 == 0:
            cut = random.integers(len(whole))
            path.write_bytes(whole[:cut] + random.bytes(8) + whole[cut + 8 :] * (trial % 2))
        else:
            stored = pickle.loads(pickle.dumps(answer.checkpoint))
            part = stored[random.choice(["state", "exact"])]
            name, junk = (
                random.choice(list(part)),
                random.choice([np.nan, np.inf, -1, 0, 1, 3, 1e9, -1e300]),
            )
            part[name] = (
                [junk] * len(part[name])
                if isinstance(part[name], list)
                else part[name][trial % 2 :] * 0 + junk
            )
            resuming.write(path, stored)
        try:
            with np.errstate(all="ignore"):
                result = minimize(
                    fun, x0, jac=True, method=method, gtol=1e-6, maxiter=60, resume=path
                )
        except ValueError:
            refused += 1
        else:
            assert not result.success or np.abs(fun(result.x)[1]).max() <= 1e-6
    assert 20 < refused < 130


def test_a_checkpoint_with_a_damaged_array_header_is_refused(tmp_path):
    path = tmp_path / "run"
    minimize(chain(5000), np.zeros(5000), jac=True, maxiter=2, checkpoint=path)
    path.write_bytes(path.read_bytes().replace(b"(5000,)", b"(\x1c000,("))
    with pytest.raises(ValueError, match="not a whole checkpoint"):
        minimize(chain(5000), np.zeros(5000), jac=True, resume=path)
