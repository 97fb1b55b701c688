"""Reductions, running totals, sorting, searching and counting."""

import numpy as np

from tests.compiler.library.numpy_table import raises, refused, value_only

INPUTS = {
    "zeros_in": lambda r, z: np.resize([[1.5, 0.0, 2.0], [0.0, 3.0, 0.0], [0.5, 2.0, -1.0]], (z.n, 3)),
    "ties": lambda r, z: r.integers(0, 6, 7 * z.n).astype(float),
    "long": lambda r, z: r.normal(size=5 * z.n + 1),
    "holes": lambda r, z: np.where(np.eye(z.n, z.m), np.nan, r.normal(size=(z.n, z.m))),
    "no_rows": lambda r, z: np.zeros((0, z.m)),
    "knots": lambda r, z: np.sort(r.normal(size=z.n)),
}


def sort_in_place(A, x):
    A.T.sort()
    x[1:].sort(kind="stable")
    return A * 2


def into_outputs(A, B, S, x, y, v, ints, zero_d):
    np.cumsum(x, out=x)
    np.prod(A, 0, None, v)
    np.maximum.reduce(A, 1, out=(y,))
    np.multiply.accumulate(A, out=B)
    np.outer(x, y, S)
    return A.std(out=zero_d), A.argmax(1, ints), B, S, v


def rows_of(A, n):
    """Staging cannot tell that there is a row, so the array has one axis or two."""
    return np.array([A[row] * row for row in range(1, n)])


def given_rows_that_may_be_none(f):
    return lambda A, x: f([A[0] for _ in x[x > 0]])


