"""Seeded random problems, with one oracle: a success must survive an independent check."""

from itertools import count

import numpy as np
import pytest
from numpy.testing import assert_allclose

from conjgrad import minimize
from surfaces import FAST, KINDS, SLOW, assert_describes_one_point, scaled, soft_bowl

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")


@pytest.mark.parametrize("seed", range(300))
def test_success_means_the_minimum(seed):
    random = np.random.default_rng(seed)
    method = (FAST + SLOW)[seed % len(FAST + SLOW)]
    size, single = random.choice([1, 2, 3, 7, 20, 45]), random.random() < 0.3
    condition = 10 ** random.uniform(0, 3 if single else 8)
    spread = random.choice([0, 0, 1 if single else 4])
    units = 10 ** (random.uniform(-6, 6) + random.uniform(-spread, spread, size))
    bowl, centre = soft_bowl(size, condition, seed)
    offset = random.choice([0, 1, -1e3])
    fun = scaled(lambda x: (bowl(x)[0] + offset, bowl(x)[1]), 10 ** random.uniform(-9, 9), units)
    x0 = units * random.standard_normal(size) * random.choice([0, 1, 30])

    result = minimize(
        fun, x0.astype("f4" if single else "f8"), jac=True, method=method, maxiter=3000
    )
    assert_describes_one_point(result, fun)
    if result.success:
        # Each variable is right in its own units, or else beside the largest, as the test promises.
        allowed = 2e-2 * units if single else np.maximum(1e-4 * units, 1e-6 * units.max())
        assert (np.abs(result.x - units * centre) <= allowed).all()
    else:
        assert method in SLOW or condition > 1e4 or spread > 0, result


@pytest.mark.parametrize("method", KINDS, ids=str)
@pytest.mark.parametrize("fault", ["nan value", "inf value", "nan gradient", "inf gradient"])
def test_one_bad_evaluation_at_any_point_of_a_run(method, fault):
    fun, centre = soft_bowl(4, 5)
    bad, part = fault.split()

    def faulty(x, calls, when):
        value, gradient = fun(x)
        if next(calls) != when:
            return value, gradient
        return (float(bad), gradient) if part == "value" else (value, gradient + float(bad))

    for when in range(1, minimize(fun, np.zeros(4), jac=True, method=method).nfev):
        result = minimize(faulty, np.zeros(4), args=(count(), when), jac=True, method=method)
        assert_describes_one_point(result, fun)
        assert result.success
        assert_allclose(result.x, centre, atol=1e-6)
