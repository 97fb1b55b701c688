"""The algorithms that only long arrays reach: buckets, stretches, bands, tables and vector lanes."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import lantern
from tests.oracle import check_values

pytestmark = pytest.mark.optimised
COUNT = 1500


def samples(dtype):
    """Even and very uneven spreads, ties, and the ends of the dtype's range."""
    r, kind = np.random.default_rng(0), np.dtype(dtype).kind
    found = [r.normal(size=COUNT) * 50, r.integers(0, 3, COUNT), np.ones(COUNT), np.arange(COUNT)[::-1]]
    bits = np.frombuffer(r.bytes(COUNT * np.dtype(dtype).itemsize), dtype)
    if kind == "i":
        info = np.iinfo(dtype)
        found += [bits, info.max - r.integers(0, 99, COUNT), r.choice([info.min, info.max, 0], COUNT)]
    else:
        info = np.finfo(dtype)
        special = [np.nan, np.inf, -np.inf, 0.0, -0.0, info.max, -info.max, info.smallest_subnormal]
        found += [np.where(np.isnan(bits), np.nan, bits), r.choice(special, COUNT), r.choice(special[1:], COUNT)]
        found += [np.full(COUNT, np.nan), np.where(np.arange(COUNT) == 900, np.nan, found[0])]
        found += [r.permutation(0.7 ** np.arange(COUNT)), r.integers(0, 50, COUNT) * info.smallest_subnormal]
    if kind == "c":
        found = [np.stack([x.real, r.permutation(x.real)], 1).astype(float).view(complex)[:, 0] for x in found]
    return [x.astype(dtype) for x in found]


def check_exactly(f, calls):
    compiled = lantern.diff(f)
    for arguments in calls:
        with np.errstate(all="ignore"):
            wanted = f(*arguments)
        for got, want in zip(compiled(*arguments), wanted, strict=True):
            assert_array_equal(got, want, strict=True)


@pytest.mark.parametrize("dtype", ["float64", "float32", "int64", "int8", "complex128"])
def test_sorting_is_stable_however_the_keys_are_spread(dtype):
    def f(x):
        return np.argsort(x, kind="stable"), np.sort(x.reshape(3, -1), kind="stable")

    check_exactly(f, [(x,) for x in samples(dtype)])


@pytest.mark.parametrize("dtype", ["float64", "float32", "int64"])
def test_extremes_ranks_and_searches(dtype):
    def f(x, ranked):
        rows = x.reshape(30, -1)
        extremes = np.max(x), np.min(rows, 1), np.argmax(x), np.argmin(x), np.any(rows > 0, 1), np.all(x == 1)
        return *extremes, np.median(x[1:]), np.searchsorted(ranked, x), np.searchsorted(ranked, x, "right")

    check_exactly(f, [(x, np.sort(x[:77])) for x in samples(dtype)])


def test_tied_ranks_give_the_derivative_by_position():
    x = samples("float64")[1][1:]
    assert_array_equal(np.flatnonzero(lantern.grad(lambda x: np.median(x))(x)), [np.argsort(x, stable=True)[749]])


@pytest.mark.parametrize("dtype", ["int64", "int8"])
def test_membership_of_integers(dtype):
    check_exactly(lambda x, y: [np.isin(x, y)], [(x, y[:40]) for x in samples(dtype) for y in samples(dtype)])


@pytest.mark.parametrize("dtype", ["float64", "float32"])
def test_histograms_put_numbers_beside_an_edge_where_numpy_does(dtype):
    edges = np.linspace(-0.7, 2.3, 101).astype(dtype)
    x = np.concatenate([edges, np.nextafter(edges, 9), np.nextafter(edges, -9), [np.nan, np.inf, -np.inf]], dtype=dtype)

    def f(x, edges):
        return np.histogram(x[:101], 100)[0], np.histogram(x, 100, (edges[0], edges[-1]))[0], np.histogram(x, edges)[0]

    check_exactly(f, [(x, edges)])


def test_covariance_in_bands():
    x = np.random.default_rng(0).normal(size=(131, 20))
    found = lantern.diff(lambda x: np.cov(x))(x)
    assert_allclose(found, np.cov(x), atol=1e-14)


def test_positions_of_marks_in_any_number_of_axes():
    r = np.random.default_rng(0)
    check_exactly(
        lambda a: [*np.nonzero(a), *np.nonzero(a.T[0]), *np.nonzero(a.ravel())],
        [(r.random((4, 5, 60)) < share,) for share in (0, 0.5, 1)],
    )