ROWS = [
    lambda A, s: (np.prod(A), A.prod(-1, keepdims=True), np.prod(A.T, 0, initial=s)),
    lambda zeros_in: (np.prod(zeros_in, 1), np.cumprod(zeros_in, 1), zeros_in.cumprod()),
    lambda T, f32: (np.prod(T, (0, 2)), np.prod(f32), np.prod(f32, dtype=float)),
    lambda i8, u8, mask, empty, no_rows: (i8.prod(), u8.prod(), mask.prod(), np.prod(empty), np.prod(no_rows, 0)),
    lambda A, s: (A.reshape(np.prod(A.shape)), np.prod(s), np.prod(()), np.sum(s, 0), np.max(s, -1)),
    lambda strided, s: (np.cumsum(strided), strided.cumsum(0), np.cumsum(s)),
    lambda i8, mask, empty, no_rows: (
        i8.cumsum(),
        i8.cumsum(dtype=np.int8),
        mask.cumsum(),
        empty.cumsum(),
        no_rows.cumsum(0),
    ),
    lambda A: (np.add.reduce(A), np.maximum.reduce(A, 1), np.subtract.reduce(A, -1), np.logaddexp.reduce(A, None)),
    lambda x, s: (np.add.reduce(x, initial=s), np.maximum.accumulate(x), np.subtract.accumulate(x)),
    value_only(
        lambda holes, ints: (np.fmax.reduce(holes, None), np.bitwise_and.reduce(ints), np.logical_or.reduce(ints))
    ),
    lambda mask, counts: (np.logical_xor.accumulate(mask), np.divide.reduce(counts), np.add.reduce(mask)),
    lambda A, v, ints, s: (np.subtract.outer(A, v), np.less.outer(ints, v), np.multiply.outer(s, v)),
    raises(lambda empty: np.subtract.reduce(empty)),
    raises(lambda A: np.subtract.reduce(A, None)),
    raises(lambda A: np.cumsum(A, 2)),
    raises(lambda A: np.sum(A, [0])),
    lambda A, v: np.sum(A, 0, out=v),
    into_outputs,
    raises(lambda x, v: np.cumsum(x, out=v)),
    raises(lambda A, B: np.max(A, 0, out=B)),
    refused(lambda f32, zero_d: np.sum(f32, out=zero_d)),
    raises(lambda s: np.add.accumulate(s)),
    lambda x: np.prod(x, where=x > 0),
    # Spread and means
    lambda A: (np.var(A), A.var(0, ddof=1), np.std(A, -1, keepdims=True), A.T.std()),
    lambda f32, ints: (np.var(f32), np.std(f32, dtype=np.float64), np.var(ints)),
    value_only(lambda empty, x, mask: (np.var(empty), np.std(x[:1], ddof=1), np.var(x, ddof=20), np.std(mask))),
    lambda A, i8: (np.ptp(A), np.ptp(A, 0, keepdims=True), np.ptp(i8)),
    lambda A, p: (np.average(A, [1]), np.average(A, 0, p), np.average(A, weights=A * A, keepdims=True)),
    lambda T, A, ints, counts: (np.average(T, (2, 1), (A * A).T), np.average(ints, weights=counts)),
    raises(lambda x: np.average(x, weights=x * 0)),
    raises(lambda A, x: np.average(A, weights=x)),
    raises(lambda A, x: np.average(A, 1, x)),
    raises(lambda no_rows: np.average(no_rows, 1)),
    lambda holes: (np.nansum(holes), np.nanmean(holes, 0), np.nanmax(holes, 1), np.nanmin(holes, keepdims=True)),
    value_only(lambda edges, i8: (np.nanmax(edges[:1]), np.nanmean(edges[:1]), np.nanmin(edges), np.nanmax(i8))),
    lambda f32, ints: (np.nanmean(f32), np.nanmax(f32), np.nanmean(ints), np.nansum(ints)),
    raises(lambda empty: np.nanmax(empty)),
    lambda A, x, y: (np.cov(A, rowvar=False), np.cov(x, y, bias=True), np.cov(x, ddof=2)),
    lambda A, x, f32: (np.corrcoef(A), np.corrcoef(x, f32), np.corrcoef(x)),
    raises(lambda T: np.cov(T)),
    lambda A, n: (np.var(rows_of(A, n), 0), rows_of(A, n).argmax(1), np.average(a=rows_of(A, n), axis=-1)),
    *(given_rows_that_may_be_none(f) for f in (np.sort, np.diff, np.ascontiguousarray)),
    lambda A, x: np.gradient([A[0] * v for v in x[x > -9]], axis=0),
    # Quantiles
    lambda long, T: (np.median(long), np.median(T, (0, -1), keepdims=True)),
    value_only(lambda holes, empty, i8: (np.median(holes, 1), np.median(empty), np.median(i8))),
    lambda A, s, p: (np.quantile(A, s), np.quantile(A, p, 0, method="linear")),
    lambda f32, ints: (np.percentile(f32, 30), np.percentile(ints, [0, 25, 100], keepdims=True)),
    value_only(
        lambda ties, counts, holes: (
            np.quantile(ties, np.arange(21) / 20),
            np.quantile(counts, 1),
            np.quantile(holes, 0.1, 1),
        )
    ),
    raises(lambda x, s: np.quantile(x, s + 1)),
    raises(lambda empty: np.percentile(empty, 50)),
    refused(lambda x: np.quantile(x, 0.5, method="lower")),
    # Sorting and searching
    lambda long, T: (np.sort(long), np.sort(T, 1)),
    value_only(lambda edges, i8, no_rows: (np.sort(edges), np.sort(i8[None], None), np.sort(no_rows, 0))),
    value_only(lambda ties, fortran: (np.argsort(ties, kind="stable"), fortran.argsort(0))),
    sort_in_place,
    raises(lambda x: np.sort(x, kind="best")),
    raises(lambda zero_d: np.sort(zero_d)),
    lambda T, strided: (np.argmax(T), T.argmin(-2, keepdims=True), strided.argmax(0), np.argmin(strided)),
    lambda ties, edges, holes, mask, s: (
        ties.argmax(),
        edges[1:].argmin(),
        holes.argmax(1),
        mask.argmin(),
        np.argmax(s),
    ),
    raises(lambda no_rows: np.argmax(no_rows, 0)),
    lambda knots, A, s: (np.searchsorted(knots, A), knots.searchsorted(s), np.searchsorted(knots, knots, "right")),
    lambda edges, ints, empty: (np.searchsorted([-1, 0, 0, np.nan], edges), np.searchsorted(empty, ints)),
    raises(lambda knots: np.searchsorted(knots, 0, "middle")),
    lambda A, knots: (np.digitize(A, knots), np.digitize(knots, knots[::-1], right=True), np.digitize(1, [0, 1, 1, 2])),
    raises(lambda x: np.digitize(x, [0, 2, 1])),
    lambda A, s: (np.flatnonzero(A.T > 0), np.argwhere(A > 0), np.argwhere(A > 9), np.argwhere(s)),
    # Counting
    lambda zeros_in, edges: (np.count_nonzero(edges), np.count_nonzero(zeros_in, 0, keepdims=True)),
    lambda A: np.unique(A),
    value_only(lambda ties: np.unique(ties.reshape(7, -1), True, True, True)),
    value_only(lambda holes, empty: (np.unique(holes, return_counts=True), np.unique(empty, return_inverse=True))),
    lambda ints, edges, empty: (
        np.isin(edges, edges[:4]),
        np.isin(ints[:, None], empty, invert=True),
        np.isin(2, ints),
    ),
    lambda counts, x: (np.bincount(counts), np.bincount(counts, x, 6), np.bincount(counts[:0], minlength=2)),
    raises(lambda counts: np.bincount(-counts)),
    raises(lambda p: np.bincount(p)),
    raises(lambda counts, v: np.bincount(counts, v)),
    lambda A, B: np.histogram(A, 4, weights=B),
    lambda long, knots: np.histogram(long, knots, density=True),
    value_only(lambda edges, f32: (np.histogram(edges, 4, (-1, 1)), np.histogram(f32))),
    value_only(lambda counts, empty: (np.histogram(counts[:1], 3), np.histogram(empty, 2))),
    raises(lambda edges: np.histogram(edges)),
    refused(lambda x: np.histogram(x, "auto")),
]
