"""Data that the estimators' scaling could spoil, and training that is interrupted or resumed."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import sparse
from sklearn.datasets import load_digits
from sklearn.decomposition import PCA
from sklearn.pipeline import make_pipeline

from conjgrad.sklearn import MLPClassifier, MLPRegressor, _passes

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
RANDOM = np.random.default_rng(0)
X = RANDOM.standard_normal((1500, 3))
Y = np.sin(X[:, 0]) + X[:, 1]


@pytest.mark.parametrize("dtype", ["f8", "f4"])
def test_a_column_that_is_only_rounding(dtype):
    images, labels = load_digits(return_X_y=True)
    models = (make_pipeline(PCA(), MLPClassifier(random_state=seed)) for seed in range(6))
    fitted = (model.fit(images[:50].astype(dtype), labels[:50]) for model in models)
    assert np.mean([model.score(images[50:], labels[50:]) for model in fitted]) > 0.78


def test_rare_categories_dense_or_sparse():
    table = np.c_[X, np.eye(300)[np.minimum(np.random.default_rng(1).zipf(1.3, 1500), 300) - 1]]
    dense, rows = (
        MLPRegressor(random_state=0)
        .fit(form(table[:1000]), Y[:1000])
        .score(form(table[1000:]), Y[1000:])
        for form in (np.array, sparse.csr_array)
    )
    assert dense > rows - 0.03


def test_a_large_offset_with_float32_inputs():
    inputs, y = X.astype("f4"), 1.7e9 + 10 * X[:, 0]
    assert MLPRegressor(random_state=0).fit(inputs, y).score(inputs, y) > 0.99


@pytest.mark.parametrize("solver", ["auto", "adam"])
def test_a_constant_target(solver):
    assert_allclose(
        MLPRegressor(solver=solver).fit(X, np.full(1500, 7.3)).predict(X), 7.3, rtol=1e-12
    )


def test_a_warm_start_from_weights_set_by_hand():
    trained = MLPRegressor(random_state=0).fit(X, Y)
    model = MLPRegressor(warm_start=True, solver="cg", max_iter=1)
    model.coefs_, model.intercepts_ = trained.coefs_, trained.intercepts_
    assert model.fit(X, Y).score(X, Y) > 0.99


def test_a_warm_start_begins_at_the_full_rate():
    model = MLPRegressor(
        solver="sgd",
        learning_rate="adaptive",
        tol=1,
        n_iter_no_change=1,
        warm_start=True,
        random_state=0,
    )
    first = model.fit(X, Y).n_iter_
    assert model.fit(X, Y).n_iter_ == first


@pytest.mark.parametrize("kind", [_passes.Steps, _passes.Epochs])
def test_ctrl_c_keeps_the_weights_so_far(monkeypatch, kind):
    calls, advance = iter(range(99)), kind.advance

    def interrupted(self, factor):
        if next(calls) == 8:
            raise KeyboardInterrupt
        return advance(self, factor)

    monkeypatch.setattr(kind, "advance", interrupted)
    model = MLPRegressor(solver="auto" if kind is _passes.Steps else "adam", random_state=0)
    with pytest.warns(UserWarning, match="interrupted"):
        assert model.fit(X, Y).score(X, Y) > 0.7


def test_a_stream_that_starts_narrow():
    model = MLPRegressor(random_state=0).partial_fit(1e-4 * X[:200], 1e-4 * Y[:200])
    for _ in range(30):
        model.partial_fit(X, Y)
    assert model.score(X, Y) > 0.97
