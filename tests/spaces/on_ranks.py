"""Checks that every rank of an MPI job runs. `test_mpi.py` starts it, under mpiexec."""

import itertools
import time

import numpy as np
import pytest
from mpi4py import MPI
from numpy.testing import assert_allclose, assert_array_equal
from scipy.sparse.linalg import LinearOperator

from conjgrad import CG, LBFGS, Network, Status, minimize, solve
from conjgrad.mpi import summed
from surfaces import drift, half_square, spd_matrix

comm = MPI.COMM_WORLD
LAST = comm.rank == comm.size - 1


def my_slice(size):
    """Uneven; of three ranks, the middle one has nothing."""
    cuts = {1: [0, size], 2: [0, size // 3, size], 3: [0, size // 4, size // 4, size]}[comm.size]
    return slice(*cuts[comm.rank : comm.rank + 2])


def gathered(part):
    return np.concatenate(comm.allgather(part))


def same_everywhere(result):
    summary = result.status, result.nit, result.message
    assert comm.allgather(summary) == [summary] * comm.size
    return result


A, B = spd_matrix(12, 8), np.random.default_rng(0).standard_normal(12)
MINE = my_slice(12)
ZERO = np.zeros(12)[MINE]


def whole(x):
    return x @ (A @ x / 2 - B) + np.sum(np.cosh(x)), A @ x - B + np.sinh(x)


def share(x):
    pull = A[MINE] @ gathered(x)
    return x @ (pull / 2 - B[MINE]) + np.sum(np.cosh(x)), pull - B[MINE] + np.sinh(x)


def product(v):
    return A[MINE] @ gathered(v)


def separable(x):
    """Has no collective of its own, which a failure could strand."""
    return np.sum(np.cosh(x - B[MINE]) * (1 + B[MINE] ** 2)), np.sinh(x - B[MINE]) * (
        1 + B[MINE] ** 2
    )


def term(x):
    return whole(x)[0] / comm.size, whole(x)[1] / comm.size


def raising(function, at, error=KeyError):
    calls = itertools.count()

    def faulty(*args):
        if next(calls) == at and LAST:
            raise error("mine")
        return function(*args)

    return faulty


def ends_everywhere(call, error=KeyError):
    with pytest.raises(
        error if LAST else RuntimeError,
        match=None if LAST else f"rank {comm.size - 1} raised {error.__name__}",
    ):
        call()


def check_minimize():
    for method in ("cg", LBFGS(12), CG("hager-zhang", "wolfe"), "sd", "gd", "adam"):
        serial = minimize(whole, np.zeros(12), jac=True, method=method, maxiter=8)
        result = same_everywhere(
            minimize(share, ZERO, jac=True, method=method, maxiter=8, comm=comm)
        )
        assert (result.nit, result.nfev) == (serial.nit, serial.nfev)
        assert_allclose(gathered(result.x), serial.x, atol=1e-11)
        assert result.fun == pytest.approx(serial.fun)

    upper = np.where(np.arange(12) > 8, 0.01, np.inf)  # so that some ranks have no bound
    for bounds, options in [(None, {}), (None, {"preconditioner": lambda g: g / 2}), (upper, {})]:
        serial = minimize(whole, np.zeros(12), jac=True, bounds=(None, bounds), **options)
        mine = None, None if bounds is None else bounds[MINE]
        result = same_everywhere(minimize(share, ZERO, jac=True, bounds=mine, comm=comm, **options))
        assert result.success
        assert_allclose(gathered(result.x), serial.x, atol=1e-8)

    single = minimize(share, ZERO.astype(np.float32), jac=True, comm=comm, gtol=1e-4)
    assert (single.success, single.x.dtype) == (True, np.float32)


def check_a_domain_that_only_one_rank_leaves():
    def barrier(x):
        return np.sum(100 * x - np.log(x)), 100 - 1 / x

    x0 = np.where(np.arange(12) == 11, 0.5, 0.01)[MINE]
    with np.errstate(all="ignore"):
        result = same_everywhere(minimize(barrier, x0, jac=True, comm=comm))
    assert result.success
    assert_allclose(result.x, 0.01)

    def communicating_gradient(x):
        comm.Barrier()
        return barrier(x)[1]

    with np.errstate(all="ignore"):
        assert minimize(lambda x: barrier(x)[0], x0, jac=communicating_gradient, comm=comm).success


def check_a_valley_across_ranks():
    matrix, y, slope = drift(0)
    mine = slice(*np.array([comm.rank, comm.rank + 1]) * 2 // comm.size)

    def cost(b):
        value, gradient = half_square(matrix, y)(gathered(b))
        return value * LAST, gradient[mine]

    result = same_everywhere(minimize(cost, np.ones(2)[mine], jac=True, comm=comm))
    assert result.success
    assert_allclose(gathered(result.x)[0], slope, rtol=1e-3)


def check_shares_that_compute_in_float32():
    def single(x):
        value, gradient = whole(x.astype(np.float32))
        return np.float32(value * (1 + comm.rank / 7)), (gradient * (1 + comm.rank / 7)).astype(
            np.float32
        )

    for x0 in np.random.default_rng(0).standard_normal((8, 12)):
        assert minimize(summed(single, comm, weight=0.3), x0).nit < 200


def check_solve():
    for b, options in [
        (B, {}),
        (B + 1j, {"method": "sd", "rtol": 1e-3}),
        (B, {"preconditioner": lambda r: r / 2}),
    ]:
        serial = solve(lambda v: A @ v, b, **options)
        result = same_everywhere(solve(product, b[MINE], comm=comm, **options))
        assert (result.success, result.nit) == (True, serial.nit)
        assert_allclose(gathered(result.x), serial.x, atol=1e-10)
    columns, operator = np.c_[B, B**2], LinearOperator((ZERO.size,) * 2, product, dtype=float)
    result = solve(operator, columns[MINE], np.ones_like(columns[MINE]), comm=comm)
    assert_allclose(A @ gathered(result.x), columns, atol=1e-7)
    indefinite = same_everywhere(solve(lambda v: product(v) - 4 * v, B[MINE], comm=comm))
    assert indefinite.status == Status.INDEFINITE_MATRIX


def check_summed():
    random, net = np.random.default_rng(0), Network([3, 5, 1])
    X, y, rows = random.standard_normal((90, 3)), random.standard_normal(90), my_slice(90)
    mine = net.objective(X[rows], y[rows]) if y[rows].size else lambda w: (0.0, 0 * w)
    objective, w0 = summed(mine, comm, weight=y[rows].size / 90), net.initial_weights()
    assert_allclose(objective(w0)[1], net.objective(X, y)(w0)[1], atol=1e-14)
    result = same_everywhere(minimize(objective, w0, maxiter=10))
    assert_allclose(result.x, minimize(net.objective(X, y), w0, maxiter=10).x, atol=1e-9)
    assert_array_equal(comm.bcast(result.x), result.x)
    assert same_everywhere(minimize(summed(term, comm), np.zeros(12), jac=True)).success


RUNS = {
    "sliced": lambda wrap=lambda f: f, **options: minimize(
        wrap(separable), ZERO, jac=True, comm=comm, **options
    ),
    "summed": lambda wrap=lambda f: f, **options: minimize(
        summed(wrap(term), comm), np.zeros(12), **options
    ),
    "solve": lambda wrap=lambda f: f, **options: solve(
        wrap(lambda v: (1 + B[MINE] ** 2) * v), B[MINE], comm=comm, **options
    ),
}


def check_one_rank_can_stop_all():
    def slowed(function):
        return lambda x: time.sleep(0.05 * LAST) or function(x)

    for run in RUNS.values():
        stop = raising(lambda state: None, 1, StopIteration) if LAST else None
        result = same_everywhere(run(callback=stop))
        assert (result.status, result.nit) == (Status.STOPPED, 2)
        assert same_everywhere(run(slowed, maxtime=0.12)).status == Status.MAX_TIME


def check_exceptions_end_all_ranks():
    for run in RUNS.values():
        for at in (0, 1, 4):
            ends_everywhere(lambda run=run, at=at: run(lambda f: raising(f, at)))
        ends_everywhere(
            lambda run=run: run(lambda f: raising(f, 2, KeyboardInterrupt)), KeyboardInterrupt
        )
        ends_everywhere(lambda run=run: run(callback=raising(lambda state: None, 1)))
        ends_everywhere(lambda run=run: run(preconditioner=raising(np.copy, 2)))
        ends_everywhere(lambda run=run: run(history="typo" if LAST else True), ValueError)
        assert run().success
    # While the all-reduces grow with the memory.
    for at in range(4, 8):
        ends_everywhere(lambda at=at: RUNS["summed"](lambda f: raising(f, at), method="lbfgs"))
        ends_everywhere(lambda at=at: RUNS["sliced"](lambda f: raising(f, at), method="lbfgs"))
    ends_everywhere(lambda: summed(raising(term, 0), comm)(B))
    ends_everywhere(
        lambda: minimize(share, ZERO + (np.nan if LAST else 0), jac=True, comm=comm), ValueError
    )


def check_refusals():
    refused = {
        "finite differences": lambda: minimize(np.sum, ZERO, comm=comm),
        "batch_size": lambda: RUNS["summed"](method="adam", batch_size=2),
        "operator": lambda: solve(A, B, comm=comm),
        "empty": lambda: minimize(separable, [], jac=True, comm=comm),
        "own communicator": lambda: RUNS["summed"](comm=comm),
    }
    if comm.size > 1:
        refused["same method"] = lambda: RUNS["sliced"](gtol=comm.rank)
        refused["same x0"] = lambda: minimize(summed(term, comm), B + comm.rank)
    for cause, call in refused.items():
        with pytest.raises(ValueError, match=cause):
            call()


def check_the_all_reduces_of_a_step():
    calls = []

    class Counting(MPI.Intracomm):
        def Dup(self):
            return Counting(super().Dup())

        def Allreduce(self, *args, **options):
            calls.append(args[1].nbytes)
            super().Allreduce(*args, **options)

    def in_three_steps(run, *args, **options):
        counts = []
        for steps in (4, 7):
            calls.clear()
            run(*args, maxiter=steps, comm=Counting(comm), **options)
            counts.append(len(calls))
        assert set(calls) == {256}
        return counts[1] - counts[0]

    assert in_three_steps(minimize, share, ZERO, jac=True, method=LBFGS(3)) == 3 * 4
    assert in_three_steps(solve, product, B[MINE]) == 3 * 2


if __name__ == "__main__":
    for name, check in list(globals().items()):
        if name.startswith("check_"):
            check()
            if comm.rank == 0:
                print(name, flush=True)
