import numpy as np
from numpy import r_
from numpy.lib.stride_tricks import sliding_window_view

from tests.compiler.library.numpy_table import raises, refused, value_only

IS_LIGHT = True


def written_flat(S, A, s, x, fortran):
    S.flat[:: len(S) + 1] += s
    A.T.flat[-2] = s
    fortran.flat[[1, -1, 4]] = s, 2
    x.flat[1:] = x[:-1]
    return S * S, A * A, fortran * fortran, x * x


def put_values(A, x, v):
    np.put(A.T, [0, -1, 5, 7], v)
    x.put([1, 2], x[:2])
    return A * A, x * x


def by_indices(T, A):
    total = 0.0
    for i, j, k in np.ndindex(T.shape):
        total = 0.9 * total + T[i, j, k]
    for (i, j), element in np.ndenumerate(A.T):
        total += i * element**2 + j
    for element in A.T.flat:
        total = 0.9 * total + element
    a, _, c, _ = A[:2, :2].flat
    return total, a * c, len(list(np.ndindex(2, 0))), list(np.ndindex())[0] == ()


def iterated_twice(x):
    elements = x.flat
    return sum(elements) + sum(elements)


def in_fortran_order(n, A, s):
    made = np.zeros((n, 2), order="F")
    made.ravel("F")[1] = s
    A.T.reshape(-1, order="F")[1] = s
    return made, A * A, np.full((2, n), s, order="F").ravel(), np.array(A, order="F").reshape(-1, order="F")


def partitioned(x, A):
    A.partition(1, axis=0)
    return np.partition(x, 2), A * A, x[np.argpartition(-x, [0, 2])], A.argpartition(1, None)


def asserted(x, edges, n):
    np.testing.assert_allclose(x + 1e-9, x, atol=1e-8)
    np.testing.assert_array_equal(edges, edges)
    np.testing.assert_array_less(x, np.inf)
    np.testing.assert_array_almost_equal(edges + 1e-7, edges)
    np.testing.assert_almost_equal(x[0] + 1e-4, x[0], decimal=3)
    np.testing.assert_equal((n, [np.nan, x]), [len(x), (np.nan, x)])


def quietly_divided(x):
    with np.errstate(divide="ignore"):
        return 1 / x


ROWS = [
    quietly_divided,
    lambda A: (np.nanmin(A, 0, np.empty(A.shape[1])), np.nanmax(A, out=None), np.asarray(A, order=None, copy=True)),
    value_only(lambda s: (np.asarray(None, float), np.array([s, None], np.float32))),
    lambda x, s, n, f32, i8: (r_[0, x, s], np.r_[1:n, [s, 2]], np.r_[0:s:3j], np.r_[f32, 1.0], np.r_[i8, 1, True]),
    lambda x, y, A, v: (
        np.c_[x, y, A],
        np.r_[A, [v]],
        np.r_["0,2", x, y],
        np.r_["1,2,0", x, A],
        np.c_[1:3],
        np.c_[1, 2],
    ),
    lambda n, s: (
        np.mgrid[0:n, 1:6:2],
        np.mgrid[:s:3j, -1:1:0.5],
        np.mgrid[s:2:4j],
        np.mgrid[:n],
        *np.ogrid[:n, s:1:2j],
    ),
    lambda A, n, mask: (A[np.s_[1:n, ::2]], A[np.index_exp[1]], A[np.ix_(mask, [2, 0])], A[np.ix_([], range(2))]),
    lambda A, index, mask, x: (A.flat[-1], A.T.flat[1::2], A.flat[index], x.flat[mask], A.flat[...], len(A.flat)),
    written_flat,
    put_values,
    by_indices,
    lambda A, fortran, T: (A.reshape(-1, len(A), order="F"), np.ravel(fortran, "F"), T.flatten("F"), A.copy("F")),
    lambda A, fortran, s: (np.asfortranarray(A), np.asfortranarray(fortran), np.ones((2, 1), order="F"), A.nbytes),
    in_fortran_order,
    lambda n: (np.hanning(n), np.hamming(n + 1), np.blackman(n), np.bartlett(n), np.hanning(n // n), np.hamming(-n)),
    lambda n, s: (np.kaiser(n, 14 * s), np.kaiser(1, s), np.kaiser(5, 300)),
    lambda x, A, k: (sliding_window_view(x, k)[::2], sliding_window_view(A.T, (2, k)), sliding_window_view(A, 2, -1)),
    lambda x, s, ints: (x.conj(), x[0].conjugate(), x.imag, np.imag(s), np.imag(ints[0]), np.real_if_close(x)),
    lambda x, s: (np.iscomplexobj(x), np.isrealobj(s), np.isreal(x), np.isreal(s), np.iscomplex(s), np.angle(x, True)),
    partitioned,
    lambda n: (np.ndarray((n, 2)).shape, np.ndarray(n, np.int8).dtype, isinstance(np.ndarray(0), np.ndarray)),
    value_only(asserted),
    raises(lambda x, A: np.r_[x, A]),
    raises(lambda n: np.mgrid[n:0, :2]),
    raises(lambda A: np.ix_(A)),
    raises(lambda A: A.flat[A.size]),
    raises(lambda A: A.flat[[0, A.size]]),
    raises(lambda n: list(np.ndindex(-n))),
    raises(lambda x: sliding_window_view(x, len(x) + 1)),
    raises(lambda x: sliding_window_view(x, 2).fill(0)),
    raises(lambda x: np.argpartition(x, len(x))),
    raises(lambda x: np.testing.assert_allclose(x + 1e-6, x)),
    raises(lambda x: np.testing.assert_array_equal(x[None], x)),
    raises(lambda x: np.testing.assert_array_less(x, x)),
    raises(lambda s: np.testing.assert_almost_equal(s, s + 1e-6)),
    raises(lambda s: np.testing.assert_equal([0.0 * s], [-0.0])),
    refused(lambda x: np.r_["r", x]),
    refused(lambda A: A.flat[0, 1]),
    refused(iterated_twice),
    refused(lambda A: A.ravel("K")),
    refused(lambda A: np.array(A, order="F", copy=None)),
    refused(lambda s: np.testing.assert_equal({0: s}, {0: s})),
]
