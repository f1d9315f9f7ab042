import inspect
import re

import numpy as np
import pytest
import scipy.sparse.linalg
from numpy.testing import assert_allclose
from scipy import sparse

from conjgrad.scipy import cg
from systems import gram, laplacian, normal, residual_norm


def test_scipys_own_tests_pass(run_python):
    script = """
        import pytest
        pytest.main([
            "--pyargs", "scipy.sparse.linalg._isolve.tests.test_iterative", "-q", "-c", "/dev/null",
            "-p", "scipy_plugin", "-p", "no:cacheprovider", "-k",
            "(cg and not bicg and not cgs) or test_precond_inverse",
        ])
        from scipy.sparse.linalg._isolve.tests import test_iterative
        print(test_iterative.cg.__module__)
    """
    *_, summary, tested = run_python(script).splitlines()
    assert tested == "conjgrad.scipy"
    assert not re.search(r"\d+ (failed|error)", summary)
    assert int(re.search(r"(\d+) passed", summary)[1]) >= 58


def test_the_signature_is_scipys():
    ours, theirs = (inspect.signature(f).parameters.values() for f in (cg, scipy.sparse.linalg.cg))
    assert [(p.name, p.kind, p.default) for p in ours] == [
        (p.name, p.kind, p.default) for p in theirs
    ]


A = gram(80, shift=1)
JACOBI = sparse.diags_array(1 / A.diagonal())


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"A": A.toarray()},
        {"A": scipy.sparse.linalg.aslinearoperator(A)},
        {"A": gram(80, dtype=complex, shift=1)},
        {"A": -A},
        {"A": A + 0.01 * sparse.eye_array(80, k=1)},
        {"A": (A + 0.01 * sparse.eye_array(80, k=1)).toarray()},
        {"b": normal((80, 1)), "x0": np.ones((80, 1))},
        {"b": np.arange(80, dtype=np.int8)},
        {"M": JACOBI, "x0": "Mb"},
        {"M": JACOBI.toarray(), "rtol": 0, "atol": 1e-3},
        {"maxiter": 3},
    ],
)
def test_the_iterates_and_the_result_are_scipys(options):
    def run(function):
        seen = []
        arguments = {"A": A, "b": normal(80), **options}
        return *function(**arguments, callback=lambda x: seen.append(x.copy())), seen

    (x, info, seen), (their_x, their_info, they_saw) = run(cg), run(scipy.sparse.linalg.cg)
    assert (info, len(seen), x.dtype, x.shape) == (their_info, len(they_saw), their_x.dtype, (80,))
    assert_allclose(seen[:15], they_saw[:15], atol=1e-9)
    assert_allclose(x, their_x, atol=1e-4 * np.abs(x).max())


def test_info_is_not_zero_for_a_wrong_answer():
    A, b = laplacian(500).astype("f4"), normal(500).astype("f4")
    x, info = cg(A, b, rtol=1e-6)
    assert info > 0
    assert residual_norm(A, b, x) > 1e-6 * np.linalg.norm(b)
    assert cg(A, b, maxiter=0)[1] > 0
    assert cg(np.array([[np.nan]]), [1.0])[1] > 0
    assert cg(np.eye(2), [np.nan, 1])[1] > 0
    assert cg(np.diag([1.0, -1]), [1, 1])[1] > 0
