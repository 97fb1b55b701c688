"""Less usual arguments of usual functions, and their relatives."""

import numpy as np

from tests.compiler.library.numpy_table import raises, value_only

IS_LIGHT = True


def single_booleans(x, s):
    a = np.asarray(s * 2)
    a[a > 0.5] *= 3
    a[a < 0] = 0
    x[x[0] > 9] = 1
    return a, a[a > 0], x[x[0] < 9], x[True], x[False]


def into_outputs(A, v, x):
    total, rows, taken, joined = np.empty(()), np.empty(len(A)), np.empty(2), np.empty(2 * len(v))
    np.nanmean(v, axis=0, out=total)
    np.nansum(A, 1, out=rows)
    np.take(v, [0, 1], out=taken)
    np.concatenate((v, v), out=joined)
    np.round(x, 1, out=x)
    spreads = np.nanstd(A, 0, out=np.empty(len(v))), np.nanvar(A, 0, out=np.empty(len(v)))
    return total, rows, taken, joined, *spreads, np.einsum("ij->j", A, out=np.empty(len(v)))


def masked_writes(x, y, A, mask):
    np.putmask(x, mask, y[:3] * 2)
    np.place(y, mask, [x[0], 2.0, 3.0])
    np.putmask(A.T, A.T > 0, 0.5)


def setting_errors(x):
    before = np.seterr(invalid="ignore", over="ignore")
    found = np.sqrt(x)
    np.seterr(**before)
    return found, len(np.geterr())


def cleaning_in_place(edges):
    return np.nan_to_num(edges, copy=False)


ROWS = [
    single_booleans,
    into_outputs,
    masked_writes,
    value_only(setting_errors),
    value_only(cleaning_in_place),
    lambda A, x: (A.item(4), A.item(1, 2), x.item(-1), A.item((2, 0))),
    lambda A, x, mask: (np.sum(x, where=mask), A.sum(0, initial=2, where=A > 0), np.mean(A, 0, where=A > -1)),
    lambda x, mask: (np.max(x, initial=-5, where=mask), x.min(initial=5, where=mask), np.prod(x, where=mask)),
    value_only(lambda x, mask: (np.any(x > 0, where=mask), (x > 0).all(where=~mask), np.any(x, where=False))),
    lambda A, p, counts: (np.cov(A.T, aweights=p), np.cov(A.T, fweights=counts), np.cov(A.T, None, 1, 1, 0, counts, p)),
    lambda A, p: (*np.average(A, 0, p, returned=True), *np.average(A, 1, returned=True)),
    lambda A, p, s: (*np.gradient(A, s, edge_order=2), np.gradient(A, np.cumsum(p), axis=0, edge_order=2)),
    lambda x, p, y: (np.interp(x, np.cumsum(p), y, period=5.0), *np.meshgrid(x, y, copy=True)),
    lambda x, p: (np.emath.sqrt(x - 3), np.emath.sqrt(p), np.emath.log(x * 1j), np.emath.log2(-p), np.emath.log10(p)),
    lambda p, s: (np.emath.arcsin(p), np.emath.arccos(p * 1j), np.emath.power(-p, s), np.emath.logn(2, p)),
    value_only(lambda p, ints: (np.emath.arctanh(p + 1), np.emath.arcsin(p + 1), np.emath.power(ints + 10, -1))),
    lambda counts, x, y, A: (np.choose(counts - 1, [x, y, 0.5]), counts.choose(A.T, mode="wrap"), np.choose(1, x)),
    lambda x: (np.trim_zeros(np.r_[0, x, 0, 0]), np.trim_zeros(np.r_[0, x, 0], "f"), np.trim_zeros(x * 0)),
    lambda x, v: (np.polymul(np.r_[0, x], v), np.polyint(x), np.polyint(v, 2, 1.5), *np.polydiv(x, np.r_[3, v])),
    lambda A, v, x: (np.matvec(A, v), np.vecmat(x, A), np.cumulative_sum(x, include_initial=True)),
    lambda A: (np.cumulative_prod(A, axis=1), *np.modf(A * 3), np.nanquantile(A, 0.3), np.nanpercentile(A, 60, 0)),
    value_only(lambda x, ints, counts: (np.iterable(x), np.iterable(x[0]), np.gcd(ints, 6), np.lcm(ints, counts))),
    value_only(lambda x, A: (np.array_equiv(x, x[None]), np.array_equiv(x, A), np.isin(x, x[:2], assume_unique=True))),
    lambda x: (np.sum([v if v > 0 else 0 for v in x[x != 0]]), np.sort([x for _ in x[x > 9]])),
    lambda x: (np.exp([1j * v for v in x[x > -9]]), x[:1] * [int(v) for v in x[x > -9]]),
    lambda x: np.mean((1 if x[0] > 0 else x[1], 2)),
    value_only(lambda edges, f32: (np.nanpercentile(edges[:3], [10, 90]), np.nanquantile(f32, [0.5]), *np.modf(edges))),
    raises(lambda x: x.item(99)),
    raises(lambda x, mask: np.max(x, where=mask)),
    raises(lambda x, counts: np.choose(counts + 5, [x, x])),
    raises(lambda A, p: np.cov(A.T, aweights=-p)),
    raises(lambda x: np.gradient(x[:2], edge_order=2)),
]
