import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from conjgrad import Status, fit_many, least_squares
from systems import normal

T = np.linspace(0, 4, 20)
TRUTH = np.random.default_rng(0).uniform(0.5, 2, (700, 2))


def decay(p, y):
    return p[..., :1] / (1 + p[..., 1:] * T) - y


def slopes(p, _):
    shape = 1 / (1 + p[..., 1:] * T)
    return np.stack([shape, -p[..., :1] * T * shape**2], axis=-1)


Y = decay(TRUTH, 0.02 * normal((700, 20)))


@pytest.mark.parametrize("dtype", ["f8", "f4"])
@pytest.mark.parametrize(
    "options",
    [
        {},
        {"jac": slopes},
        {"bounds": (0, [1.2, 9])},
        {"loss": "cauchy", "f_scale": 0.02},
        {"absolute_sigma": True},
        {"maxiter": 2},
    ],
)
def test_each_fit_is_that_of_least_squares(options, dtype):
    fits = fit_many(decay, np.ones((700, 2), dtype), data=(Y,), threads=3, **options)
    assert fits.success != ("maxiter" in options)
    assert fits.x.dtype == dtype
    for k in range(0, 700, 53):
        alone = least_squares(decay, np.ones(2, dtype), args=(Y[k],), **options)
        assert_array_equal(fits.x[k], alone.x)
        assert (fits.cost[k], fits.status[k], fits.nit[k], fits.nfev[k]) == (
            alone.cost,
            alone.status,
            alone.nit,
            alone.nfev,
        )
        assert_allclose(fits.stderr[k], alone.stderr)


def test_the_model_is_called_on_blocks():
    sizes = []
    fits = fit_many(
        lambda p, y: (sizes.append(len(p)), decay(p, y))[1], np.ones((700, 2)), data=(Y,)
    )
    assert sum(sizes) == fits.nfev.sum()
    assert len(sizes) < 200


def test_a_bad_fit_does_not_spoil_the_others():
    def picky(p, y):
        if np.any(p[:, 0] < -3):  # which only our own starts are
            raise ZeroDivisionError
        return decay(p, y)

    spoiled = Y[:40].copy()
    spoiled[3, 5], spoiled[7] = np.nan, T == 0
    fits, clean = (fit_many(picky, np.ones((40, 2)), data=(y,)) for y in (spoiled, Y[:40]))
    assert (fits.success, fits.status[3]) == (False, Status.NOT_FINITE)
    assert "1 NOT_FINITE" in fits.message
    assert_array_equal(np.delete(fits.x, [3, 7], axis=0), np.delete(clean.x, [3, 7], axis=0))


def test_a_dict_has_a_row_for_each_fit():
    def named(p, y):
        return decay(np.c_[p["height"], p["rate"]], y)

    upper = np.linspace(1, 2, 700)
    fits = fit_many(
        named,
        {"height": np.ones(700), "rate": np.ones((700, 1))},
        data=(Y,),
        bounds=(0, {"height": upper}),
    )
    plain = fit_many(decay, np.ones((700, 2)), data=(Y,), bounds=(0, np.c_[upper, upper * np.inf]))
    assert_array_equal(fits.x["height"], plain.x[:, 0])
    assert_array_equal(fits.stderr["rate"], plain.stderr[:, 1:])


@pytest.mark.parametrize("when", [0, 1, 30])
def test_an_exception_reaches_the_caller(when):
    calls = iter(range(10**6))

    def failing(p, y):
        if next(calls) == when:
            raise KeyboardInterrupt
        return decay(p, y)

    with pytest.raises(KeyboardInterrupt):
        fit_many(failing, np.ones((700, 2)), data=(Y,))


def test_the_time_limit_is_for_all():
    assert np.all(
        fit_many(decay, np.ones((700, 2)), data=(Y,), maxtime=0).status == Status.MAX_TIME
    )


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"x0": np.ones(2)}, r"shape \(700, n\)"),
        ({"fun": lambda p, y: decay(p, y).ravel()}, "fun must return shape"),
        ({"jac": decay}, r"jac must return shape \(4, residuals, 2\)"),
        ({"maxfev": 2}, "maxfev"),
    ],
)
def test_bad_arguments(options, words):
    with pytest.raises(ValueError, match=words):
        fit_many(**{"fun": decay, "x0": np.ones((700, 2)), "data": (Y,), **options})


@pytest.mark.parametrize("options", [{}, {"jac": slopes}, {"absolute_sigma": True}])
def test_masked_readings_are_left_out(options):
    missing = np.random.default_rng(1).random((40, 20)) < 0.2
    missing[:5], missing[39] = False, True
    data = np.ma.masked_invalid(np.where(missing, np.nan, Y[:40]))
    fits = fit_many(decay, np.ones((40, 2)), data=(data,), **options)
    assert fits.status.tolist() == [Status.CONVERGED] * 39 + [Status.NOT_FINITE]
    for k in range(39):
        alone = least_squares(decay, np.ones(2), args=(data[k],), **options)
        assert_allclose([fits.x[k], fits.stderr[k]], [alone.x, alone.stderr], rtol=1e-6)


def test_a_value_outside_the_domain_is_not_left_out():
    y = np.ma.masked_array([[-4.0, -4, 0]], [[0, 0, 1]])
    fits = fit_many(lambda p, y: np.ma.log(p) - y, [[3.0]], data=(y,))
    assert fits.success
    assert_allclose(fits.x, np.exp(-4))


def test_a_number_in_a_dict_starts_every_fit():
    def model(p, y):
        return decay(np.c_[p["a"], p["k"]], y)

    fits = fit_many(model, {"a": 1, "k": np.ones(9)}, data=(Y[:9],))
    assert_array_equal(fits.x["a"], fit_many(decay, np.ones((9, 2)), data=(Y[:9],)).x[:, 0])
    with pytest.raises(ValueError, match="'k' has 8"):
        fit_many(model, {"a": np.ones(9), "k": np.ones(8)}, data=(Y[:9],))
