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
