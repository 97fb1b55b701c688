"""Checks what a function of one row returns, in the Python that Lantern compiles."""

from __future__ import annotations

from typing import Any

import numpy as np

from lantern.compiler.stage.rules import declare


@declare(compiled=True)
def declared_numbers(result: Any, dtype: np.dtype, rank: int) -> np.ndarray:
    """The result as an array, if a column of that dtype and rank can hold it."""
    array = np.asarray(result)
    if array.ndim != rank:
        raise TypeError(f"the type of this udf has {rank} axes, but it returned the shape {array.shape}")
    if not np.can_cast(array.dtype, dtype, "same_kind") and array.size > 0:
        raise TypeError(f"the type of this udf holds {dtype}, but it returned {array.dtype}; convert one of them")
    if array.dtype == np.uint64 and dtype == np.int64 and np.any(array >= np.uint64(2**63)):
        raise ValueError("this udf returned a uint64 that does not fit in Spark's integers")
    return array
