import inspect
import pickle

import numpy as np
import pandas
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse, special
from sklearn import datasets, linear_model, neural_network
from sklearn.exceptions import ConvergenceWarning
from sklearn.model_selection import cross_val_score
from sklearn.utils.estimator_checks import parametrize_with_checks

from conjgrad.sklearn import MLPClassifier, MLPRegressor

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")

X, Y = datasets.make_friedman1(600, 5, noise=0.3, random_state=0)
LABELS = np.array(["low", "middle", "high"])[np.digitize(Y, [12, 17])]
BOTH = pytest.mark.parametrize(
    ("kind", "y"), [(MLPRegressor, Y), (MLPClassifier, LABELS)], ids=["regressor", "classifier"]
)


def weights_of(model):
    return np.concatenate(model.coefs_ + model.intercepts_, axis=None)


@parametrize_with_checks([MLPRegressor(), MLPClassifier()])
def test_scikit_learns_own_checks(estimator, check):
    check(estimator)


@BOTH
@pytest.mark.parametrize(
    "options", [{}, {"solver": "lbfgs"}, {"solver": "sgd", "early_stopping": True}]
)
def test_parameters_and_attributes_are_scikit_learns(kind, y, options):
    y = np.unique(y, return_inverse=True)[1] if kind is MLPClassifier else y
    theirs = getattr(neural_network, kind.__name__)
    assert list(inspect.signature(kind).parameters) == list(inspect.signature(theirs).parameters)
    ours, expected = (
        make(hidden_layer_sizes=(7, 4), max_iter=3, random_state=0, **options).fit(X, y)
        for make in (kind, theirs)
    )
    for name in (name for name in vars(expected) if name.endswith("_")):
        found, wanted = getattr(ours, name), getattr(expected, name)
        assert (found is None) == (wanted is None), name
        if name in ("coefs_", "intercepts_"):
            assert list(map(np.shape, found)) == list(map(np.shape, wanted))
        elif name.startswith(("n_", "out_", "classes_")):
            assert_array_equal(found, wanted)


@BOTH
@pytest.mark.parametrize("solver", ["auto", "cg", "lbfgs", "sd", "adam", "sgd"])
def test_every_solver_learns(kind, y, solver):
    rate = 0.01 if solver in ("adam", "sgd") else None
    model = kind(solver=solver, learning_rate_init=rate, random_state=0).fit(X[:450], y[:450])
    assert model.score(X[450:], y[450:]) > 0.8


@BOTH
def test_unscaled_features_a_constant_column_and_a_dataframe(kind, y):
    frame = pandas.DataFrame(
        X * [1e-6, 1, 1e6, 3, 1e3] + [0, 1e9, 0, -50, 0], columns=list("abcde")
    )
    frame["constant"] = 0.1
    clean = kind(random_state=0).fit(X[:450], y[:450]).score(X[450:], y[450:])
    y = pandas.Series(1e7 + 1e-3 * y if kind is MLPRegressor else y)
    model = kind(random_state=0).fit(frame[:450], y[:450])
    assert model.score(frame[450:], y[450:]) > max(clean - 0.05, 0.8)
    assert list(model.feature_names_in_) == list(frame)


def test_auto_does_not_fit_the_noise():
    inputs, y = datasets.make_regression(4000, 20, noise=150, random_state=0)
    automatic, to_the_end = (
        np.mean(
            [
                MLPRegressor(solver=solver, random_state=seed)
                .fit(inputs[:500], y[:500])
                .score(inputs[500:], y[500:])
                for seed in range(5)
            ]
        )
        for solver in ("auto", "cg")
    )
    assert automatic > to_the_end + 0.2


def test_auto_generalises_from_a_few_dozen_noisy_rows():
    inputs, y = datasets.load_diabetes(return_X_y=True)
    assert MLPRegressor(random_state=0).fit(inputs[:80], y[:80]).score(inputs[80:], y[80:]) > 0.25


def test_auto_is_not_overconfident():
    data = datasets.load_breast_cancer(return_X_y=True)
    automatic, to_the_end = (
        np.mean(
            [
                cross_val_score(
                    MLPClassifier(solver=solver, random_state=seed), *data, scoring="neg_log_loss"
                )
                for seed in range(3)
            ]
        )
        for solver in ("auto", "cg")
    )
    assert automatic > max(-0.15, to_the_end / 2)


def test_a_scaled_stream_may_come_two_rows_at_a_time():
    inputs = np.random.default_rng(6).standard_normal((1200, 10))
    model, y = MLPRegressor(random_state=0), inputs[:, 0] + inputs[:, 1]
    for rows in np.arange(800).reshape(-1, 2):
        model.partial_fit(inputs[rows], y[rows])
    assert model.score(inputs[800:], y[800:]) > 0.97


