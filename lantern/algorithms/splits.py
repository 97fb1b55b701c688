"""The best split of each node of a tree, from histograms of the classes in its rows' bins.

A *tally* holds the weight of each class and then the number of rows, which is exact where weights would be rounded.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
import scipy.sparse

from lantern.algorithms.binning import Bins
from lantern.algorithms.design import Matrix


class Rows(NamedTuple):
    codes: Matrix
    labels: np.ndarray
    weights: np.ndarray


class Rules(NamedTuple):
    """NumPy's scalars are never compiled in, so other rules need no other version."""

    classes: np.int64
    by_entropy: np.bool_
    max_depth: np.int64
    max_features: np.int64
    min_rows_to_split: np.int64
    min_rows_in_leaf: np.int64
    min_weight_in_leaf: float
    min_gain: float


class Split(NamedTuple):
    cost: float
    feature: int
    last_bin: int  # that goes left
    threshold: float
    missing_go_left: bool


def weighted_impurity(tally: np.ndarray, rules: Rules) -> float:
    weight, purity = 0.0, 0.0
    for share in tally[:-1]:
        if share > 0:
            weight += share
            purity += share * (np.log2(share) if rules.by_entropy else share)
    return 0.0 if weight == 0 else weight * np.log2(weight) - purity if rules.by_entropy else weight - purity / weight


def split_cost(left: np.ndarray, right: np.ndarray, rules: Rules) -> float:
    if min(left[-1], right[-1]) < rules.min_rows_in_leaf:
        return np.inf
    if rules.min_weight_in_leaf > 0 and min(left[:-1].sum(), right[:-1].sum()) < rules.min_weight_in_leaf:
        return np.inf
    return weighted_impurity(left, rules) + weighted_impurity(right, rules)


def improve(best: Split, histogram: np.ndarray, total: np.ndarray, feature: int, bins: Bins, rules: Rules) -> Split:
    """A threshold lies midway between two bins that the node has rows in, or at infinity to set NaN apart."""
    first, missing = int(bins.first[feature]), histogram[0]
    below, last = np.zeros(len(total)), 0
    for above in range(1, len(histogram) + 1):
        if above < len(histogram) and histogram[above, -1] == 0:
            continue
        for with_missing in range(0 if last == 0 else 2 if missing[-1] else 1):
            left = below + with_missing * missing
            cost = split_cost(left, total - left, rules)
            if cost < best.cost:
                next_value = bins.low[first + above] if above < len(histogram) else np.inf
                go_left = with_missing == 1 if missing[-1] else bool(2 * left[-1] > total[-1])
                best = Split(cost, feature, first + last, (bins.high[first + last] + next_value) / 2, go_left)
        if above < len(histogram):
            below += histogram[above]
            last = above
    return best


def histograms(rows: Rows, slots: np.ndarray, drawn: np.ndarray, bins: Bins, classes: int) -> tuple[np.ndarray, ...]:
    """A table with the tally of `bin` at `offsets[slot, feature] + bin`, for each feature in `drawn[slot]`.

    `slots` has that of each row's node, or -1. Zeros that a sparse matrix does not store are not counted.
    """
    absent = -len(bins.feature)
    offsets, size = np.full((len(drawn), len(bins.zero)), absent), 0
    for slot in range(len(drawn)):
        for feature in drawn[slot]:
            offsets[slot, feature] = size - bins.first[feature]
            size += int(bins.first[feature + 1] - bins.first[feature])
    table, codes = np.zeros((size, classes + 1)), rows.codes

    def count(line: int, row: int) -> None:
        table[line, rows.labels[row]] += rows.weights[row]
        table[line, classes] += 1

    for row, slot in enumerate(slots):
        if slot < 0:
            continue
        if scipy.sparse.issparse(codes):
            for entry in range(codes.indptr[row], codes.indptr[row + 1]):
                if (line := offsets[slot, codes.indices[entry]] + codes.data[entry]) >= 0:
                    count(line, row)
        else:
            for feature in drawn[slot]:
                count(offsets[slot, feature] + codes[row, feature], row)
    return table, offsets


def best_split(
    table: np.ndarray,
    offsets: np.ndarray,
    features: np.ndarray,
    wanted: int,
    total: np.ndarray,
    bins: Bins,
    rules: Rules,
) -> tuple[Split, bool]:
    """Also whether any feature varies in the node. Past the `wanted` number, the search ends at the first that does."""
    best, varies = Split(np.inf, -1, -1, 0.0, False), False
    for tried, feature in enumerate(features):
        if varies and tried >= wanted:
            break
        histogram = table[offsets[feature] + bins.first[feature] : offsets[feature] + bins.first[feature + 1]]
        if histogram[:, -1].sum() < total[-1]:
            table[offsets[feature] + bins.zero[feature]] += total - histogram.sum(axis=0)
        if histogram[:, -1].max() < total[-1]:
            best, varies = improve(best, histogram, total, int(feature), bins, rules), True
    return best, varies
