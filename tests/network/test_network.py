import pickle
import tracemalloc

import numpy as np
import pandas
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse, special

from conjgrad import GradientDescent, Network, check_gradient, minimize
from interrupts import ctrl_c_delay
from reference.network import ACTIVATIONS, LOSSES, forward, loss_and_gradient


def examples(net, rows, seed=0):
    random = np.random.default_rng(seed)
    X, y = random.standard_normal((rows, net.layers[0])), random.random((rows, net.layers[-1]))
    return X, y / y.sum(axis=1, keepdims=True) if net.loss == "cross-entropy" else y


def assert_same(found, expected, tolerance=1e-13):
    assert found[0] == pytest.approx(expected[0], rel=tolerance)
    assert_allclose(found[1], expected[1], rtol=0, atol=tolerance * np.abs(expected[1]).max())


@pytest.mark.parametrize("loss", LOSSES)
@pytest.mark.parametrize("activation", ACTIVATIONS)
def test_the_gradient_agrees_with_differences_of_the_loss(activation, loss):
    net = Network([4, 7, 5, 3], activation, loss)
    objective = net.objective(*examples(net, 37), l2=0.1, sample_weight=np.arange(37))
    w, steps = net.initial_weights(), 1e-6 * np.eye(net.size)
    differences = [(objective(w + step)[0] - objective(w - step)[0]) / 2e-6 for step in steps]
    assert_allclose(objective(w)[1], differences, atol=1e-7)
    assert check_gradient(objective, w, jac=True).ok


