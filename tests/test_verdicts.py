"""A quick sample of the families that `benchmarks/verdicts.py` runs in full."""

from collections import Counter

import pytest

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
