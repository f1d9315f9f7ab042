"""Each preconditioner as a matrix, the choice among them, many columns, and changing systems."""

import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from scipy.sparse.linalg import gmres, lobpcg
from scipy.spatial.distance import cdist

from conjgrad import LinearSystem, Multigrid, Status, minimize, solve
from reference.preconditioners import two_grid
from systems import assert_same_solve, assert_solves, gram, laplacian, normal

NAMES = ["jacobi", "ic", "amg", "cholesky", "approximate-cholesky", "low-rank"]


def graph(first, second, weights, ground):
    links = sparse.coo_array((weights, (first, second)), (len(ground),) * 2)
    links = links + links.T
    return sparse.csr_array(sparse.diags_array(links.sum(axis=1) + ground) - links)


def grid(side, weight):
    """weight(i, j) is that of each link. One edge is held."""
    links = sparse.triu(laplacian(side, side), 1)
    return graph(links.row, links.col, weight(links.row, links.col), np.arange(side**2) < side)


def tree_like(size, per_vertex, seed=0):
    """Each vertex links to earlier ones, so that the first are hubs."""
    random, first = np.random.default_rng(seed), np.repeat(np.arange(1, size), per_vertex)
    second = (first * random.random(first.size) ** 3).astype(int)
    return graph(
        first, second, 10 ** random.uniform(-5, 0, first.size), np.arange(size) == size - 1
    )


def truss(length, height):
    """Springs along a grid's edges and diagonals, held at one end; and its rigid-body modes."""
    points = np.indices((length, height)).reshape(2, -1).T
    i, j = np.nonzero(np.triu(cdist(points, points) < 1.5, 1))
    along = points[j] - points[i]
    columns, rows = np.c_[2 * i, 2 * i + 1, 2 * j, 2 * j + 1], np.repeat(np.arange(i.size), 4)
    strain = sparse.csr_array((np.c_[-along, along].ravel() * 1.0, (rows, columns.ravel())))
    A = strain.T @ strain + sparse.diags_array(np.repeat(points[:, 0] == 0, 2) * 1.0)
    return A, np.c_[np.tile(np.eye(2), (len(points), 1)), (points[:, ::-1] * [-1, 1]).ravel()]


def kernel(size, width=0.3):
    points = np.random.default_rng(0).random((size, 2))
    return np.exp(-cdist(points, points, "sqeuclidean") / width**2) + 0.01 * np.eye(size)


def inverse_of(A, preconditioner):
    return LinearSystem(A, preconditioner=preconditioner).preconditioner @ np.eye(A.shape[0])


MATRICES = {
    "grid": lambda: laplacian(20, 21),
    "gram": lambda: gram(300),
    "complex": lambda: gram(150, dtype=complex),
    "truss": lambda: truss(20, 10)[0],
    "hubs": lambda: tree_like(400, 2),
    "kernel": lambda: kernel(300),
}


@pytest.mark.parametrize("name", NAMES)
@pytest.mark.parametrize("kind", MATRICES)
def test_it_is_symmetric_and_definite(name, kind):
    A = MATRICES[kind]()
    inverse, size = LinearSystem(A, preconditioner=name).preconditioner, A.shape[0]
    # Over the reals, which is all that CG asks.
    basis = np.c_[np.eye(size), 1j * np.eye(size)] if kind == "complex" else np.eye(size)
    basis *= np.sqrt(A.diagonal().real)[:, None]
    M = (basis.conj().T @ (inverse @ basis)).real
    assert_allclose(M, M.T, atol=1e-5 * np.abs(M).max())
    assert np.linalg.eigvalsh(M).min() > 0


@pytest.mark.parametrize("seed", range(40))
def test_cholesky_is_the_inverse(seed):
    random = np.random.default_rng(seed)
    size = random.choice([1, 2, 9, 60, 250, 700])
    B = sparse.random_array((size, size), density=min(1, random.uniform(0.5, 4) / size), rng=random)
    B = sparse.kron(B, normal((1 + seed % 3,) * 2, seed))
    hub = sparse.csr_array(normal((1, B.shape[0])) * (seed % 4 == 0))
    arrow = sparse.eye_array(1, B.shape[0]).T @ hub
    A = B.T @ B + (arrow + arrow.T) / B.shape[0] + 2 * sparse.eye_array(B.shape[0])
    b = normal((A.shape[0], 11))
    expected = np.linalg.solve(A.toarray(), b)
    assert_allclose(
        LinearSystem(A, preconditioner="cholesky").preconditioner @ b, expected, atol=1e-12
    )
    result = solve(A, b, preconditioner="cholesky")
    assert_array_equal(result.nit, 1)
    assert_allclose(result.x, expected, atol=1e-12)


