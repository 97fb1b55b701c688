import numpy as np
import pytest
from scipy import ndimage, sparse

import lantern
from tests.compiler.library.scipy.checks import check, check_errors, in_depth
from tests.oracle import check_values


def operands(n):
    r = np.random.default_rng(n)
    return r.normal(size=(n, n - 1)), r.normal(size=(2, 3)) * [[1, 0, 1], [1, 1, 1]]


def smoothed(A, K):
    planar = ndimage.convolve(A, K, mode="wrap"), ndimage.correlate(A, K, mode="constant", cval=K[0, 0], origin=(-1, 1))
    return *planar, ndimage.gaussian_filter1d(A, 1.3 + K[0, 0] / 100, 0, 1), ndimage.convolve1d(A, K[1, :2], origin=-1)


@in_depth
def test_values_and_derivatives(deep):
    """A weight of zero, which SciPy leaves out, has its derivative too."""
    check(smoothed, operands(4), operands(5), deep)


def test_modes_orders_and_dtypes():
    def calls(A, K):
        long, gaps = np.tile(K[1], 4), np.where(A > 1, np.nan, A)
        return (
            [ndimage.correlate1d(A[0], long, mode=mode) for mode in ("reflect", "mirror", "nearest", "grid-wrap")],
            [ndimage.correlate(gaps, K), ndimage.uniform_filter1d(A.astype(np.float32), 4, 0)],
            [ndimage.gaussian_filter(A, (0, 0.8), (0, 3), truncate=2), ndimage.convolve(A[0, :0], K[1])],
        )

    check_values(calls, operands(4))


def test_errors_and_refusals():
    wrong = [
        lambda A, K: ndimage.convolve(A, K[0]),
        lambda A, K: ndimage.correlate1d(A, K[0], origin=2),
        lambda A, K: ndimage.correlate1d(A, K[0], mode="other"),
    ]
    check_errors(wrong, *operands(4))
    with pytest.raises(lantern.CompileError, match="not an array of floats"):
        lantern.diff(lambda x: ndimage.uniform_filter1d(x, 2))(np.arange(4))


def test_sparse_arrays_are_told_from_dense_ones():
    compiled = lantern.diff(lambda x: sparse.issparse(x))
    assert [compiled(x) for x in (np.eye(2), sparse.eye_array(2), sparse.eye(2), 1.0)] == [False, True, True, False]
