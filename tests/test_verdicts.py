"""A quick sample of the families that `benchmarks/verdicts.py` runs in full."""

from collections import Counter

import numpy as np
import pytest

from conjgrad import minimize
from families import CURVES, FAMILIES, run

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")
WELL_POSED = ["many_mixed_units", "bound_or_frozen", "saddle", "symmetry", "penalty", "weak_links"]


@pytest.mark.parametrize("name", FAMILIES)
def test_no_success_is_wrong(name):
    assert [seed for seed in range(12) if run(name, seed) == "wrong"] == []


@pytest.mark.parametrize("name", WELL_POSED)
def test_well_posed_problems_end_right(name):
    assert [seed for seed in range(20) if run(name, seed, plain=True) != "right"] == []


def test_curves_are_fitted_from_ones():
    endings = Counter(run(name, seed, plain=True) for name in CURVES for seed in range(40))
    assert endings["right"] >= 0.95 * endings.total()


@pytest.mark.parametrize("depth", [20, 40, 100, 300])
@pytest.mark.parametrize("given", [True, False])
def test_a_ridge_narrower_than_rounding_is_no_minimum(depth, given):
    def equal_samples(p):
        z = (0.7 - p[0]) * np.exp(-p[1])
        return p[1] + z * z / 2, np.array([-z * np.exp(-p[1]), 1 - z * z])

    fun = equal_samples if given else lambda p: equal_samples(p)[0]
    with np.errstate(all="ignore"):
        assert not minimize(fun, [0.7, -depth], jac=given).success


def test_a_run_that_travels_along_such_a_ridge_is_no_success():
    assert run("no_minimum", 30_823) == "right"


@pytest.mark.parametrize(
    ("name", "seeds"),
    [("raw_polynomial", [20_526, 24_648, 27_727, 40_241]), ("ill_conditioned", [41_464])],
)
def test_a_valley_too_narrow_for_float32_differences_gives_no_wrong_success(name, seeds):
    assert [seed for seed in seeds if run(name, seed) == "wrong"] == []
