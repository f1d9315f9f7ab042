"""A quick sample of the families that `benchmarks/verdicts.py` runs in full."""

from collections import Counter

import numpy as np
import pytest

from conjgrad import minimize
from families import CURVES, FAMILIES, run

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")
WELL_POSED = [
    "mixed_units",
    "large_offset",
    "many_mixed_units",
    "flat_at_zero",
    "bound_or_frozen",
    "saddle",
    "symmetry",
    "penalty",
    "weak_links",
]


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


# Runs that a sample would seldom draw, by the verifier's rule that they need.
NEVER_WRONG = {
    "a valley too narrow for float32": ("raw_polynomial", [20_526, 24_648, 27_727, 40_241, 80_026]),
    "the same where one side looks level": ("raw_polynomial", [121_542]),
    "the same in more variables": ("ill_conditioned", [41_464]),
    "growth until the values too show the curvature": ("raw_polynomial", [154_767]),
    "Lanczos steps that are short enough": ("saddle", [50_484, 50_550, 50_600]),
    "no Gram-Schmidt far from a parabola": ("saddle", [50_296, 50_328, 50_728]),
    "negative curvature beyond x's size": ("saddle", [50_186, 50_322, 50_846]),
    "a nomination at the gradient's rounding": ("saddle", [50_083, 50_337, 50_563]),
    "values where variables cancel": ("ill_conditioned", [50_101, 50_109, 50_167]),
    "the errors of differences": ("raw_polynomial", [50_149, 111_958]),
    "terms that do not cancel in f": ("raw_polynomial", [50_055, 50_174, 50_186]),
    "a fall that is followed": ("raw_polynomial", [50_122]),
    "differences that allow for noise": ("noise", [50_042, 50_128, 50_152]),
    "a misfit that is no noise": ("mixed_units", [50_233, 50_517, 51_169]),
    "a search that reaches back to the origin": ("no_minimum", [50_085]),
    "a lower value that any sample met": ("bound_or_frozen", [60_310]),
    "overlaps that are not yet linear": ("saddle", [60_210]),
    "each variable's own Newton step": ("one_unit_apart", [51]),
}
RIGHT = {
    "a ridge that the run travels along": ("no_minimum", [30_823]),
    "a step off a ridge": ("mixed_units", [50_105, 50_295, 50_357]),
    "repeated Gram-Schmidt": ("mixed_units", [50_063, 50_161, 50_191]),
    "no search for a gain near the noise": ("many_mixed_units", [80_082, 80_343, 80_457]),
    "a first rate that allows for bounds": ("large_offset", [80_038, 80_254, 80_788]),
    "an exact slope's reach": ("symmetry", [50_230, 50_410, 50_576]),
}


@pytest.mark.parametrize(("name", "seeds"), NEVER_WRONG.values(), ids=NEVER_WRONG)
def test_rare_runs_are_not_wrong(name, seeds):
    assert [seed for seed in seeds if run(name, seed) == "wrong"] == []


@pytest.mark.parametrize(("name", "seeds"), RIGHT.values(), ids=RIGHT)
def test_rare_runs_end_right(name, seeds):
    assert [seed for seed in seeds if run(name, seed) != "right"] == []


@pytest.mark.parametrize("seed", [90_171, 91_927, 92_523, 92_629])
def test_a_parabola_near_its_noise_is_no_kink(seed):
    assert run("mixed_units", seed, plain=True) == "right"


def test_a_value_that_underflows_ends_the_run():
    assert run("many_separable", 2, plain=True) == "right"
