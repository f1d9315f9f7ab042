from collections import Counter
from dataclasses import asdict

import numpy as np
import pandas
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse

from conjgrad import Adam, GradientDescent, Network, Status, least_squares, minimize
from reference import batches as reference
from surfaces import rosenbrock

RANDOM = np.random.default_rng(0)
A = np.c_[RANDOM.standard_normal((103, 3)), np.ones(103)]
B = A @ [1.0, -2, 3, 0.5] + 0.1 * RANDOM.standard_normal(103)
BEST = np.linalg.lstsq(A, B)[0]
ZERO = np.zeros(4)


def residuals(x, A, b):
    return A @ x - b


def mean_loss(x, A, b):
    r = np.asarray(A @ x - b)
    return r @ r / (2 * len(r)), A.T @ r / len(r)


# The same problem through each entry point.
ENTRIES = {
    "minimize": lambda **options: minimize(mean_loss, ZERO, jac=True, data=(A, B), **options),
    "differences": lambda **options: minimize(
        lambda *args: mean_loss(*args)[0], ZERO, data=(A, B), **options
    ),
    "least_squares": lambda **options: least_squares(
        residuals, ZERO, jac=lambda x, A, b: A, data=(A, B), **options
    ),
    "no jacobian": lambda **options: least_squares(residuals, ZERO, data=(A, B), **options),
    "network": lambda **options: minimize(Network([3, 1]).objective(A[:, :3], B), ZERO, **options),
}
every_entry = pytest.mark.parametrize("entry", ENTRIES)

GIVEN_RATES = [
    GradientDescent(0.05),
    GradientDescent(0.02, momentum=0.8, decay=0.01),
    GradientDescent(0.02, momentum=0.8, nesterov=True),
    Adam(0.05),
    Adam(0.1, beta1=0.5, beta2=0.9, epsilon=0.1, decay=0.1),
]


def follow_reference(method, batches):
    descend = reference.adam if isinstance(method, Adam) else reference.gradient_descent
    return list(
        descend(lambda x, rows: mean_loss(x, A[rows], B[rows])[1], ZERO, batches, **asdict(method))
    )


def rows_seen(rows, **options):
    """Each step's rows, without the passes that measure the start and the end."""
    calls, steps = [], []

    def fun(x, numbers):
        calls.append(numbers)
        return x @ x, 2 * x

    options = {
        "method": GradientDescent(0.1),
        "callback": lambda _: steps.append(calls[-1]),
        **options,
    }
    minimize(fun, [1.0], jac=True, data=(np.arange(rows),), **options)
    return steps


@every_entry
@pytest.mark.parametrize("size", [1, 10, 103, 500])
@pytest.mark.parametrize("method", GIVEN_RATES, ids=str)
def test_sequential_batches_follow_the_reference(entry, size, method):
    result = ENTRIES[entry](method=method, batch_size=size, epochs=3, shuffle=False, history="path")
    expected = follow_reference(method, reference.in_order(103, size, 3))
    assert_allclose(
        result.history.x[1:],
        expected,
        atol=1e-4 if entry in ("differences", "no jacobian") else 1e-12,
    )
    assert (result.status, result.success, result.nit) == (Status.MAX_EPOCHS, False, len(expected))


@pytest.mark.parametrize("entry", ["minimize", "least_squares", "network"])
def test_shuffled_batches_follow_the_reference(entry):
    options = {"batch_size": 16, "epochs": 4, "seed": 5}
    expected = follow_reference(Adam(0.05), rows_seen(103, **options))
    assert_allclose(ENTRIES[entry](method=Adam(0.05), **options).x, expected[-1], atol=1e-12)


@pytest.mark.parametrize("method", GIVEN_RATES, ids=str)
def test_full_batch_steps_follow_the_reference(method):
    result = ENTRIES["minimize"](method=method, epochs=8, history="path")
    assert_allclose(result.history.x[1:], follow_reference(method, [slice(None)] * 8), atol=1e-13)
    assert result.status == Status.MAX_EPOCHS


@pytest.mark.parametrize(
    ("rows", "size"), [(1, 1), (7, 1), (10, 3), (256, 64), (257, 50), (5, 99), (5000, 999)]
)
def test_every_row_is_used_once_an_epoch(rows, size):
    steps = rows_seen(rows, batch_size=size, epochs=3, seed=1)
    assert max(map(len, steps)) == min(size, rows)
    for epoch in np.concatenate(steps).reshape(3, rows):
        assert sorted(epoch) == list(range(rows))


