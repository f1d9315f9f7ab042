"""Each vector operation against NumPy, on every instruction set that this machine runs."""

from importlib import import_module

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from conjgrad._base.extension import SUPPORTED

# Around the pack and the block, and long enough for threads.
SIZES = [1, 2, 3, 4, 5, 7, 8, 9, 31, 8191, 8192, 8193, 70_003]
GUARD = 12345.0


class Bench:
    """Kernels, and random vectors at odd alignments with guard values on either side."""

    def __init__(self, isa, dtype, size):
        self.dtype, self.size = dtype, size
        self.random = np.random.default_rng(size)
        self.buffers = []
        self.kernels = import_module(f"conjgrad._core_{isa}").Kernels(self.vector(), 3)

    def vector(self):
        offset = 1 + len(self.buffers) % 7
        buffer = np.full(offset + self.size + 8, GUARD, self.dtype)
        self.buffers.append(buffer)
        vector = buffer[offset : offset + self.size]
        vector[:] = self.random.standard_normal(self.size)
        return vector

    def vectors(self, count):
        return [self.vector() for _ in range(count)]

    def scaling(self):
        vector = self.vector()
        return np.exp(vector, out=vector)

    def check_stored(self, actual, expected):
        assert_array_equal(actual, expected.astype(self.dtype))

    def check_sums(self, actual, expected):
        assert_allclose(actual, expected, rtol=1e-12, atol=1e-13 * self.size)


@pytest.fixture(
    params=[(i, d, s) for i in SUPPORTED for d in ("float64", "float32") for s in SIZES], ids=str
)
def bench(request):
    bench = Bench(*request.param)
    yield bench
    for buffer in bench.buffers:
        assert np.count_nonzero(buffer == GUARD) == buffer.size - bench.size


def wide(*vectors):
    return [vector.astype(np.float64) for vector in vectors]


def test_fill_copy_and_place(bench):
    out, x, d = bench.vectors(3)
    bench.kernels.fill(out, 0.1)
    bench.check_stored(out, np.full(bench.size, 0.1))
    bench.kernels.copy(out, x)
    assert_array_equal(out, x)
    bench.kernels.place(out, x, 0.3, d)
    x, d = wide(x, d)
    bench.check_stored(out, x + 0.3 * d)


