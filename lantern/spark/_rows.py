"""The loop of a UDF over the rows of a batch, in the Python that Lantern compiles."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from lantern.compiler.stage.rules import declare
from lantern.udfs.arguments import value_at


@dataclass
class Results:
    """The numbers or arrays that a function has returned. The rows that it has not filled in are null."""

    values: np.ndarray  # grows as needed
    used: np.ndarray
    shapes: np.ndarray
    is_null: np.ndarray
    axes: tuple[None, ...]  # a tuple, so that the rank is known at compile time


@dataclass
class Fields:
    """The tuples that a function has returned."""

    parts: tuple[Results, ...]
    is_null: np.ndarray


@declare(compiled=True)
def for_each_row(
    f: Callable[..., Any], rows: np.ndarray, columns: tuple[Any, ...], named: dict[str, Any], results: Results | Fields
) -> None:
    """The columns have a value for each of `rows`, which are the places of the results."""
    for i in range(len(rows)):
        result = f(*[value_at(column, i) for column in columns], **{name: value_at(x, i) for name, x in named.items()})
        if isinstance(results, Fields):
            _store_fields(results, rows[i], result)
        else:
            _store(results, rows[i], result)


@declare(compiled=True)
def _store_fields(results: Fields, row: int, result: Any) -> None:
    if result is None:
        return
    if not isinstance(result, tuple) or len(result) != len(results.parts):
        raise TypeError(f"the type of this udf is a struct, so it must return a tuple of {len(results.parts)} items")
    results.is_null[row] = False
    for part, field in zip(results.parts, result, strict=True):
        _store(part, row, field)


@declare(compiled=True)
def _store(results: Results, row: int, result: Any) -> None:
    if result is None:
        return
    array, dtype = np.asarray(result), results.values.dtype
    if array.ndim != len(results.axes):
        raise TypeError(f"the type of this udf has {len(results.axes)} axes, but it returned the shape {array.shape}")
    if not np.can_cast(array.dtype, dtype, "same_kind") and array.size > 0:
        raise TypeError(f"the type of this udf holds {dtype}, but it returned {array.dtype}; convert one of them")
    if array.dtype == np.uint64 and dtype == np.int64 and np.any(array >= np.uint64(2**63)):
        raise ValueError("this udf returned a uint64 that does not fit in Spark's integers")
    results.is_null[row] = False
    if array.ndim == 0:
        results.values[row] = array
        return
    for axis, size in enumerate(array.shape):
        results.shapes[row, axis] = size
    start = int(results.used)
    end = start + array.size
    if end > len(results.values):
        results.values = np.concatenate((results.values, np.empty(end, dtype)))
    results.values[start:end] = array.ravel()
    results.used[...] = end
