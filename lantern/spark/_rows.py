"""The loop of a UDF over the rows of a batch, in the Python that Lantern compiles."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from datetime import date, datetime, timedelta
from typing import Any

import numpy as np

from lantern.compiler.boundary.packing import CODE, DAY
from lantern.compiler.library.modules.datetime.storage import fields_of
from lantern.compiler.library.python.strings.spelling import as_one_text
from lantern.compiler.library.python.strings.storage import put_text
from lantern.compiler.stage.rules import declare
from lantern.udfs.arguments import value_at
from lantern.udfs.results import declared_numbers
from lantern.udfs.times import EPOCH


@dataclass
class Results:
    """The numbers or arrays that a function has returned. The rows that it has not filled in are null."""

    values: np.ndarray  # grows as needed
    used: np.ndarray
    shapes: np.ndarray
    is_null: np.ndarray
    axes: tuple[None, ...]  # a tuple, so that the rank is known at compile time


@dataclass
class Strings:
    codes: np.ndarray  # grows as needed
    used: np.ndarray
    lengths: np.ndarray
    is_null: np.ndarray


@dataclass
class Dates:
    days: np.ndarray  # since 1970-01-01
    is_null: np.ndarray


@dataclass
class Timestamps:
    microseconds: np.ndarray  # since 1970-01-01, in no zone
    is_null: np.ndarray


Room = Results | Strings | Dates | Timestamps


@dataclass
class Fields:
    """The tuples that a function has returned."""

    parts: tuple[Room, ...]
    is_null: np.ndarray


@declare(compiled=True)
def for_each_row(
    f: Callable[..., Any], rows: np.ndarray, columns: tuple[Any, ...], named: dict[str, Any], results: Room | Fields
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
def _store(results: Room, row: int, result: Any) -> None:
    if result is None:
        return
    if isinstance(results, Strings):
        _require_instance(result, str, "string")
        _store_string(results, row, as_one_text(result))
    elif isinstance(results, Dates):
        _require_instance(result, date, "date")
        results.days[row] = result.toordinal() - EPOCH
    elif isinstance(results, Timestamps):
        _require_instance(result, datetime, "timestamp_ntz")
        ordinal, since_midnight = fields_of(result)
        results.microseconds[row] = (ordinal - EPOCH) * DAY + since_midnight
    else:
        _store_numbers(results, row, result)
    results.is_null[row] = False


@declare(compiled=True)
def _require_instance(result: Any, cls: type, name: str) -> None:
    if not isinstance(result, cls):
        raise TypeError(f"the type of this udf is {name}, but it returned {type(result)}; convert one of them")


@declare(compiled=True)
def _store_string(results: Strings, row: int, result: str) -> None:
    start = int(results.used)
    end = start + len(result)
    if end > len(results.codes):
        results.codes = np.concatenate((results.codes, np.empty(end, CODE)))
    put_text(results.codes, start, result)
    results.lengths[row], results.used[...] = len(result), end


@declare(compiled=True)
def _store_numbers(results: Results, row: int, result: Any) -> None:
    if isinstance(result, (str, date, timedelta)):
        raise TypeError(f"the type of this udf holds numbers, but it returned {type(result)}; convert one of them")
    array = declared_numbers(result, results.values.dtype, len(results.axes))
    if array.ndim == 0:
        results.values[row] = array
        return
    for axis, size in enumerate(array.shape):
        results.shapes[row, axis] = size
    start = int(results.used)
    end = start + array.size
    if end > len(results.values):
        results.values = np.concatenate((results.values, np.empty(end, results.values.dtype)))
    results.values[start:end] = array.ravel()
    results.used[...] = end