def test_dot_and_max_norm(bench):
    a, b = bench.vectors(2)
    bench.check_sums(bench.kernels.dot(a, b), np.dot(*wide(a, b)))
    assert bench.kernels.max_norm(a) == np.abs(a).max()
    for position, bad in [(0, np.nan), (-1, np.inf), (bench.size // 2, -np.inf)]:
        spoiled = a.copy()
        spoiled[position] = bad
        assert np.isnan(bench.kernels.max_norm(spoiled))


@pytest.mark.parametrize("count", [1, 2, 4, 7])
def test_combine_into_one_of_its_terms(bench, count):
    g, *vectors = bench.vectors(count + 1)
    weights = bench.random.standard_normal(count).tolist()
    d = sum(w * v for w, v in zip(weights, wide(*vectors), strict=True))
    heading = bench.kernels.combine(vectors[-1], weights, vectors, g)
    bench.check_stored(vectors[-1], d)
    bench.check_sums(heading, [d @ g, d @ d, np.abs(d).max()])


@pytest.mark.parametrize(
    ("ratio", "count", "metric"), [(1, 0, None), (1.7, 2, False), (0.4, 3, True), (1, 6, True)]
)
def test_advance(bench, ratio, count, metric):
    x, g, d, trial, kept, *past = bench.vectors(5 + count)
    scaling = None if metric is None else bench.scaling()
    x0, g0, d0, trial0 = wide(x, g, d, trial)
    sums, past_g, past_y = bench.kernels.advance(
        x, g, trial, d, trial, 0.3, ratio, 0.25, scaling, bool(metric), kept, 0.7, past
    )
    y = ratio * (trial0 - g0)
    x1, g1 = x0 + ratio * 0.3 * d0, trial0 + (ratio - 1) * (trial0 - g0)
    for actual, expected in [(x, x1), (g, g1), (trial, y), (kept, x0 + 0.7 * d0)]:
        bench.check_stored(actual, expected)
    hg = 0.25 * g1 * (scaling if metric else 1)
    in_metric = [0, 0] if metric is None else [0.25 * y @ (y * scaling), d0 @ (d0 / scaling)]
    norms = [np.abs(x1).max(), np.abs(g1).max()]
    bench.check_sums(sums, [*norms, d0 @ g1, d0 @ y, hg @ y, hg @ g1, 0.25 * y @ y, *in_metric])
    bench.check_sums(past_g + past_y, [s @ v for v in (g1, y) for s in past])


@pytest.mark.parametrize(("count", "in_use"), [(1, True), (3, False), (3, True), (6, True)])
def test_rescale_into_the_oldest_change(bench, count, in_use):
    g, d, *changes = bench.vectors(2 + count)
    scaling, weights = bench.scaling(), bench.random.standard_normal(count).tolist()
    g0, d0, h, *ys = wide(g, d, scaling, *changes)
    yy, products = bench.kernels.rescale(
        changes[0], scaling, in_use, g, d, changes, weights, 0.25, 0.1, 0.2
    )
    h = h * (1 + 0.1 * d0**2 / h) / (1 + 0.2 * 0.25 * ys[-1] ** 2 * h)
    H = 0.25 * (h if in_use else 1)
    out = H * (g0 - np.array(weights) @ ys)
    rounding = 8 * np.finfo(bench.dtype).eps
    assert_allclose(scaling, h, rtol=rounding)
    assert_allclose(changes[0], out, rtol=rounding, atol=1e-13)
    bench.check_sums([yy, *products], [ys[-1] @ (H * ys[-1]), *(ys @ out)])


@pytest.mark.parametrize("weighted", [False, True])
def test_turn_and_descend(bench, weighted):
    x, d, r, q = bench.vectors(4)
    diagonal = bench.scaling() if weighted else None
    x0, d0, r0, q0 = wide(x, d, r, q)
    weights = diagonal if weighted else 1
    bench.kernels.turn(x, 0.3, d, 0.7, 0.25, r, diagonal)
    squares = bench.kernels.descend(r, 0.3, q, diagonal)
    r1 = r0 - 0.3 * q0
    for actual, expected in [(x, x0 + 0.3 * d0), (d, 0.7 * d0 + 0.25 * weights * r0), (r, r1)]:
        bench.check_stored(actual, expected)
    bench.check_sums(squares, [r1 @ r1, r1 @ (weights * r1)])


def test_jitter(bench):
    out, x = bench.vectors(2)
    x[::3] = 0
    bench.kernels.jitter(out, x, 0.5)
    assert_allclose(np.abs(out / np.where(x == 0, 0.5, x)), 0.75, atol=0.25 + 1e-6, rtol=0)
    assert abs(np.sign(out).sum()) <= 4 * np.sqrt(bench.size)


def test_coordinate_steps(bench):
    d, g, moved = bench.vectors(3)
    moved[::3] = g[::3]
    g[::6] = moved[::6] = 0
    d0, g0, moved0 = wide(d, g, moved)
    largest = bench.kernels.coordinate_steps(d, 0.1, g, moved, 2.0)
    with np.errstate(all="ignore"):
        newton = -g0 / np.abs(moved0 - g0) * np.abs(0.1 * d0)
    bench.check_stored(d, np.nan_to_num(newton.clip(-2, 2)))
    assert largest == np.abs(newton.clip(-2, 2) / d0)[moved0 != g0].max(initial=0)


def test_normalize(bench):
    (update, mean, g), magnitude = bench.vectors(3), bench.scaling()
    m = 0.75 * mean.astype(float) + 0.25 * g.astype(float)
    root = np.sqrt(0.5 * magnitude.astype(float) ** 2 + 0.5 * g.astype(float) ** 2)
    d = -0.1 * m / (root + 0.01)
    heading = bench.kernels.normalize(update, mean, magnitude, g, 0.75, 0.5, 0.1, 0.01)
    for stored, expected in ((update, d), (mean, m), (magnitude, root)):
        bench.check_stored(stored, expected)
    bench.check_sums(heading, (d @ g, d @ d, np.abs(d).max()))


@pytest.mark.parametrize("isa", SUPPORTED)
def test_float32_sums_are_kept_in_double(isa):
    huge = np.full(1_000_003, 1e30, np.float32)
    total = import_module(f"conjgrad._core_{isa}").Kernels(huge, 2).dot(huge, huge)
    assert total == pytest.approx(huge.size * float(huge[0]) ** 2, rel=1e-12)


@pytest.mark.parametrize("isa", [*SUPPORTED, "mmx"])
def test_the_environment_picks_the_instruction_set(run_python, isa):
    script = """
        try:
            from conjgrad._base.extension import core
            print(core.__name__)
        except ImportError as error:
            print(error)
    """
    output = run_python(script, CONJGRAD_ISA=isa)
    assert (f"_core_{isa}" if isa in SUPPORTED else "CONJGRAD_ISA is 'mmx'") in output
