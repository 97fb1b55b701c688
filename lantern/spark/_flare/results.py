"""A table of the engine's in the forms that Spark gives."""

from __future__ import annotations

import decimal
from itertools import repeat
from typing import Any

import pandas
import pyarrow as pa
from pyspark.sql import DataFrame, Row
from pyspark.sql.conversion import ArrowTableToRowsConversion
from pyspark.sql.pandas.types import _create_converter_to_pandas
from pyspark.sql.types import DataType, StructType

from lantern.queries import kinds
from lantern.queries.arrow import array_of
from lantern.queries.columns import Column

_EXACT = decimal.Context(prec=40)


def rows_of(columns: list[Column], length: int, schema: StructType, binary_as_bytes: bool) -> list[Row]:
    values = [_values_of(x, field.dataType, binary_as_bytes) for x, field in zip(columns, schema, strict=True)]
    # As `Row(*values)` with its names, but with no call of Python for each row.
    rows = list(map(tuple.__new__, repeat(Row), zip(*values, strict=True) if values else [()] * length))
    list(map(object.__setattr__, rows, repeat("__fields__"), repeat(schema.names)))
    return rows


def _values_of(column: Column, declared: DataType, binary_as_bytes: bool) -> list[Any]:
    type = column.type
    if type == kinds.STRING:
        try:
            return array_of(column).to_pylist()
        except UnicodeError:
            return [
                x if x is None else x.decode(errors="replace")
                for x in array_of(column).cast(pa.large_binary()).to_pylist()
            ]
    if kinds.is_coded(type) or column.high is not None or pa.types.is_null(type):
        convert = ArrowTableToRowsConversion._create_converter(declared, binary_as_bytes=binary_as_bytes)
        return [convert(x) for x in array_of(column).to_pylist()]
    values = column.values.tolist()
    if column.nulls is not None:
        values = [None if is_null else x for x, is_null in zip(values, column.nulls.tolist(), strict=True)]
    if kinds.is_decimal(type):
        exponent = decimal.Decimal(-type.scale)
        return [x if x is None else _EXACT.scaleb(x, exponent) for x in values]
    return list(map(declared.fromInternal, values)) if declared.needConversion() else values


def pandas_of(table: pa.Table, frame: DataFrame) -> pandas.DataFrame:
    conf = frame.sparkSession.conf
    structs = "dict" if (mode := conf.get("spark.sql.execution.pandas.structHandlingMode")) == "legacy" else mode
    found = pandas.DataFrame(index=pandas.RangeIndex(table.num_rows))
    for n, (array, field) in enumerate(zip(table.columns, frame.schema, strict=True)):
        convert = _create_converter_to_pandas(
            field.dataType, field.nullable, timezone=conf.get("spark.sql.session.timeZone"), struct_in_pandas=structs
        )
        found[n] = convert(array.to_pandas(coerce_temporal_nanoseconds=True, date_as_object=True))
    return found.set_axis(frame.columns, axis="columns")