def test_padding_is_not_multiplied_by_an_infinite_tap():
    x = np.random.default_rng(0).normal(size=300)
    check_values(lambda x, taps: np.convolve(x, taps), (x, np.array([1.0, 2, 3])), (x, np.array([np.inf, 2, 3])))


@pytest.mark.parametrize("dtype", ["float64", "float32"])
@pytest.mark.parametrize("shape", [(4096,), (4099,), (71, 73), (1, 5000)])
def test_long_sums_of_squares(dtype, shape):
    x = np.random.default_rng(0).integers(1, 9, shape).astype(dtype)
    check_exactly(lambda x: [np.linalg.norm(x), np.vdot(x, x), np.tensordot(x, x, x.ndim)], [(x,)])


def test_three_factors_are_multiplied_in_the_order_of_numpy():
    """Only one order stays finite, and a tie in cost decides between them too."""
    shapes = [(2, 9, 9, 9), (9, 9, 9, 2), (4, 4, 4, 4)]
    calls = [
        (np.full((m, n), 2.0**600), np.full((n, p), 2.0**600), np.full((p, q), 2.0**-600)) for m, n, p, q in shapes
    ]
    check_exactly(lambda a, b, c: [np.linalg.multi_dot([a, b, c]), np.linalg.multi_dot([a, b, c[:, 0]])], calls)


@pytest.mark.parametrize("dtype", ["float64", "float32"])
def test_sets_of_floats(dtype):
    def f(x, y):
        return np.intersect1d(x, y), np.setdiff1d(x, y), np.setdiff1d(y.astype(np.float64), x)

    check_exactly(f, [(x, y[:size]) for x in samples(dtype) for y in samples(dtype) for size in (0, 400)])


@pytest.mark.parametrize("dtype", ["float64", "float32", "int64"])
def test_histograms_with_given_edges_count_block_by_block(dtype):
    edges = [np.array(each) for each in ([-np.inf, -3, 0, 0, 1, np.inf], [-50, 0.5, 2, 2], [1.0])]
    calls = [(np.tile(x, copies), each) for x in samples(dtype) for copies in (0, 7) for each in edges]
    check_exactly(lambda x, edges: [np.histogram(x, edges)[0]], calls)


def test_repeats_of_any_length():
    r = np.random.default_rng(0)
    calls = [(r.normal(size=(2, size)), r.integers(0, most, size)) for size in (200, 1, 0) for most in (1, 2, 6, 40)]
    check_exactly(lambda x, counts: [np.repeat(x[0], counts), np.repeat(x, counts, 1)], calls)


@pytest.mark.parametrize("dtype", ["float64", "float32"])
def test_masked_extremes_and_bounds(dtype):
    def f(x, low):
        masked = np.max(np.where(x < 1, x, -np.inf)), np.min(np.where(x > 1, np.inf, x))
        return *masked, np.clip(x, -1, 1), np.clip(x, low, 1), np.clip(x, 1, low)

    check_exactly(f, [(x, low) for x in samples(dtype) for low in (0.0, np.nan)])


@pytest.mark.skipif(np.lib.NumpyVersion(np.__version__) < "2.4.0", reason="checked against NumPy 2.4")
def test_clipping_keeps_the_sign_of_a_zero_on_a_bound():
    x = np.array([0.0, -0.0] * 20)
    check_exactly(lambda x: [np.signbit(np.clip(x, 0.0, 1)), np.signbit(np.clip(x, -1, -0.0))], [(x,)])


@pytest.mark.parametrize("dtype", ["float64", "float32"])
def test_remainders_are_exact_beside_whole_quotients(dtype):
    def f(a, b):
        return np.fmod(a, b), np.signbit(np.fmod(a, b)), a % b, a // b

    r = np.random.default_rng(0)
    b = r.normal(size=COUNT).astype(dtype)
    multiples = (b * np.rint(r.normal(size=COUNT) * 2.0 ** r.integers(0, 60, COUNT))).astype(dtype)
    check_exactly(f, [(a, b) for a in (multiples, np.nextafter(multiples, 0), np.nextafter(multiples, np.inf))])
    check_exactly(lambda a, b: [np.fmod(a, b)], [(a, b[::-1].copy()) for a in samples(dtype) for b in samples(dtype)])