@pytest.mark.parametrize("name", ["cholesky", "amg", "approximate-cholesky"])
def test_zeros_that_are_stored_on_one_side_only(name):
    A, rows = laplacian(30, 30).tocoo(), np.arange(100, 900, 3)
    A = sparse.csr_array((np.r_[A.data, 0 * rows], (np.r_[A.row, rows], np.r_[A.col, rows // 7])))
    assert_solves(solve(A, np.ones(900), preconditioner=name), A, np.ones(900))


@pytest.mark.parametrize(("shift", "most_steps"), [(0, 3), (-0.01 + 1e-8, 2)])
def test_a_dense_factor_is_as_precise_as_it_must_be(shift, most_steps):
    A = kernel(500) + shift * np.eye(500)
    b = A @ normal(500)
    result = solve(A, b, preconditioner="cholesky")
    assert_solves(result, A, b)
    assert result.nit <= most_steps


def test_multigrid_is_the_textbook_cycle():
    random = np.random.default_rng(0)
    A = grid(20, lambda i, _: random.uniform(1, 2, i.size))
    scaled = np.abs(A.toarray()) / np.sqrt(np.outer(A.diagonal(), A.diagonal()))
    scaled_radius = scaled.sum(axis=1).max()
    A = A + sparse.diags_array(A.diagonal() * max(scaled_radius - 2.04, 0))
    scaled = np.abs(A.toarray()) / np.sqrt(np.outer(A.diagonal(), A.diagonal()))
    expected = two_grid(A.toarray(), scaled.sum(axis=1).max())
    assert_allclose(inverse_of(A, "amg"), expected, atol=1e-5 * expected.max())


def test_approximate_cholesky_is_exact_on_a_path():
    A = graph(np.arange(99), np.arange(1, 100), 1 + normal(99) ** 2, np.arange(100) % 7 == 0)
    assert_allclose(
        inverse_of(A, "approximate-cholesky"), np.linalg.inv(A.toarray()), rtol=1e-4, atol=1e-9
    )


def test_approximate_cholesky_is_right_on_average():
    A, total = tree_like(30, 3).toarray(), 0
    for padding in range(1, 401):  # which changes the random draws
        M = LinearSystem(
            sparse.block_diag([A, sparse.eye_array(padding)]), preconditioner="approximate-cholesky"
        )
        total += np.linalg.inv((M.preconditioner @ np.eye(30 + padding, 30))[:30])
    roots = np.sqrt(np.diag(A))
    assert np.abs((total / 400 - A) / np.outer(roots, roots)).max() < 0.02


def test_low_rank_is_the_inverse_of_low_rank_plus_a_shift():
    F = normal((600, 20))
    A = F @ F.T + 0.5 * np.eye(600)
    assert_allclose(np.linalg.eigvals(inverse_of(A, "low-rank") @ A).real, 1, atol=0.5)


CONDUCTIVITIES = {
    "even": lambda side: lambda i, j: np.ones(i.size),
    "anisotropic": lambda side: lambda i, j: np.where(j == i + 1, 1, 1e-3),
    "inclusions": lambda side: (
        lambda i, j: np.where(
            np.all([(k % side % 11 < 7) & (k // side % 13 < 6) for k in (i, j)], axis=0), 1e4, 1
        )
    ),
}


@pytest.mark.parametrize("kind", CONDUCTIVITIES)
@pytest.mark.parametrize("side", [60, 500])
def test_multigrid_takes_few_steps_at_any_size(kind, side):
    A, b = grid(side, CONDUCTIVITIES[kind](side)), normal(side**2)
    result = solve(A, b, preconditioner="amg", rtol=1e-6, threads=3)
    assert_solves(result, A, b, 1e-6)
    assert result.nit <= 25
    assert_same_solve(result, solve(A, b, preconditioner="amg", rtol=1e-6, threads=1))


def test_nodes_are_found_and_rigid_body_modes_help():
    (A, modes), b = truss(200, 12), normal(4800)
    steps = []
    for given in (Multigrid(np.ones(4800)), "amg", Multigrid(modes)):
        result = solve(A, b, preconditioner=given, rtol=1e-6)
        assert_solves(result, A, b, 1e-6)
        assert result.preconditioner == "amg"
        steps.append(result.nit)
    assert steps[0] > 1.5 * steps[1] > 1.5 * 1.3 * steps[2]
    for redundant in (np.c_[modes, modes[:, :2], 0 * b], modes[:, :2] @ [1, 1j]):
        assert_solves(solve(A, b, preconditioner=Multigrid(redundant), rtol=1e-6), A, b, 1e-6)
    assert solve(A, 1j * b, preconditioner=Multigrid(modes), rtol=1e-6).nit < 2 * steps[2]


@pytest.mark.parametrize(
    ("modes", "words"),
    [
        (np.ones((5, 1)), "has 5 rows"),
        (np.ones((9, 9)), "k up to 8"),
        (np.full(9, np.nan), "finite"),
    ],
)
def test_bad_modes(modes, words):
    with pytest.raises(ValueError, match=words):
        solve(laplacian(9), np.ones(9), preconditioner=Multigrid(modes))


@pytest.mark.parametrize(
    ("make", "choice"),
    [
        (lambda: laplacian(300, 300), "amg"),
        (
            lambda: laplacian(300, 300).astype("f4") + sparse.eye_array(90_000, dtype="f4") / 500,
            "amg",
        ),
        (lambda: laplacian(300, 300) + sparse.eye_array(90_000), "jacobi"),
        (lambda: laplacian(30, 30) @ laplacian(30, 30), "cholesky"),
        (lambda: tree_like(60_000, 3), "approximate-cholesky"),
        (lambda: kernel(3000), "low-rank"),
        (lambda: kernel(1500, 0.02) + kernel(1500), "cholesky"),
    ],
)
def test_auto_chooses(make, choice):
    A = make()
    b = np.ones(A.shape[0], A.dtype) if sparse.issparse(A) else normal(A.shape[0])
    result = solve(A, b, rtol=1e-3 if b.dtype == np.float32 else 1e-5)
    assert (result.success, result.preconditioner) == (True, choice)


def test_auto_moves_on_from_a_choice_that_converges_badly():
    # It looks like diffusion, but the signs of its unknowns are scrambled in a few patches.
    signs = sparse.diags_array(
        np.where(np.arange(250**2) // 7000 % 3 == 1, np.sign(normal(250**2)), 1)
    )
    A, b = signs @ laplacian(250, 250) @ signs, np.ones(250**2)
    result = solve(A, b)
    assert_solves(result, A, b)
    assert result.nit < solve(A, b, preconditioner="amg").nit


@pytest.mark.measures_resources
def test_auto_stays_with_jacobi_where_nothing_else_fits(run_python):
    script = """
        import resource, numpy as np
        from conjgrad import solve
        from systems import laplacian

        A, b = laplacian(70, 70, 70), np.ones(70**3)
        solve(A, b, preconditioner="jacobi")
        used = 1024 * int(open("/proc/self/status").read().split("VmSize:")[1].split()[0])
        resource.setrlimit(resource.RLIMIT_AS, (used + 70_000_000, -1))
        result = solve(A, np.c_[b, b, b])
        print(result.success, result.preconditioner)
    """
    assert run_python(script) == "True jacobi"


@pytest.mark.measures_resources
@pytest.mark.parametrize("name", ["amg", "cholesky", "approximate-cholesky", "low-rank"])
def test_the_time_limit_ends_a_set_up(name):
    A = kernel(3000, 0.02) if name == "low-rank" else laplacian(60, 60, 60)
    system = LinearSystem(A, preconditioner=name)
    result = system.solve(np.ones(A.shape[0]), maxtime=0.01)
    assert (result.status, result.nit) == (Status.MAX_TIME, 0)


def test_ctrl_c_ends_a_set_up(run_python):
    script = """
        from conjgrad import solve
        from interrupts import ctrl_c_delay
        from systems import laplacian, normal

        A = laplacian(70, 70, 70)
        print(ctrl_c_delay(lambda: solve(A, normal(70**3), preconditioner="cholesky")) < 1)
    """
    assert run_python(script) == "True"


@pytest.mark.parametrize("name", [None, "auto", "cholesky", "low-rank"])
@pytest.mark.parametrize("dtype", ["f8", "f4"])
def test_columns_in_lock_step_end_each_in_its_own_time(name, dtype):
    A, B = (kernel(400) + np.eye(400)).astype(dtype), normal((400, 21)).astype(dtype)
    B[:, 3], B[:, 17] = 0, np.linalg.eigh(A)[1][:, -1]
    result = solve(A, B, preconditioner=name, threads=3)
    assert result.success
    assert np.all(
        np.linalg.norm(B - A.astype(float) @ result.x, axis=0)
        <= (1e-8 if dtype == "f8" else 1e-4) * np.linalg.norm(B, axis=0)
    )
    assert result.nit[3] == 0
    assert result.nit[17] <= result.nit[16]
    assert_array_equal(result.x, solve(A, B, preconditioner=name, threads=1).x)
    assert solve(A, B, preconditioner=None, maxiter=2).nit.max() == 2


def test_long_sparse_rows_are_read_once_for_all_columns():
    A, B = (
        sparse.kron(gram(3000, 4, shift=1), np.ones((9, 9)) + 9 * np.eye(9), "csr"),
        normal((27_000, 5)),
    )
    together, alone = (
        solve(A, B, preconditioner="jacobi"),
        solve(A, B[:, 4], preconditioner="jacobi"),
    )
    assert together.success
    assert_allclose(together.x[:, 4], alone.x, atol=1e-7)


@pytest.mark.parametrize("name", ["auto", *NAMES])
def test_update_solves_the_new_matrix(name):
    A, b = laplacian(25, 25), normal(625)
    system = LinearSystem(A, preconditioner=name)
    news = [
        A * 1.01,
        A + sparse.eye_array(625),
        gram(625),
        -A,
        gram(625).toarray(),
        gram(625, dtype=complex),
        A,
    ]
    for new in [A, *news]:
        system.update(new)
        assert_solves(system.solve(b), new, b)
    for bad, words in [(laplacian(5), "has 5 rows"), (sparse.triu(A), "not symmetric")]:
        with pytest.raises(ValueError, match=words):
            system.update(bad)
    assert_solves(system.solve(b), A, b)


def test_update_keeps_the_preconditioner_while_it_works():
    A, r = laplacian(100, 100), normal(10_000)
    system = LinearSystem(A, preconditioner="amg")
    fresh, before = system.solve(r).nit, system.preconditioner @ r
    system.update(A + 1e-4 * sparse.eye_array(10_000))
    assert system.solve(r).nit <= fresh + 1
    assert_array_equal(system.preconditioner @ r, before)
    system.update(grid(100, CONDUCTIVITIES["anisotropic"](100)))
    system.solve(r)
    assert system.solve(r).nit <= 2 * fresh


@pytest.mark.parametrize("form", [sparse.coo_array, lambda A: A.toarray()])
def test_a_system_pickles(form):
    (A, modes), b = truss(30, 6), normal(360)
    system = LinearSystem(form(A), preconditioner=Multigrid(modes))
    stored = pickle.dumps(system)
    assert b"conjgrad._" not in stored
    assert b"scipy" not in stored
    assert_same_solve(pickle.loads(stored).solve(b), system.solve(b))


def test_a_lent_preconditioner_serves_other_solvers():
    A, b = laplacian(80, 80), np.ones(6400)
    M = LinearSystem(A).preconditioner
    assert solve(A + 1e-3 * sparse.eye_array(6400), b, preconditioner=M).nit < 20
    assert gmres(A, b, M=M, restart=20, maxiter=2)[1] == 0
    least = lobpcg(A, normal((6400, 2)), M=M, largest=False, tol=1e-6, maxiter=40)[0].min()
    assert least == pytest.approx(4 - 4 * np.cos(np.pi / 81))

    def energy(u):
        gradient = (A @ u.ravel() - b).reshape(80, 80)
        return np.sum(u * (gradient - 1)) / 2, gradient

    result = minimize(energy, np.zeros((80, 80)), jac=True, preconditioner=M, gtol=1e-6)
    assert result.success
    assert result.nit < 20
