"""Scans CSV files."""

from __future__ import annotations

import functools
import itertools
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from lantern.queries import kinds
from lantern.queries.arrow import column_of
from lantern.queries.columns import Table, concatenated
from lantern.queries.expressions import Expression
from lantern.queries.kinds import Type, Types
from lantern.queries.problems import Trouble
from lantern.queries.readers import lines, spellings
from lantern.queries.readers.lines import Piece
from lantern.queries.readers.listings import File, FileSource, Lister, no_rows, reading, repeated
from lantern.queries.readers.moments import moments
from lantern.queries.readers.tokens import Dialect, tokens_of, without_header
from lantern.queries.sieves import Sieve
from lantern.queries.sources import Batch

_BYTES_FOR_A_FIELD = 8


class Layout(NamedTuple):
    """What the schema and the options say of the files."""

    dialect: Dialect
    width: int
    has_header: bool
    mode: str  # PERMISSIVE, DROPMALFORMED or FAILFAST
    special_floats: Mapping[str, str]
    readings: Mapping[Type, Expression]  # of dates and timestamps


class Field(NamedTuple):
    place: int
    type: Type


class Csv(FileSource):
    def __init__(self, label: str, types: Types, lister: Lister, places: Mapping[str, int], layout: Layout) -> None:
        """`places` says where in a line each field is that is not a partition column."""
        super().__init__(label, types, lister)
        self._fields, self._layout = {name: Field(place, types[name]) for name, place in places.items()}, layout

    def refresh(self) -> None:
        super().refresh()
        if not all(lines.is_readable(file) for file, _ in self.listing.files):
            raise Trouble("the engine reads compressed CSV only from .gz files")

    def size(self) -> int:
        size = sum(lines.text_size(file) for file, _ in self.listing.files)
        return size // (_BYTES_FOR_A_FIELD * max(1, self._layout.width))

    def can_split(self, file: File) -> bool:
        return not lines.is_gzip(file)

    def batches(self, fields: Sequence[str], sieve: Sieve, count: int) -> list[Batch]:
        stored = {name: self._fields[name] for name in fields if name in self._fields}
        batches: list[Batch] = []
        for pieces in _merged(piece for split in self.splits(sieve) for piece in lines.pieces_of(split)):
            runs = [list(run) for _, run in itertools.groupby(pieces, lambda x: x.partition)]
            partitions = self.partition_values(fields, [run[0].partition for run in runs])
            batches.append(functools.partial(_batch, runs, stored, partitions, self._layout))
        return batches or [functools.partial(no_rows, {name: self.types[name] for name in fields})]


def _merged(pieces: Iterable[Piece]) -> Iterator[list[Piece]]:
    batch, size = list[Piece](), 0
    for piece in pieces:
        if batch and size + piece.size > lines.PIECE_BYTES:
            yield batch
            batch, size = [], 0
        batch.append(piece)
        size += piece.size
    if batch:
        yield batch


def _batch(runs: list[list[Piece]], fields: Mapping[str, Field], partitions: Table, layout: Layout) -> Table:
    """The pieces of each run belong to one partition."""
    tables = []
    for run in runs:
        text = b"".join(_rows_in(piece, layout) for piece in run)
        with reading(run[0].file):
            tables.append(_parsed(text, fields, layout))
    table = repeated(partitions, [x.length for x in tables])
    return table._replace(columns={**table.columns, **concatenated(tables).columns})


def _rows_in(piece: Piece, layout: Layout) -> bytes:
    with reading(piece.file):
        text = piece.read()
    if piece.start or not layout.has_header:
        return text
    if (rows := without_header(text, layout.dialect)) is None and piece.stop < piece.file.size:
        raise Trouble(f"{piece.file.path} has no header near its start")
    return rows or b""


def _parsed(text: bytes, fields: Mapping[str, Field], layout: Layout) -> Table:
    """Spark judges only the fields that are read, and their number only if all are."""
    tokens = tokens_of(text, layout.dialect, layout.width, [x.place for x in fields.values()])
    columns, is_malformed = {}, np.zeros(tokens.length, bool)
    if tokens.is_ragged is not None and len(fields) == layout.width:
        is_malformed |= tokens.is_ragged
    for (name, field), texts in zip(fields.items(), tokens.columns, strict=True):
        if (is_null := pc.equal(texts, layout.dialect.null)).true_count:
            texts = pc.if_else(is_null, None, texts)
        values = _converted(texts, field.type, layout)
        if values.null_count != texts.null_count:
            is_malformed |= pc.and_(values.is_null(), texts.is_valid()).to_numpy(zero_copy_only=False)
        columns[name] = column_of(values, field.type)
    table = Table(columns, tokens.length)
    if layout.mode == "PERMISSIVE" or not is_malformed.any():
        return table
    if layout.mode == "FAILFAST":
        raise Trouble("a CSV file has a malformed row")
    return table.take(np.flatnonzero(~is_malformed))


def can_parse(type: Type) -> bool:
    is_number = kinds.is_integer(type) or kinds.is_float(type) or kinds.is_decimal(type)
    return is_number or type in (kinds.STRING, kinds.BOOLEAN, kinds.DATE, kinds.TIMESTAMP, kinds.LOCAL_TIMESTAMP)


def _converted(texts: pa.Array, type: Type, layout: Layout) -> pa.Array:
    if kinds.is_integer(type):
        return spellings.integers(texts, type)
    if kinds.is_float(type):
        return spellings.floats(texts, type, layout.special_floats)
    if kinds.is_decimal(type):
        return spellings.decimals(texts, type)
    if type == kinds.BOOLEAN:
        return spellings.booleans(texts)
    return texts if type == kinds.STRING else moments(texts, type, layout.readings[type])
