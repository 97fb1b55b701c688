import numpy as np

from tests.compiler.library.numpy_table import raises, refused, value_only

IS_LIGHT = True


def _with_gaps(r, z):
    made = r.normal(size=(z.n, z.m))
    made[0, 1] = made[2, 0] = np.nan
    return made


INPUTS = {"gaps": _with_gaps}


@np.vectorize
def ramp(x, slope):
    return x * slope if x > 0 else 0.0


ROWS = [
    lambda A, index: (*np.unravel_index(np.argmax(A), A.shape), np.ravel_multi_index((abs(index) % 2, 1), A.shape)),
    lambda A, S: (A[np.tril_indices_from(A)], A[np.triu_indices_from(A, 1)], S[np.diag_indices_from(S)]),
    lambda A, x, mask: (np.resize(x, (2, 7)), A.compress(mask, 0), np.compress([0, 1], A), np.extract(A > 0, A)),
    lambda T, x: (
        np.rollaxis(T, 2),
        np.rollaxis(T, 0, 3),
        np.asarray_chkfinite(x),
        np.ediff1d(T, 1, x),
        np.unwrap(9 * x),
    ),
    lambda gaps: (np.nanprod(gaps, 0), np.nancumsum(gaps), np.nancumprod(gaps, 1), np.nanargmax(gaps)),
    lambda gaps: (np.nanvar(gaps, 0, ddof=1), np.nanstd(gaps), np.nanargmin(gaps, 0), np.nanmedian(gaps, 1)),
    lambda x, y: (
        np.vander(x, 3),
        np.vander(x, increasing=True),
        np.polyder(x, 2),
        np.polyadd(x, y[1:]),
        np.polysub(1, y),
    ),
    lambda x, A, p: np.polyfit(x, A, 2, w=p),
    lambda A, T, s: (np.apply_along_axis(np.sum, 0, A), np.apply_along_axis(lambda u, a: np.outer(u, u) * a, 1, T, s)),
    lambda x, s: (
        np.piecewise(x, [x < 0, x > 1], [np.sin, s, lambda u: s * u]),
        np.fromiter((u * u for u in x), float),
    ),
    lambda A, v, s: (ramp(A, v), np.vectorize(abs, [float])(s), np.fromfunction(lambda i, j: s * i + j, A.shape)),
    lambda S, A: (np.linalg.cond(A), np.linalg.cond(S, 1), np.linalg.matrix_rank(A[:, [0, 1, 0]])),
    lambda A, C, x, v: (np.linalg.multi_dot([x, A, C]), np.linalg.matmul(A, C), np.linalg.vecdot(A, v)),
    lambda T, x, v: (np.linalg.trace(T), np.linalg.diagonal(T), np.linalg.outer(x, v), np.linalg.cross(x[:3], v[:3])),
    lambda A, C: np.linalg.tensordot(A, C, axes=1),
    value_only(lambda edges, S: (np.isposinf(edges), np.isneginf(edges), np.linalg.cond(0 * S, "fro"))),
    lambda ints, counts: (np.union1d(ints, counts), np.intersect1d(ints, counts), np.setdiff1d(ints, counts)),
    lambda ints, counts: np.lexsort((ints, counts)),
    raises(lambda A: np.unravel_index(A.size, A.shape)),
    raises(lambda edges: np.asarray_chkfinite(edges)),
    raises(lambda x: np.nanargmax(x * np.nan)),
    raises(lambda x: np.fromiter(x, float, len(x) + 1)),
    raises(lambda empty: ramp(empty, 1.0)),
    raises(lambda x: np.linalg.cond(x)),
    refused(lambda A: np.lexsort((A, A))),
    refused(lambda A: ramp(A.T, 1.0)),
    refused(lambda x: np.vectorize(divmod)(x, 2.0)),
]
