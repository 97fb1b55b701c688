"""`udf`."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np
import pyarrow as pa
from pyspark.sql.pandas.types import to_arrow_type
from pyspark.sql.types import DataType

from lantern.api.compiled import Compiled
from lantern.compiler.boundary.packing import CODE
from lantern.hints import require_function
from lantern.spark._rows import Dates, Fields, Results, Room, Strings, Timestamps, for_each_row
from lantern.spark._tasks import column_function
from lantern.udfs import columns, texts
from lantern.udfs.arguments import prepared

_TYPE = "the type of this udf"


def udf(f: Callable[..., Any], returnType: DataType | str) -> Any:
    """A Spark function of columns that runs `f` on each row's values, in one compiled loop over an Arrow batch.

    `returnType` is a Spark type or its name, such as `"array<double>"`. `f` may call models and take derivatives.
    Arrays and ML vectors arrive as NumPy arrays. Unlike in PySpark's `udf`, a row with a null argument gives null
    without a call. Returning `None` gives null too.
    """
    require_function(f)
    if not isinstance(returnType, DataType | str):
        raise TypeError(f'returnType must be a Spark type or its name, such as "double", not {returnType!r}')
    declared = DataType.fromDDL(returnType) if isinstance(returnType, str) else returnType
    kind = to_arrow_type(declared, timezone="UTC")
    _room_for(kind, 0)  # refuses a type now, and not when a query runs
    return column_function(OverBatch(f, kind), getattr(f, "__name__", type(f).__name__), declared, is_kept=True)


class OverBatch:
    def __init__(self, f: Callable[..., Any], kind: pa.DataType) -> None:
        self.f, self.kind, self.loop = f, kind, Compiled(for_each_row)

    def __call__(self, /, *given: pa.Array, **named: pa.Array) -> pa.Array:
        if not given and not named:
            raise TypeError("a udf needs at least one column")
        is_whole = np.all([x.is_valid().to_numpy(zero_copy_only=False) for x in (*given, *named.values())], 0)
        rows, results = np.flatnonzero(is_whole), _room_for(self.kind, len(is_whole))

        def read(column: pa.Array, name: object) -> Any:
            return prepared(column if is_whole.all() else column.take(rows), f"argument {name} of this udf")

        if len(rows):
            positional = tuple(read(column, number) for number, column in enumerate(given, 1))
            self.loop(self.f, rows, positional, {name: read(x, name) for name, x in named.items()}, results)
        return _column(results, self.kind)


def _room_for(kind: pa.DataType, count: int) -> Room | Fields:
    if pa.types.is_struct(kind) and not columns.is_vector(kind):
        return Fields(tuple(_room_for_field(field.type, count) for field in kind), np.ones(count, bool))
    return _room_for_field(kind, count)


def _room_for_field(kind: pa.DataType, count: int) -> Room:
    used, is_null = np.zeros((), np.int64), np.ones(count, bool)
    if texts.is_text(kind):
        return Strings(np.zeros(count, CODE), used, np.zeros(count, np.int64), is_null)
    if pa.types.is_date32(kind):
        return Dates(np.zeros(count, np.int32), is_null)
    if pa.types.is_timestamp(kind):
        if kind.tz is not None:
            raise TypeError('a udf cannot return a timestamp with a time zone; return "timestamp_ntz", and cast that')
        return Timestamps(np.zeros(count, np.int64), is_null)
    dtype = columns.dtype_for(kind, _TYPE, "strings, dates, timestamps without a zone, ")
    rank = 1 if columns.is_vector(kind) else columns.element_and_rank(kind)[1]
    return Results(np.zeros(count, dtype), used, np.zeros((count, rank), np.int64), is_null, (None,) * rank)


def _column(results: Room | Fields, kind: pa.DataType) -> pa.Array:
    """The casts are Arrow's safe ones, so an integer that does not fit is an error."""
    count, is_null = len(results.is_null), results.is_null
    if isinstance(results, Fields):
        parts = [_column(part, field.type) for part, field in zip(results.parts, kind, strict=True)]
    elif isinstance(results, Strings):
        return texts.text_column(results.codes[: results.used], results.lengths, is_null).cast(kind)
    elif isinstance(results, Dates):
        return pa.array(results.days, pa.date32(), mask=is_null)
    elif isinstance(results, Timestamps):
        return pa.array(results.microseconds, pa.timestamp("us"), mask=is_null).cast(kind)
    elif not results.axes:
        return pa.array(results.values, mask=is_null).cast(kind)
    else:
        arrays = columns.nested(pa.array(results.values[: results.used]), results.shapes, is_null)
        if not columns.is_vector(kind):
            return arrays.cast(kind)
        absent = [pa.nulls(count, kind.field(name).type) for name in ("size", "indices")]
        parts = [pa.array(np.full(count, columns.DENSE, np.int8)), *absent, arrays.cast(kind.field("values").type)]
    return pa.StructArray.from_arrays(parts, fields=list(kind), mask=pa.array(is_null))