def test_auto_picks_by_size_unless_a_rate_or_batch_is_set():
    many = datasets.make_friedman1(5000, 5, random_state=0)
    assert MLPRegressor().fit(X, Y).solver_ == "cg"
    large = MLPRegressor(random_state=0).fit(*many)
    assert large.solver_ == "adam"
    assert large.score(X, Y) > 0.99
    assert MLPRegressor(batch_size=50).fit(X, Y).solver_ == "adam"
    chosen, named = (
        MLPRegressor(solver=s, learning_rate_init=1e-3, random_state=0).fit(X, Y)
        for s in ("auto", "adam")
    )
    assert_array_equal(weights_of(chosen), weights_of(named))


@BOTH
@pytest.mark.parametrize(
    "options", [{"solver": "adam"}, {"solver": "sgd", "learning_rate": "invscaling"}]
)
def test_ten_warm_started_epochs_equal_one_run_of_ten(kind, y, options):
    whole = kind(max_iter=10, random_state=0, **options).fit(X, y)
    warm = kind(max_iter=1, warm_start=True, random_state=0, **options)
    partial = kind(random_state=0, **options)
    classes = {"classes": np.unique(y)} if kind is MLPClassifier else {}
    for _ in range(10):
        warm = pickle.loads(pickle.dumps(warm.fit(X, y)))
        partial.partial_fit(X, y, **classes)
    for model in (warm, partial):
        assert_array_equal(weights_of(model), weights_of(whole))
        assert (model.loss_curve_, model.t_) == (whole.loss_curve_, 6000)


def test_partial_fit_learns_from_a_stream_that_begins_with_one_class():
    model, order = MLPClassifier(random_state=0), np.argsort(LABELS != "low", kind="stable")
    model.partial_fit(X[order[:20]], LABELS[order[:20]], classes=np.unique(LABELS))
    for rows in np.array_split(np.arange(600), 12) * 30:
        model.partial_fit(X[rows], LABELS[rows])
    assert model.score(X, LABELS) > 0.85


@pytest.mark.parametrize(
    ("model", "y", "output"),
    [
        (MLPRegressor(), np.c_[Y, 1e3 * Y + 5], lambda z: z),
        (MLPRegressor("poisson"), np.c_[Y.round(), 100 * Y], np.exp),
        (MLPClassifier(), LABELS, lambda z: special.softmax(z, 1)),
        (MLPClassifier(), np.c_[Y > 12, X[:, 0] > 0.5], special.expit),
    ],
)
def test_coefs_apply_to_the_data_as_given(model, y, output):
    given = 50 * X + 20
    model.set_params(random_state=0).fit(given, y)
    assert model.score(given, y) > 0.9
    hidden = np.maximum(given @ model.coefs_[0] + model.intercepts_[0], 0)
    expected = output(hidden @ model.coefs_[1] + model.intercepts_[1])
    predict = getattr(model, "predict_proba", model.predict)
    assert_allclose(predict(given), expected, rtol=1e-9, atol=1e-12)
    assert_allclose(predict(sparse.csr_array(given)), expected, rtol=1e-9, atol=1e-12)


@pytest.mark.parametrize("loss", ["squared_error", "poisson"])
def test_edited_coefs_are_obeyed(loss):
    donor = MLPRegressor(loss, random_state=0).fit(X, Y)
    model = MLPRegressor(loss, solver="adam", learning_rate_init=1e-12, max_iter=1).fit(
        3 * X + 1, 2 * Y
    )
    model.coefs_, model.intercepts_ = donor.coefs_, donor.intercepts_
    assert_allclose(model.predict(X), donor.predict(X))
    assert_allclose(model.partial_fit(X, Y).predict(X), donor.predict(X), rtol=1e-6)


@pytest.mark.parametrize("solver", ["cg", "lbfgs", "sd", "adam", "sgd"])
def test_alpha_and_sample_weights_mean_the_same_under_every_solver(solver):
    weights = np.random.default_rng(0).integers(0, 4, 600)
    rate = 2e-3 if solver in ("adam", "sgd") else None
    model = MLPRegressor(
        hidden_layer_sizes=(),
        solver=solver,
        alpha=500,
        batch_size=100,
        learning_rate_init=rate,
        tol=0,
        max_iter=400,
        n_iter_no_change=400,
        random_state=0,
    ).fit(X, Y, weights)
    deviations = np.sqrt(np.cov(X.T, fweights=weights, ddof=0).diagonal())
    ridge = linear_model.Ridge(500).fit(X / deviations, Y, weights)
    assert_allclose(model.coefs_[0][:, 0], ridge.coef_ / deviations, atol=0.15)