@pytest.mark.parametrize("seed", range(120))
def test_random_networks_agree_with_the_reference(seed):
    random = np.random.default_rng(seed)
    layers = [*random.integers(1, 41, random.integers(1, 4)), random.integers(2, 12)]
    net = Network(layers, random.choice(list(ACTIVATIONS)), random.choice(list(LOSSES)))
    rows = random.choice([1, 2, 15, 33, 256, 257, 1000, 5003])
    X, y = examples(net, rows, seed)
    dtype, tolerance = [(np.float64, 1e-12), (np.float32, 2e-5)][seed % 2]
    X = X.astype([np.float64, np.float32][seed // 2 % 2]) / 2
    weights = random.random(rows) + 0.1 if seed % 3 else None
    w = net.initial_weights(seed, dtype)
    found = net.objective(X, y, 0.01, weights)(w)
    assert found[1].dtype == dtype
    assert_same(found, loss_and_gradient(net, w.astype(float), X, y, 0.01, weights), tolerance)

    _, *hidden, z = forward(net, w.astype(float), X)
    assert_allclose(net.predict(w, X), LOSSES[net.loss][0](z), rtol=tolerance, atol=tolerance)
    for layer, expected in zip(net.hidden_outputs(w, X), hidden, strict=True):
        assert_allclose(layer, expected, atol=tolerance)


@pytest.mark.parametrize("dtype", [np.float64, np.float32])
@pytest.mark.parametrize(("name", "exact"), [("tanh", np.tanh), ("logistic", special.expit)])
def test_activations_are_right_to_a_few_roundings_everywhere(name, exact, dtype):
    sizes = np.r_[np.geomspace(1e-30, 80, 3000), np.linspace(0, 20, 3000)]
    z = np.r_[-sizes, sizes, 1e30].astype(dtype)
    [found] = Network([1, 1, 1], name).hidden_outputs(np.array([1, 0, 1, 0], dtype), z)
    assert_allclose(found[:, 0], exact(z.astype(float)), rtol=6 * np.finfo(dtype).eps)


def test_losses_keep_their_digits_where_predictions_are_sure():
    binary = Network([1, 1], loss="cross-entropy")
    assert binary.objective([50.0], [1])([1.0, 0])[0] == pytest.approx(np.exp(-50), 1e-13, 0)
    assert binary.objective([5000.0], [0])([1.0, 0])[0] == 5000
    softmax = Network([1, 3], loss="cross-entropy")
    w = [1.0, 0, 0, 0, 0, 0]
    assert softmax.objective([50.0], [0])(w)[0] == pytest.approx(2 * np.exp(-50), 1e-13, 0)
    assert softmax.objective([5000.0], [2])(w)[0] == 5000


def test_class_numbers_equal_their_indicator_rows():
    net = Network([3, 5, 4], loss="cross-entropy")
    X, classes, w = examples(net, 99)[0], np.arange(99) % 4, net.initial_weights()
    assert_same(net.objective(X, classes)(w), net.objective(X, np.eye(4)[classes])(w), 0)


def test_no_hidden_layer_is_linear_or_logistic_regression():
    X, y = examples(Network([5, 1]), 200)
    design = np.c_[X, np.ones(200)]
    linear = minimize(Network([5, 1]).objective(X, y), np.zeros(6))
    assert linear.success
    assert_allclose(linear.x, np.linalg.lstsq(design, y[:, 0])[0], atol=1e-8)

    labels = X[:, 0] + 4 * y[:, 0] > 2
    logistic = minimize(Network([5, 1], loss="cross-entropy").objective(X, labels), np.zeros(6))
    assert logistic.success
    assert_allclose(design.T @ (special.expit(design @ logistic.x) - labels), 0, atol=1e-6)


def on_disk(X, folder):
    np.save(folder / "X.npy", X)
    return np.load(folder / "X.npy", mmap_mode="r")


FORMS = [
    *(
        lambda X, _, dtype=dtype: X.astype(dtype)
        for dtype in ["?", "i1", "u1", "i2", "u2", "i4", "u4", "i8", "u8", "f2", "f4", ">f8", "O"]
    ),
    *(
        lambda X, _, kind=kind: sparse.csr_array(X).asformat(kind)
        for kind in ["csr", "csc", "coo", "lil", "dok", "bsr"]
    ),
    lambda X, _: sparse.csr_matrix(X.astype(int)),
    lambda X, _: X.tolist(),
    lambda X, _: np.asfortranarray(X),
    lambda X, _: np.repeat(X, 2, axis=1)[:, ::2],
    lambda X, _: X[::-1, ::-1].copy()[::-1, ::-1],
    lambda X, _: pandas.DataFrame(X),
    on_disk,
]


@pytest.mark.parametrize("form", FORMS)
def test_every_form_of_the_inputs_gives_the_same_result(form, tmp_path):
    net = Network([19, 6, 2])
    X, y = examples(net, 70)
    X, w = 1.0 * (X > 0.5), net.initial_weights()
    assert_same(net.objective(form(X, tmp_path), y)(w), net.objective(X, y)(w))
    assert_allclose(net.predict(w, form(X, tmp_path)), net.predict(w, X), atol=1e-14)


@pytest.mark.parametrize(
    "options", [{"maxiter": 5}, {"method": "adam", "batch_size": 3000, "epochs": 2, "seed": 0}]
)
def test_threads_change_no_bit(options):
    net = Network([8, 30, 2])
    objective = net.objective(*examples(net, 20_000), l2=0.1)
    alone, *others = (
        minimize(objective, net.initial_weights(), threads=n, **options) for n in (1, 2, 5)
    )
    for result in others:
        assert_array_equal(result.x, alone.x)


@pytest.mark.measures_resources
def test_memory_does_not_grow_with_the_rows(run_python):
    script = """
        import resource, numpy as np, conjgrad
        net = conjgrad.Network([2, 16, 1])
        X, y = np.ones((8_000_000, 2), "f4"), np.ones(8_000_000, "f4")
        before = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
        objective = net.objective(X, y)
        conjgrad.minimize(objective, net.initial_weights(), method="adam", batch_size=999, epochs=1)
        print(resource.getrusage(resource.RUSAGE_SELF).ru_maxrss - before)
    """
    assert int(run_python(script)) < 16_000  # KB, which is 2 bytes a row


def test_the_inputs_are_not_copied():
    X = np.asfortranarray(np.ones((100_000, 10), np.float32))
    tracemalloc.start()
    Network([10, 1]).objective(X, X[:, 0])(np.zeros(11))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < X.nbytes / 20


@pytest.mark.parametrize("options", [{}, {"method": "adam", "batch_size": 32}])
@pytest.mark.measures_resources
def test_ctrl_c_interrupts_even_one_long_pass(options):
    net = Network([2, 300, 300, 1])
    X = np.broadcast_to(np.ones(2), (20_000_000, 2))
    objective = net.objective(X, X[:, 0])
    assert ctrl_c_delay(lambda: minimize(objective, net.initial_weights(), **options)) < 0.2
    assert minimize(Network([1, 1]).objective([0, 1], [1, 3]), [0, 0]).success


@pytest.mark.parametrize("form", [np.array, sparse.csr_array])
def test_no_rows_give_no_predictions(form):
    assert Network([3, 4, 2]).predict(np.ones(26), form(np.ones((0, 3)))).shape == (0, 2)


def test_later_damage_to_sparse_indices_and_huge_weights_are_harmless():
    net, X = Network([3, 1]), sparse.csr_array(np.eye(3))
    objective = net.objective(X, np.ones(3), sample_weight=np.full(3, 1e308))
    X.indices += 10**8
    assert_same(objective(np.zeros(4)), net.objective(np.eye(3), np.ones(3))(np.zeros(4)))


def test_networks_and_objectives_pickle():
    net = Network([2, 3, 1], "relu")
    objective, w = net.objective(*examples(net, 9), l2=1), net.initial_weights()
    expected = objective(w)
    assert pickle.loads(pickle.dumps(net)) == net
    assert_same(pickle.loads(pickle.dumps(objective))(w), expected, 0)


def test_on_the_sine_cg_ends_far_below_the_other_methods():
    x, net = np.linspace(0, 1, 50), Network([1, 3, 1], "logistic")
    objective = net.objective(x, 0.5 + 0.5 * np.sin(2 * np.pi * x))
    cg, *others = (
        np.median(
            [
                minimize(objective, net.initial_weights(seed), method=method, maxiter=200).fun
                for seed in range(15)
            ]
        )
        for method in ("cg", "sd", "gd", GradientDescent(0.5, 0.9))
    )
    assert cg < min(others) / 100


def broken_csr():
    matrix = sparse.csr_array(np.ones((3, 2)))
    matrix.indices[3] = 2
    return matrix


NET, X3 = Network([2, 3]), np.ones((3, 2))
SOFTMAX = Network([2, 3], loss="cross-entropy")


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        (lambda: Network([3]), "layers"),
        (lambda: Network([3, 0, 1]), "width"),
        (lambda: Network([3, 1], "gelu"), "activation"),
        (lambda: Network([3, 1], loss="hinge"), "loss"),
        (lambda: Network([10**9, 10**9]), "too many"),
        (lambda: NET.initial_weights(dtype=int), "dtype"),
        (lambda: NET.initial_weights(-1), "seed"),
        (lambda: NET.objective(np.ones((3, 4)), np.eye(3)), r"X must have shape \(rows, 2\)"),
        (lambda: NET.objective(np.ones((0, 2)), np.ones((0, 3))), "no rows"),
        (lambda: NET.objective([[1, 2], [np.nan, 4]], np.eye(3)), "X must be finite, but row 1"),
        (lambda: NET.objective(broken_csr(), np.eye(3)), "X is a malformed CSR"),
        (lambda: NET.objective(X3, np.ones(3)), "y must have shape"),
        (lambda: NET.objective(X3, np.ones((4, 3))), "y has 4"),
        (lambda: NET.objective(X3, np.eye(3), l2=-1), "l2"),
        (lambda: NET.objective(X3, np.eye(3), sample_weight=[1, -1, 1]), "sample_weight"),
        (lambda: NET.objective(X3, np.eye(3), sample_weight=[0, 0, 0]), "sample_weight"),
        (lambda: SOFTMAX.objective(X3, [1, 2, 3]), "class numbers"),
        (lambda: SOFTMAX.objective(X3, [0, 0.5, 1]), "class numbers"),
        (lambda: SOFTMAX.objective(X3, np.ones((3, 3))), "sum to 1"),
        (lambda: Network([2, 1], loss="cross-entropy").objective(X3, [-1, 1, 1]), "from 0 to 1"),
        (lambda: NET.predict(np.ones(8), X3), "9 weights"),
        (lambda: minimize(NET.objective(X3, np.eye(3)), np.ones(8)), "9 weights"),
        (lambda: minimize(NET.objective(X3, np.eye(3)), np.ones(9), data=(X3,)), "its own data"),
    ],
)
def test_bad_input_is_refused_by_name(call, cause):
    with pytest.raises(ValueError, match=cause):
        call()
