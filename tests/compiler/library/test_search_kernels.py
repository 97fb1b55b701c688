"""Sorting, extremes and masks at the sizes where the runtime's kernels change their method, with and without lanes."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import lantern
from lantern import _runtime
from tests.compiler.library.test_large_arrays import check_exactly, samples

KEY_DTYPES = ["float64", "float32", "int64", "int32"]
WIDTHS = [*range(1, 140), 255, 256, 257, 1023, 1024, 1025, 1027, 1500]


@pytest.fixture(params=[16, 32], autouse=True)
def vector_bytes(request):
    if _runtime.limit_vector_bytes(request.param) < request.param:
        pytest.skip("this processor has no such vectors")
    yield
    _runtime.limit_vector_bytes(64)


@lantern.diff
def sort(x):
    return np.sort(x)


def assert_stably_sorted(x):
    """By the bytes, which tell zeros and NaNs apart."""
    assert sort(x).tobytes() == np.sort(x, kind="stable").tobytes()


@pytest.mark.parametrize("dtype", KEY_DTYPES)
def test_sorting_keeps_the_order_of_zeros_and_nans(dtype):
    for x in samples(dtype):
        signed = np.where(np.arange(len(x)) % 3 == 0, -x, x)
        for width in 0, *WIDTHS:
            assert_stably_sorted(x[:width])
            assert_stably_sorted(signed[:width])


def test_sorting_keys_in_patterns():
    ramp = np.arange(20_000.0)
    for x in np.minimum(ramp, ramp[::-1]), ramp % 2222, ramp % 2, np.tile(ramp[:9], 2000), np.repeat(ramp[:9], 2000):
        assert_stably_sorted(x)


def test_rows_are_shared_among_threads():
    x = np.random.default_rng(0).normal(size=(301, 500))
    check_exactly(lambda x: [np.sort(x), np.sort(x, 0), np.sort(x[::-2, ::3]), np.argmax(x, 1)], [(x,), (x[:0],)])


@pytest.mark.parametrize("dtype", KEY_DTYPES)
def test_the_first_extreme_of_each_row(dtype):
    rows = np.array(samples(dtype))
    calls = [(np.ascontiguousarray(each[:, :width]),) for each in (rows, rows[:, ::-1]) for width in WIDTHS]
    check_exactly(lambda rows: [np.argmax(rows, 1), np.argmin(rows, 1)], calls)


@pytest.mark.parametrize("best", [1.0, np.nan])
def test_an_extreme_is_found_in_every_place(best):
    check_exactly(lambda rows: [np.argmax(rows, 1)], [(np.where(np.eye(n), best, 0),) for n in (16, 37, 1027, 2050)])


@pytest.mark.filterwarnings("ignore:All-NaN")
@pytest.mark.parametrize("dtype", ["float64", "float32"])
def test_extremes_that_skip_nan(dtype):
    lone = [np.where(np.arange(4501) == at, x, np.nan) for at in (0, 2000, 4500) for x in (np.inf, -np.inf, 2.0)]
    calls = [(x.astype(dtype),) for x in (*lone, *(np.tile(x, 3) for x in samples(dtype)), *samples(dtype))]
    check_exactly(lambda x: [np.nanmax(x), np.nanmin(x)], calls)


def masks():
    r = np.random.default_rng(0)
    for size in 20_000, 8161, 4096, 4095, 300, 71, 8, 0:
        yield from (r.random(size) < share for share in (0, 0.002, 0.5, 0.998, 1))
        yield from (np.arange(size) == size - 1, np.arange(size) != size - 1)


def test_masks_are_counted_and_listed():
    check_exactly(lambda m: [np.count_nonzero(m), np.any(m), m.all(), np.flatnonzero(m)], [(m,) for m in masks()])


def test_marks_are_listed_by_row():
    calls = [(m[: len(m) // width * width].reshape(-1, width),) for m in masks() for width in (1, 7, 8, 67, 200)]
    check_exactly(lambda m: [*np.nonzero(m), *np.nonzero(m.T), np.any(m)], [*calls, (np.ones((3, 0), bool),)])


def test_any_byte_but_zero_is_a_mark():
    marks = np.random.default_rng(0).choice(np.array([0, 1, 2, 128, 255], np.uint8), 5000).view(bool)
    check_exactly(lambda m: [np.count_nonzero(m), np.flatnonzero(m)], [(marks,)])


def test_derivatives_pass_around_the_kernels():
    def f(x, keys, mask):
        chosen = x[np.argmax(x)] + 2 * x[np.sort(keys)[0]] + np.sum(x[mask]) * np.any(mask)
        return chosen + 4 * np.nanmin(x) + 8 * np.sort(x)[1]

    r = np.random.default_rng(0)
    x, keys, mask = r.normal(size=5000), r.integers(9, 5000, 99), r.random(5000) < 0.5
    wanted = mask * 1.0
    np.add.at(wanted, [np.argmax(x), keys.min(), *np.argsort(x)[:2]], [1, 2, 4, 8])
    assert_array_equal(lantern.grad(f)(x, keys, mask), wanted)


def test_kernels_run_in_parallel_loops():
    def f(rows):
        found = np.empty(len(rows))
        for n in lantern.prange(len(rows)):
            found[n] = np.sort(rows[n])[3] + np.argmax(rows[n])
        return [found]

    check_exactly(f, [(np.random.default_rng(0).normal(size=(50, 200)),)])


def test_a_loop_of_searches_is_shared_among_threads():
    def f(points, centres):
        nearest, third = np.empty(len(points), np.int64), np.empty(len(points))
        for n in range(len(points)):
            distances = np.sum(np.abs(centres - points[n]), 1)
            nearest[n], third[n] = np.argmin(distances), np.sort(distances)[2]
        return nearest, third

    r = np.random.default_rng(0)
    arguments = r.integers(0, 99, (20_000, 8)) * 1.0, r.integers(0, 99, (40, 8)) * 1.0
    assert "lt::parallel" in lantern.source(f, *arguments)
    check_exactly(f, [arguments])
