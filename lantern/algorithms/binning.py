"""Replaces each value of a matrix by the number of its bin. The bins are found by splitting, and no rows are sorted."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
import scipy.sparse

import lantern
from lantern.algorithms import parts
from lantern.algorithms.design import Matrix
from lantern.algorithms.rows import stored

# The bins that each feature starts with. Zero has its own, so that a sparse matrix gets the bins of its dense twin.
KINDS = MISSING, NEGATIVE, ZERO, POSITIVE = range(4)


class Bins(NamedTuple):
    """Bins are numbered feature after feature. The first of each feature is for NaN, and the others ascend."""

    first: np.ndarray  # of each feature, and one more
    zero: np.ndarray  # of each feature
    feature: np.ndarray  # of each bin, as are its least and greatest values
    low: np.ndarray
    high: np.ndarray


def summarise(values: np.ndarray, codes: np.ndarray, count: int) -> tuple[np.ndarray, ...]:
    """The size, the sum, the least value and the greatest of each bin."""
    # Workers can fill a table at once if it holds only sums, or only minima.
    sums, least = np.zeros((count, 2)), np.full((count, 2), np.inf)
    for entry in range(len(values)):
        value, code = float(values[entry]), codes[entry]
        sums[code, 0] += 1
        sums[code, 1] += value
        least[code, 0] = min(least[code, 0], value)
        least[code, 1] = min(least[code, 1], -value)
    return sums[:, 0], sums[:, 1], least[:, 0], -least[:, 1]


def choose_bins(sizes: np.ndarray, feature: np.ndarray, room: np.ndarray) -> np.ndarray:
    """Those that are at least half as full as their feature's fullest, fullest first, while the feature has room."""
    fullest, chosen = np.zeros(len(room)), np.zeros(len(sizes), np.bool_)
    for each in np.argsort(-sizes):
        owner = feature[each]
        fullest[owner] = max(fullest[owner], sizes[each])
        if sizes[each] > 0 and 2 * sizes[each] >= fullest[owner] and room[owner] > 0:
            chosen[each] = True
            room[owner] -= 1
    return np.flatnonzero(chosen)


@lantern.diff
def split_bins(values: np.ndarray, codes: np.ndarray, features: int, max_bins: int) -> Bins:
    """`codes` holds each value's feature, and is left holding its bin. Full bins are split at their means."""
    signs = np.where(values < 0, NEGATIVE, np.where(values > 0, POSITIVE, ZERO))
    codes[:] = np.where(np.isnan(values), MISSING, signs) * features + codes
    feature, kind = np.tile(np.arange(features), len(KINDS)), np.repeat(np.arange(len(KINDS)), features)
    while True:
        sizes, sums, low, high = summarise(values, codes, len(feature))
        signed = (sizes > 0) & (kind != MISSING) & (kind != ZERO)
        room = max_bins - np.bincount(feature[signed], minlength=features)
        chosen = choose_bins(np.where(low < high, sizes, 0.0), feature, room)
        if len(chosen) == 0:
            break
        cuts, upper = np.full(len(feature), np.inf), np.zeros(len(feature), np.int32)
        cuts[chosen] = np.clip(sums / sizes, low, np.nextafter(high, low))[chosen]
        upper[chosen] = len(feature) + np.arange(len(chosen))
        codes[:] = np.where(values > cuts[codes], upper[codes], codes)
        feature, kind = np.concatenate([feature, feature[chosen]]), np.concatenate([kind, kind[chosen]])
    low, high = np.where(signed, low, 0.0), np.where(signed, high, 0.0)
    order = np.lexsort((low, kind, feature))
    order = order[(signed | (kind == MISSING) | (kind == ZERO))[order]]
    number = np.zeros(len(feature), np.int32)
    number[order] = np.arange(len(order))
    codes[:] = number[codes]
    first = np.append(np.flatnonzero(kind[order] == MISSING), len(order))
    return Bins(first, np.flatnonzero(kind[order] == ZERO), feature[order], low[order], high[order])


def binned(x: Matrix, max_bins: int) -> tuple[Matrix, Bins]:
    """A feature gets at most `max_bins` beside those of zero and NaN, and a bin for each value if that is enough."""
    own, sparse = parts.own(x), parts.is_sparse(x)
    rows, features = own.shape
    codes = own.indices.astype(np.int32) if sparse else np.tile(np.arange(features, dtype=np.int32), rows)
    values = parts.stacked(x, stored(own))
    bins = split_bins(values, parts.like(values, codes), features, max_bins)
    table = scipy.sparse.csr_array((codes, own.indices, own.indptr), own.shape) if sparse else codes.reshape(own.shape)
    return parts.like(x, table), bins
