"""Arrow's arrays as the engine's columns, and back. Most of their memory is shared."""

from __future__ import annotations

from collections.abc import Mapping

import numpy as np
import pyarrow as pa

from lantern.queries import kinds, memory
from lantern.queries.columns import Column, Dictionary, Table
from lantern.queries.kinds import Type

_DIGITS_IN_A_WORD = 18


def column_of(array: pa.Array | pa.ChunkedArray, type: Type) -> Column:
    """The array has this type, or a dictionary of it. A whole type may also come as its integers."""
    if isinstance(array, pa.ChunkedArray):
        array = array.chunk(0) if array.num_chunks == 1 else array.combine_chunks()
    nulls = array.is_null().to_numpy(zero_copy_only=False) if array.null_count else None
    if pa.types.is_null(type):
        return Column(type, np.zeros(len(array), np.int8), np.ones(len(array), bool))
    if pa.types.is_dictionary(array.type):
        codes = _numbers(array.indices if nulls is None else array.indices.fill_null(0))
        return Column(type, codes, nulls, dictionary=Dictionary(array.dictionary.cast(type), is_distinct=True))
    if kinds.is_coded(type):
        return Column(
            type, memory.first_rows(len(array)), nulls, dictionary=Dictionary(array.cast(type)), is_plain=True
        )
    if type == kinds.BOOLEAN:
        return Column(type, (array if nulls is None else array.fill_null(False)).to_numpy(zero_copy_only=False), nulls)
    if not pa.types.is_decimal128(array.type):
        return Column(type, _numbers(array), nulls)
    words = np.frombuffer(array.buffers()[1] or b"", np.int64, 2 * len(array), 16 * array.offset)
    high = memory.joined([words[1::2]]) if type.precision > _DIGITS_IN_A_WORD else None
    return Column(type, memory.joined([words[::2]]), nulls, high).narrowed()


def _numbers(array: pa.Array) -> np.ndarray:
    dtype = _dtype_of(array.type)
    return np.frombuffer(array.buffers()[1] or b"", dtype, len(array), dtype.itemsize * array.offset)


def _dtype_of(type: Type) -> np.dtype:
    return np.dtype(f"{'f' if kinds.is_float(type) else 'i'}{type.bit_width // 8}")


def table_of(batch: pa.Table | pa.RecordBatch, types: Mapping[str, Type]) -> Table:
    return Table({name: column_of(batch[name], type) for name, type in types.items()}, batch.num_rows)


def array_of(column: Column) -> pa.Array:
    type, values, nulls = column.type, column.values, column.nulls
    if pa.types.is_null(type):
        return pa.nulls(len(column))
    if column.dictionary is not None:
        is_as_stored = column.is_plain and nulls is None
        return (
            column.dictionary.entries[: len(column)]
            if is_as_stored
            else column.dictionary.entries.take(pa.array(values, mask=nulls))
        )
    if type == kinds.BOOLEAN:
        return pa.array(values, type, mask=nulls)
    if kinds.is_decimal(type):
        values = np.stack([values, column.upper_words()], axis=1)
    else:
        with np.errstate(all="ignore"):  # under a null
            values = values.astype(_dtype_of(type), copy=False)
    validity = None if nulls is None else pa.py_buffer(np.packbits(~nulls, bitorder="little"))
    return pa.Array.from_buffers(type, len(column), [validity, pa.py_buffer(values.reshape(-1))])


def packed(column: Column) -> Column:
    """In the fewest bytes, for a column that is kept and scanned again and again."""
    if column.dictionary is not None and kinds.is_text(column.type):
        codes, distinct = column.dictionary.encoded()
        if column.is_plain and 4 * len(distinct) > len(column):
            column.dictionary.is_distinct = len(distinct) == len(column.dictionary)
            return column
        column = Column(column.type, codes[column.values], column.nulls, dictionary=distinct)
    if column.values.dtype.kind == "i" and column.high is None and not column.is_plain:
        low, high = column.bounds()
        dtype = next(
            x for x in (np.int8, np.int16, np.int32, np.int64) if np.iinfo(x).min <= low and high <= np.iinfo(x).max
        )
        column.values = column.values.astype(dtype)
    return column
