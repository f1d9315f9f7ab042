import inspect
import re

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import optimize

from conjgrad.scipy import curve_fit
from systems import normal


def test_scipys_own_tests_pass(run_python):
    # That one compares with the point where MINPACK stops, which is 1e-6 from the minimum.
    script = """
        import pytest
        pytest.main([
            "--pyargs", "scipy.optimize.tests.test_minpack", "-q", "-c", "/dev/null",
            "-p", "scipy_plugin", "-p", "no:cacheprovider", "-k", "TestCurveFit and not gh4555b",
        ])
        from scipy.optimize.tests import test_minpack
        print(test_minpack.curve_fit.__module__)
    """
    *lines, summary, tested = run_python(script).splitlines()
    assert tested == "conjgrad.scipy"
    assert not re.search(r"\d+ (failed|error)", summary), "\n".join(lines)
    assert int(re.search(r"(\d+) passed", summary)[1]) >= 45


def test_the_signature_is_scipys():
    ours, theirs = (
        inspect.signature(f).parameters.values() for f in (curve_fit, optimize.curve_fit)
    )
    assert [(p.name, p.kind, p.default) for p in ours] == [
        (p.name, p.kind, p.default) for p in theirs
    ]


@pytest.mark.parametrize(
    "sigma", [None, 0.3, np.linspace(1, 2, 30), 0.5 ** abs(np.subtract.outer(*[range(30)] * 2))]
)
@pytest.mark.parametrize("options", [{}, {"absolute_sigma": True}, {"bounds": (0, [9, 1.2])}])
def test_the_answer_and_covariance_are_scipys(sigma, options):
    t = np.linspace(0, 3, 30)
    problem = lambda t, a, b: a * np.exp(-b * t), t, 2 * np.exp(-1.3 * t) + 0.03 * normal(30)
    for ours, theirs in zip(
        *(fit(*problem, sigma=sigma, **options) for fit in (curve_fit, optimize.curve_fit)),
        strict=True,
    ):
        assert_allclose(ours, theirs, rtol=1e-4)