@BOTH
@pytest.mark.parametrize("solver", ["auto", "adam"])
def test_early_stopping_stops(kind, y, solver):
    noise = np.random.default_rng(0).permutation(y)
    model = kind(solver=solver, early_stopping=True, random_state=0).fit(X, noise)
    assert model.n_iter_ == len(model.validation_scores_) < 100
    best = int(np.argmax(model.validation_scores_))
    stopped_there = kind(solver=solver, early_stopping=True, random_state=0, max_iter=best + 1)
    assert_array_equal(weights_of(stopped_there.fit(X, noise)), weights_of(model))


def test_an_adaptive_rate_falls_before_the_run_stops():
    constant, adaptive = (
        MLPRegressor(
            solver="sgd", learning_rate=rule, learning_rate_init=0.05, tol=1e-2, random_state=0
        ).fit(X, Y)
        for rule in ("constant", "adaptive")
    )
    assert adaptive.loss_curve_[: constant.n_iter_] == constant.loss_curve_
    assert adaptive.n_iter_ > constant.n_iter_ + 50


def test_wide_sparse_inputs_stay_sparse():
    random = np.random.default_rng(0)
    y = random.integers(0, 2, 3000)
    words = np.c_[random.integers(0, 20, 3000) + 20 * y, random.integers(40, 200_000, (3000, 4))]
    texts = sparse.csr_array(
        (np.ones(words.size), words.ravel(), np.arange(0, words.size + 1, 5)), (3000, 200_000)
    )
    model = MLPClassifier((4,), max_iter=15, random_state=0).fit(texts[:2500], y[:2500])
    assert model.score(texts[2500:], y[2500:]) > 0.95


@BOTH
def test_float32_stays_float32(kind, y):
    model = kind(random_state=0).fit(X.astype(np.float32), y)
    assert weights_of(model).dtype == np.float32
    assert model.score(X, y) > 0.9


@pytest.mark.parametrize("solver", ["auto", "cg", "adam"])
def test_reaching_max_iter_warns(solver):
    with pytest.warns(ConvergenceWarning):
        assert MLPRegressor(solver=solver, max_iter=3).fit(X, Y).n_iter_ == 3


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        (lambda: MLPRegressor(solver="newton").fit(X, Y), "solver"),
        (lambda: MLPRegressor("absolute_error").fit(X, Y), "loss"),
        (lambda: MLPRegressor("poisson").fit(X, -Y), "Poisson"),
        (lambda: MLPRegressor(activation="gelu").fit(X, Y), "activation"),
        (lambda: MLPRegressor(hidden_layer_sizes=(5, 0)).fit(X, Y), "hidden_layer_sizes"),
        (lambda: MLPRegressor(solver="sgd", learning_rate_init=1e3).fit(X, Y), "diverged"),
        (lambda: MLPRegressor(early_stopping=True).fit(X[:5], Y[:5]), "validation set"),
        (lambda: MLPRegressor(early_stopping=True).partial_fit(X, Y), "early_stopping"),
        (lambda: MLPClassifier().fit(X, Y), "continuous"),
        (lambda: MLPClassifier().fit(X, (5 * X[:, :2]).astype(int)), "multiclass-multioutput"),
        (lambda: MLPClassifier().partial_fit(X, LABELS), "classes must be passed"),
        (lambda: MLPClassifier().partial_fit(X, LABELS, classes=["low", "high"]), "classes"),
        (lambda: MLPClassifier(warm_start=True).fit(X, LABELS).fit(X, Y > 14), "classes"),
    ],
)
def test_what_is_not_supported_is_refused_by_name(call, cause):
    with pytest.raises(ValueError, match=cause):
        call()


def test_only_solvers_with_a_rate_have_partial_fit():
    assert not hasattr(MLPRegressor(solver="cg"), "partial_fit")


@pytest.mark.parametrize("steps", range(3, 9))
def test_the_loss_is_that_of_the_weights_kept(steps):
    model = MLPRegressor(activation="tanh", solver="cg", alpha=0, max_iter=steps)
    model.set_params(random_state=0).fit(X, Y)
    assert_allclose(model.loss_, np.mean((model.predict(X) - Y) ** 2) / 2 / Y.var(), rtol=1e-10)


def test_a_newer_format_is_refused():
    model = MLPRegressor(max_iter=2).fit(X, Y)
    model._memory["format"] += 1
    with pytest.raises(ValueError, match="newer conjgrad"):
        pickle.loads(pickle.dumps(model))