def test_the_seed_fixes_the_orders_and_each_epoch_has_its_own():
    first, again, other = (
        np.array(rows_seen(50, batch_size=50, epochs=2, seed=s)) for s in (1, 1, 2)
    )
    assert_array_equal(first, again)
    assert len({tuple(order) for order in (*first, *other)}) == 4


def test_all_orders_are_about_equally_likely():
    counts = Counter(map(tuple, rows_seen(4, batch_size=4, epochs=12_000, seed=0)))
    assert len(counts) == 24
    assert 400 < min(counts.values()) <= max(counts.values()) < 600


def test_neighbouring_rows_do_not_stay_together():
    [order] = rows_seen(100_000, batch_size=100_000, epochs=1, seed=0)
    assert abs(np.corrcoef(order[:-1], order[1:])[0, 1]) < 0.02
    assert np.std(order.reshape(-1, 100).mean(axis=1)) == pytest.approx(order.std() / 10, rel=0.1)


@every_entry
@pytest.mark.parametrize("size", [1, 16])
@pytest.mark.parametrize("method", ["gd", "adam", GradientDescent(momentum=0.9)], ids=str)
def test_an_automatic_rate_gets_close_to_the_minimum(entry, size, method):
    assert_allclose(
        ENTRIES[entry](method=method, batch_size=size, epochs=40, seed=0).x, BEST, atol=0.01
    )


@pytest.mark.parametrize("method", ["gd", "adam"])
@pytest.mark.parametrize(("inputs", "targets"), [(1e4, 1), (1e-3, 1), (1, 1e5), (1e3, 1e3)])
def test_an_automatic_rate_suits_any_units(method, inputs, targets):
    data = (inputs * A, targets * B)
    result = minimize(mean_loss, ZERO, jac=True, data=data, method=method, batch_size=8, seed=0)
    assert_allclose(result.x * inputs / targets, BEST, atol=0.01)


@pytest.mark.parametrize(("start", "unit"), [(1e-6, 1), (0, 1e4)])
def test_adam_gets_going_in_a_short_run_from_a_tiny_start(start, unit):
    result = minimize(
        mean_loss,
        ZERO + start,
        jac=True,
        data=(A, unit * B),
        method="adam",
        batch_size=21,
        epochs=20,
        seed=0,
    )
    assert_allclose(result.x / unit, BEST, atol=0.1)


@pytest.mark.parametrize("seed", range(10))
def test_an_automatic_rate_survives_rows_of_very_unequal_stiffness(seed):
    counts = np.random.default_rng(seed).poisson(np.exp(A @ [0.8, -0.5, 0.6, 1]))
    objective = Network([3, 1], loss="poisson").objective(A[:, :3], counts)
    result = minimize(objective, ZERO, method="gd", batch_size=1, epochs=50, seed=seed)
    assert result.fun < 1.05 * minimize(objective, ZERO).fun


def test_full_batch_adam_converges_with_no_rate():
    result = minimize(rosenbrock, [-1.2, 1], jac=True, method="adam", maxiter=100_000)
    assert result.success
    assert_allclose(result.x, 1, rtol=1e-6)


@every_entry
@pytest.mark.parametrize(
    "method", [GradientDescent(5.0), GradientDescent(1e200), Adam(1e4)], ids=str
)
@pytest.mark.filterwarnings("ignore:.*encountered")
def test_a_rate_far_too_large_diverges_and_keeps_the_start(entry, method):
    result = ENTRIES[entry](method=method, batch_size=10, epochs=5, seed=0)
    assert result.status == Status.DIVERGED
    assert "diverged" in result.message
    assert_array_equal(result.x, ZERO)


@pytest.mark.filterwarnings("ignore:.*encountered")
@pytest.mark.parametrize("method", [GradientDescent(5.0), Adam(1e100)], ids=str)
def test_a_full_batch_rate_far_too_large_diverges(method):
    assert ENTRIES["minimize"](method=method).status == Status.DIVERGED


def test_the_result_describes_all_rows():
    options = {"method": "adam", "batch_size": 10, "epochs": 2, "seed": 0}
    result = ENTRIES["minimize"](**options)
    assert result.fun == pytest.approx(mean_loss(result.x, A, B)[0])
    assert_allclose(result.jac, mean_loss(result.x, A, B)[1])
    fit = ENTRIES["least_squares"](**options)
    assert_allclose(fit.fun, A @ fit.x - B)
    assert_array_equal(fit.jac, A)
    assert fit.cost == pytest.approx(fit.fun @ fit.fun / 2)
    assert_allclose(fit.grad, A.T @ fit.fun)


