"""Arrays as sets of numbers."""

from __future__ import annotations

from typing import Any

import numpy as np

from lantern.compiler.library.numpy.rows import common_dtype, flattened
from lantern.compiler.stage.rules import declare


@declare(np.union1d, compiled=True, split="arrays")
def _union1d(ar1: Any, ar2: Any) -> Any:
    return np.unique(np.concatenate((ar1, ar2), None))


@declare(np.intersect1d, compiled=True, split="arrays")
def _intersect1d(ar1: Any, ar2: Any) -> Any:
    distinct, others = np.unique(ar1), flattened(ar2)
    return distinct[np.isin(distinct, others)].astype(common_dtype(distinct, others))


@declare(np.setdiff1d, compiled=True, split="arrays")
def _setdiff1d(ar1: Any, ar2: Any, assume_unique: Any = False) -> Any:
    distinct = flattened(ar1) if assume_unique else np.unique(ar1)
    return distinct[np.isin(distinct, ar2, invert=True)]
