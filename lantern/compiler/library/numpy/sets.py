"""Arrays as sets of numbers."""

from __future__ import annotations

from typing import Any

import numpy as np

from lantern.compiler.library.numpy.rows import common_dtype, flattened
from lantern.compiler.library.slopes import detached
from lantern.compiler.library.targets import prefers_whole_arrays
from lantern.compiler.stage.rules import declare


@declare(np.union1d, compiled=True, split="arrays")
def _union1d(ar1: Any, ar2: Any) -> Any:
    return np.unique(np.concatenate((ar1, ar2), None))


@declare(compiled=True)
def _occur_in(distinct: Any, others: Any) -> Any:
    """`np.isin` for the result of `np.unique`. That is in order, so one merge does for all the searches."""
    if prefers_whole_arrays() or distinct.dtype.kind != "f" or others.dtype.kind != "f":
        return np.isin(distinct, others)
    found, ranked = np.zeros(len(distinct), np.bool), np.sort(detached(others))
    own, other = np.intp(0), np.intp(0)
    while own < len(distinct) and other < len(ranked):
        found[own] = distinct[own] == ranked[other]
        is_settled = np.intp(distinct[own] <= ranked[other])
        own, other = own + is_settled, other + 1 - is_settled
    return found


@declare(np.intersect1d, compiled=True, split="arrays")
def _intersect1d(ar1: Any, ar2: Any) -> Any:
    distinct, others = np.unique(ar1), flattened(ar2)
    return distinct[_occur_in(distinct, others)].astype(common_dtype(distinct, others))


@declare(np.setdiff1d, compiled=True, split="arrays")
def _setdiff1d(ar1: Any, ar2: Any, assume_unique: Any = False) -> Any:
    if assume_unique:
        return flattened(ar1)[np.isin(flattened(ar1), ar2, invert=True)]
    distinct = np.unique(ar1)
    return distinct[~_occur_in(distinct, flattened(ar2))]
