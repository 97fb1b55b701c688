"""What compiled code and its guards ask of NumPy at run time."""

from __future__ import annotations

from typing import Any

import numpy as np


def partition_with_origins(a: np.ndarray, kth: Any, axis: int) -> tuple[np.ndarray, np.ndarray]:
    """Also where each element was. `argpartition` does not say that, since it may choose another order."""
    found, origins = np.partition(a, kth, axis), np.empty(a.shape, np.intp)
    np.put_along_axis(origins, np.argsort(found, axis, stable=True), np.argsort(a, axis, stable=True), axis)
    return found, origins


def has_plain_settings(vectorized: Any) -> bool:
    has_one_result = vectorized.otypes is None or len(vectorized.otypes) == 1
    return has_one_result and not (vectorized.excluded or vectorized.cache or vectorized.signature)


def output_type_of(vectorized: Any) -> np.dtype | None:
    return None if vectorized.otypes is None else np.dtype(vectorized.otypes[0])
