"""What the footer of a Parquet file says."""

from __future__ import annotations

import functools
import itertools
import os
from typing import Any, NamedTuple

import pyarrow as pa
import pyarrow.parquet as pq

from lantern.queries import kinds
from lantern.queries.readers.listings import File, reading, require_intact
from lantern.queries.readers.thrift import without_annotations

_MAGIC = b"PAR1"
_INTEGERS = "INT32", "INT64"
_ARROWS_SCHEMA = b"ARROW:schema"


class Group(NamedTuple):
    rows: int
    middle: int  # the byte that decides which split has it


class Chunk(NamedTuple):
    """One leaf of one row group."""

    size: int  # in bytes, when decompressed
    length: int  # in values and nulls
    has_dictionary: bool


class Spread(NamedTuple):
    """The statistics of a chunk. Its bounds are integers as they are stored."""

    is_all_null: bool
    bounds: tuple[int, int] | None


def leaves_in(type: kinds.Type) -> int:
    if isinstance(type, pa.BaseExtensionType):
        return leaves_in(type.storage_type)
    return sum(leaves_in(type.field(n).type) for n in range(type.num_fields)) or 1


class Footer:
    """`schema` has the columns as the file declares them. With `metadata`, decimals are read as they are stored.

    Arrow would otherwise widen each one that is stored as an integer to 128 bits.
    """

    def __init__(self, data: bytes) -> None:
        self.metadata = _parsed(data)
        self.notes: dict[bytes, bytes] = self.metadata.metadata or {}
        if _ARROWS_SCHEMA in self.notes:  # Spark ignores it, so Arrow must not find it
            self.metadata = _parsed(data := _ARROWS_SCHEMA.lower().join(data.rsplit(_ARROWS_SCHEMA, 1)))
        self.schema: pa.Schema = self.opened(pa.BufferReader(b"")).schema_arrow
        self.first_leaves = [0, *itertools.accumulate(map(leaves_in, self.schema.types))]
        self.physical_types = [self.metadata.schema.column(n).physical_type for n in range(self.metadata.num_columns)]
        decimals = [leaf for leaf, x in zip(self.first_leaves, self.schema.types, strict=False) if kinds.is_decimal(x)]
        if narrow := {leaf for leaf in decimals if self.physical_types[leaf] in _INTEGERS}:
            self.metadata = _parsed(without_annotations(data, narrow))
        self._groups = [self.metadata.row_group(n) for n in range(self.metadata.num_row_groups)]
        self.groups = [Group(x.num_rows, _middle_of(x)) for x in self._groups]
        self._chunks: dict[int, list[Chunk]] = {}
        self._spreads: dict[int, list[Spread]] = {}

    def opened(self, source: Any, **options: Any) -> pq.ParquetReader:
        reader = pq.ParquetReader()
        reader.open(source, metadata=self.metadata, pre_buffer=False, coerce_int96_timestamp_unit="us", **options)
        return reader

    def chunks(self, leaf: int) -> list[Chunk]:
        if leaf not in self._chunks:
            columns = (group.column(leaf) for group in self._groups)
            self._chunks[leaf] = [
                Chunk(x.total_uncompressed_size, x.num_values, any("DICTIONARY" in name for name in x.encodings))
                for x in columns
            ]
        return self._chunks[leaf]

    def spreads(self, leaf: int) -> list[Spread]:
        if leaf not in self._spreads:
            self._spreads[leaf] = [_spread_of(group.column(leaf)) for group in self._groups]
        return self._spreads[leaf]


def _parsed(footer: bytes) -> pq.FileMetaData:
    reader = pq.ParquetReader()
    reader.open(pa.BufferReader(_MAGIC + footer + len(footer).to_bytes(4, "little") + _MAGIC))
    return reader.metadata


def _middle_of(group: pq.RowGroupMetaData) -> int:
    columns = [group.column(n) for n in range(group.num_columns)]
    if not columns:
        return 0
    start = min(columns[0].data_page_offset, columns[0].dictionary_page_offset or columns[0].data_page_offset)
    return start + sum(x.total_compressed_size for x in columns) // 2


def _spread_of(column: pq.ColumnChunkMetaData) -> Spread:
    if (found := column.statistics) is None:
        return Spread(False, None)
    bounds = None
    if found.has_min_max and column.physical_type in _INTEGERS:
        bounds = found.min_raw, found.max_raw
    elif found.has_min_max and found.logical_type.type == "DECIMAL":
        bounds = int.from_bytes(found.min_raw, "big", signed=True), int.from_bytes(found.max_raw, "big", signed=True)
    return Spread(found.has_null_count and found.null_count == column.num_values, bounds)


@functools.lru_cache(maxsize=4096)
def footer_of(file: File) -> Footer:
    with reading(file), open(file.path, "rb") as stream:
        require_intact(file)
        stream.seek(-8, os.SEEK_END)
        length = int.from_bytes(stream.read(4), "little")
        if stream.read() != _MAGIC or length + 12 > file.size:
            raise OSError("it does not end with a Parquet footer")
        stream.seek(-8 - length, os.SEEK_END)
        return Footer(stream.read(length))
