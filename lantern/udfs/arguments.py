"""Gives a compiled loop the value of an Arrow column in one row, as a Python UDF would see it."""

from __future__ import annotations

from datetime import date, datetime
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from lantern._runtime import Kind, Layout
from lantern.compiler.boundary.packing import DAY
from lantern.compiler.library.modules.datetime.storage import checked_ordinal, packed
from lantern.compiler.library.python.strings.storage import text_in
from lantern.compiler.stage.inputs import current_inputs
from lantern.compiler.stage.rules import declare
from lantern.compiler.stage.steps import Fetched
from lantern.udfs import columns, texts, times
from lantern.udfs.times import EPOCH


class _Numbers(NamedTuple):
    values: np.ndarray


class _Dates(NamedTuple):
    days: np.ndarray


class _Timestamps(NamedTuple):
    microseconds: np.ndarray


class _Runs(NamedTuple):
    """A run of values for each row."""

    values: np.ndarray
    starts: np.ndarray  # one more than there are rows


class _Strings(NamedTuple):
    codes: np.ndarray
    starts: np.ndarray


class _Arrays(NamedTuple):
    elements: _Runs
    sizes: tuple[_Numbers, ...]  # along each axis


class _Vectors(NamedTuple):
    sizes: np.ndarray
    is_sparse: np.ndarray
    indices: _Runs
    values: _Runs


def prepared(column: pa.Array, name: str) -> Any:
    """What `value_at` reads, for a column without nulls. All columns of one type share one compiled version."""
    columns.refuse_nulls(column, name)
    kind = column.type
    if pa.types.is_dictionary(kind):
        return prepared(column.dictionary_decode(), name)
    if texts.is_text(kind):
        return _Strings(*map(_frozen, texts.code_points_of(column, name)))
    if pa.types.is_date(kind):
        return _Dates(_frozen(times.days_of(column)))
    if pa.types.is_timestamp(kind):
        return _Timestamps(_frozen(times.microseconds_of(column)))
    if columns.is_vector(kind):
        sizes, is_sparse, indices, values = columns.vectors_of(column, name)
        return _Vectors(_frozen(sizes), _frozen(is_sparse), _runs(indices), _runs(values))
    columns.dtype_for(kind, name, "strings, dates, timestamps, ")
    if columns.is_list(kind):
        arrays = columns.arrays_of(column, name)
        return _Arrays(_runs(arrays), tuple(_Numbers(_frozen(sizes)) for sizes in arrays.shapes.T))
    return _Numbers(_frozen(columns.numbers_of(column, name)))


def _runs(arrays: columns.Arrays) -> _Runs:
    return _Runs(_frozen(arrays.values), _frozen(arrays.starts))


def _frozen(vector: np.ndarray) -> np.ndarray:
    """Arrow's own memory cannot be written, and an array that could would compile another version."""
    view = np.ascontiguousarray(vector).view()
    view.flags.writeable = False
    return view


def _with_free_lengths(fetched: Fetched) -> Any:
    inputs, cls, count = current_inputs(), type(fetched.object), len(fetched.object)
    inputs.expect(fetched, Layout(Kind.SEQUENCE, cls, index=count))
    parts = [inputs.item(fetched, index) for index in range(count)]
    return cls(*[(inputs.bring if isinstance(x.object, tuple) else inputs.vector_of_any_length)(x) for x in parts])


for _cls in _Numbers, _Dates, _Timestamps, _Runs, _Strings, _Arrays, _Vectors:
    declare(instances=_cls)(_with_free_lengths)


@declare(compiled=True)
def value_at(prepared: Any, i: int) -> Any:
    """Numbers are Python's, as in any other UDF."""
    if isinstance(prepared, _Strings):
        start = int(prepared.starts[i])
        return text_in(prepared.codes, start, int(prepared.starts[i + 1]) - start)
    if isinstance(prepared, _Dates):
        return date_of(prepared.days[i])
    if isinstance(prepared, _Timestamps):
        days, since_midnight = divmod(int(prepared.microseconds[i]), DAY)
        return packed(datetime, checked_ordinal(days + EPOCH), since_midnight)
    if isinstance(prepared, _Vectors):
        return _vector(prepared, i)
    if isinstance(prepared, _Arrays):
        return _run(prepared.elements, i).reshape(tuple([int(sizes.values[i]) for sizes in prepared.sizes]))
    return prepared.values[i].item()


@declare(compiled=True)
def date_of(days: Any) -> date:
    """From the days since 1970-01-01."""
    return packed(date, checked_ordinal(int(days) + EPOCH))


@declare(compiled=True)
def _run(runs: _Runs, i: int) -> np.ndarray:
    """A copy, which the function may write. One row at a time stays in the cache, unlike a whole column."""
    return runs.values[runs.starts[i] : runs.starts[i + 1]].copy()


@declare(compiled=True)
def _vector(vectors: _Vectors, i: int) -> np.ndarray:
    values = _run(vectors.values, i)
    if not vectors.is_sparse[i]:
        return values
    dense = np.zeros(vectors.sizes[i])
    dense[_run(vectors.indices, i)] = values
    return dense