@every_entry
def test_only_a_gtol_met_on_all_rows_is_a_success(entry):
    summed = len(B) if entry in ("least_squares", "no jacobian") else 1
    method = GradientDescent(0.1, decay=0.02)
    result = ENTRIES[entry](method=method, batch_size=20, gtol=0.005 * summed, epochs=5000, seed=0)
    assert result.success
    assert np.abs(mean_loss(result.x, A, B)[1]).max() <= 0.005


@every_entry
@pytest.mark.parametrize("method", ["gd", "adam"])
def test_limits_hold(entry, method):
    run = ENTRIES[entry]
    result = run(method=method, batch_size=30, maxiter=6)
    assert (result.status, result.nit) == (Status.MAX_ITERATIONS, 6)
    for maxfev in range(80, 400, 17):
        result = run(method=method, batch_size=30, maxfev=maxfev, epochs=1000, seed=0)
        assert result.status == Status.MAX_EVALUATIONS
        assert result.nfev <= maxfev
    assert run(method=method, batch_size=30, maxtime=0).status == Status.MAX_TIME


def test_memory_mapped_rows_are_read_a_batch_at_a_time(tmp_path):
    np.save(tmp_path / "A.npy", A)
    data, lengths = (np.load(tmp_path / "A.npy", mmap_mode="r"), B), set()

    def watched(x, A, b):
        lengths.add(len(A))
        return A @ x - b

    least_squares(watched, ZERO, data=data, method="adam", batch_size=25, epochs=2)
    assert lengths == {25, 3}


def test_a_jacobian_that_outgrows_the_batches_still_gives_errors():
    random = np.random.default_rng(0)
    tall, b = random.standard_normal((150_000, 30)), random.standard_normal(150_000)
    options = {"jac": lambda x, A, b: A, "data": (tall, b), "absolute_sigma": True}
    fit = least_squares(
        residuals, np.zeros(30), method="gd", batch_size=20_000, epochs=1, **options
    )
    assert fit.jac is None
    assert_allclose(fit.covariance, np.linalg.inv(tall.T @ tall), atol=1e-15)


@pytest.mark.parametrize(
    "data",
    [
        (pandas.DataFrame(A, index=np.arange(103)[::-1]), B.tolist()),
        (sparse.coo_array(A), B),
        [A, B],
    ],
)
def test_data_of_any_kind_are_cut_by_position(data):
    options = {"jac": True, "method": Adam(0.1), "batch_size": 10, "epochs": 2, "seed": 0}
    assert_allclose(
        minimize(mean_loss, ZERO, data=data, **options).x,
        minimize(mean_loss, ZERO, data=(A, B), **options).x,
    )


def test_a_preconditioner_and_a_cap_apply_to_batches():
    options = {"batch_size": 10, "epochs": 1, "seed": 0, "history": "path"}
    halved = ENTRIES["minimize"](
        method=GradientDescent(0.1), preconditioner=lambda g: g / 2, **options
    )
    assert_allclose(halved.x, ENTRIES["minimize"](method=GradientDescent(0.05), **options).x)
    capped = ENTRIES["minimize"](method=GradientDescent(0.1), max_step=0.01, **options)
    assert np.abs(np.diff(capped.history.x, axis=0)).max() == pytest.approx(0.01)


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"batch_size": 5}, "needs a method with a rate"),
        ({"batch_size": 0, "method": "gd"}, "batch_size"),
        ({"batch_size": 5, "method": "gd", "data": ()}, "needs rows"),
        ({"batch_size": 5, "method": "gd", "seed": "a"}, "seed"),
        ({"epochs": -1}, "epochs"),
        ({"data": (A, B[1:])}, "same number of rows"),
        ({"data": (A[:0], B[:0])}, "no rows"),
        ({"data": (A, 3.0)}, r"data\[1\] has no rows"),
    ],
)
@pytest.mark.parametrize("entry", [minimize, least_squares])
def test_bad_batches_are_refused_by_name(entry, options, cause):
    with pytest.raises(ValueError, match=cause):
        entry(residuals, ZERO, **{"data": (A, B), **options})
