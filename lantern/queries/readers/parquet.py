"""Scans Parquet files."""

from __future__ import annotations

import functools
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

import pyarrow as pa

from lantern.queries import kinds
from lantern.queries.arrow import column_of
from lantern.queries.columns import Column, Table, concatenated
from lantern.queries.kinds import Type, Types
from lantern.queries.problems import Trouble
from lantern.queries.readers.conforming import Conformer, Reading, Rules
from lantern.queries.readers.cursors import Cursor
from lantern.queries.readers.footers import Footer, footer_of
from lantern.queries.readers.listings import File, FileSource, Lister, Split, no_rows, reading, repeated
from lantern.queries.sieves import Entries, Sieve, fields_of
from lantern.queries.sources import Batch

ENOUGH_ROWS = 100_000  # smaller row groups share a batch
_ENOUGH_BATCHES = 16  # past these, batches grow, since each has a fixed cost
MOST_BYTES = 48 << 20  # of a batch, roughly; a larger row group is cut into pieces
_PIECES_IN_MOST = 4
_MOST_FILES = 64  # of a batch
_SAMPLED_FILES, _GLANCED_ROWS = 8, 4096
_BYTES_FOR_A_VALUE = 8
_BYTES_FOR_A_LENGTH = 4  # which each text takes at least, unless a dictionary has it


class Field(NamedTuple):
    name: str  # in the files
    type: Type
    rules: Rules


@functools.lru_cache(maxsize=4096)
def _conformer_of(file: File, rules: Rules) -> Conformer:
    return Conformer(footer_of(file), rules)


@functools.lru_cache(maxsize=4096)
def _reading_of(file: File, field: Field) -> Reading | None:
    return _conformer_of(file, field.rules).column(field.name, field.type)


class Part(NamedTuple):
    """Some row groups of a file, or a piece of one."""

    file: File
    partition: int
    groups: tuple[int, ...]
    rows: int
    size: int  # in bytes, once it is read
    piece: int = 0
    cursors: Mapping[Field, Cursor[pa.Array]] | None = None


class Parquet(FileSource):
    def __init__(self, label: str, types: Types, lister: Lister, names: Mapping[str, str], rules: Rules) -> None:
        """`names` gives the files' name for each field that is not a partition column."""
        super().__init__(label, types, lister)
        self._fields = {field: Field(name, types[field], rules) for field, name in names.items()}

    def size(self) -> int:
        files = [file for file, _ in self.listing.files]
        sample = files[:: len(files) // _SAMPLED_FILES + 1]
        try:
            rows = sum(footer_of(file).metadata.num_rows for file in sample)
        except Trouble:  # the scan may never come to that file
            return self.size_in_bytes // (_BYTES_FOR_A_VALUE * max(1, len(self.types)))
        return rows * self.size_in_bytes // max(1, sum(file.size for file in sample))

    def batches(self, fields: Sequence[str], sieve: Sieve, count: int) -> list[Batch]:
        stored = {name: self._fields[name] for name in fields if name in self._fields}
        parts = [part for split in self.splits(sieve) for part in _parts_of(split, stored, sieve)]
        return [
            functools.partial(_batch, each, stored, self.partition_values(fields, [x.partition for x in each]), sieve)
            for each in _merged(parts)
        ] or [functools.partial(no_rows, {name: self.types[name] for name in fields})]


def _parts_of(split: Split, fields: Mapping[str, Field], sieve: Sieve) -> Iterator[Part]:
    """Of the row groups that some row may pass in."""
    file, footer = split.file, footer_of(split.file)
    with reading(file):
        readings = {name: _reading_of(file, field) for name, field in fields.items()}
        chunks = [footer.chunks(leaf) for x in readings.values() if x for leaf in x.leaves]
        required = _never_null(sieve) & fields.keys()
        for number, (rows, middle) in enumerate(footer.groups):
            if not rows or not split.start <= min(middle, file.size - 1) < split.stop:
                continue
            if not all(_may_pass(footer, number, name, fields[name], readings[name], sieve) for name in required):
                continue
            size = rows * _BYTES_FOR_A_VALUE
            size += sum(max(x[number].size, _BYTES_FOR_A_VALUE * x[number].length) for x in chunks)
            whole = Part(file, split.partition, (number,), rows, size)
            yield from [whole] if size <= MOST_BYTES else _pieces_of(whole, fields)


def _never_null(sieve: Sieve) -> set[str]:
    return {name for x in sieve.tests if not (isinstance(x, Entries) and x.passes_null) for name in fields_of(x)}


def _may_pass(footer: Footer, group: int, name: str, field: Field, found: Reading | None, sieve: Sieve) -> bool:
    if found is None:
        return False
    if pa.types.is_nested(field.type):
        return True
    is_all_null, bounds = footer.spreads(found.leaves[0])[group]
    return not is_all_null and (bounds is None or not found.keeps_numbers or sieve.may_pass(name, *bounds))


def _pieces_of(whole: Part, fields: Mapping[str, Field]) -> list[Part]:
    """Each column has its own cursor, so that several threads can decode the group."""
    step = max(1, whole.rows * MOST_BYTES // (whole.size * _PIECES_IN_MOST))
    starts = range(0, whole.rows, step)
    cursors = {x: Cursor(functools.partial(_streamed, whole, x, step), len(starts)) for x in fields.values()}
    return [
        whole._replace(rows=min(step, whole.rows - start), size=MOST_BYTES, piece=n, cursors=cursors)
        for n, start in enumerate(starts)
    ]


def _merged(parts: list[Part]) -> Iterator[list[Part]]:
    enough = max(ENOUGH_ROWS, min(4 * ENOUGH_ROWS, sum(part.rows for part in parts) // _ENOUGH_BATCHES))
    batch, rows, size = list[Part](), 0, 0
    for part in parts:
        if batch and (rows >= enough or size + part.size > MOST_BYTES or len(batch) >= _MOST_FILES):
            yield batch
            batch, rows, size = [], 0, 0
        rows, size = rows + part.rows, size + part.size
        if batch and batch[-1].file == part.file:
            last = batch.pop()
            part = last._replace(groups=last.groups + part.groups, rows=last.rows + part.rows)
        batch.append(part)
    if batch:
        yield batch


def _batch(parts: list[Part], fields: Mapping[str, Field], partitions: Table, sieve: Sieve) -> Table:
    """The tested columns come first, since the others are not needed if no row passes."""
    table = repeated(partitions, [part.rows for part in parts])
    tested = {name for test in sieve.tests for name in fields_of(test)}
    first = {name: field for name, field in fields.items() if name in tested}
    rest = {name: field for name, field in fields.items() if name not in tested}
    table = table._replace(columns={**table.columns, **_columns(parts, first)})
    if first and rest and not parts[0].cursors and _is_all_dropped(table, sieve):
        return no_rows({name: x.type for group in (table.columns, rest) for name, x in group.items()})
    return table._replace(columns={**table.columns, **_columns(parts, rest)})


def _is_all_dropped(table: Table, sieve: Sieve) -> bool:
    """The scan applies the sieve again, so a glance at the first rows should settle it if it can."""
    return not sieve.applied(table.slice(0, _GLANCED_ROWS)).size and not sieve.applied(table).size


def _columns(parts: list[Part], fields: Mapping[str, Field]) -> dict[str, Column]:
    if not fields:
        return {}
    found = zip(*(_arrays(part, list(fields.values())) for part in parts), strict=True)
    return {
        name: _joined([array for arrays in each for array in arrays], field.type)
        for (name, field), each in zip(fields.items(), found, strict=True)
    }


def _joined(arrays: list[pa.Array], type: Type) -> Column:
    if all(x.type == arrays[0].type for x in arrays):
        return column_of(pa.chunked_array(arrays), type)
    return concatenated([Table({"": column_of(x, type)}, len(x)) for x in arrays]).columns[""]


def _arrays(part: Part, fields: list[Field]) -> list[list[pa.Array]]:
    """The chunks of each field."""
    with reading(part.file):
        present = {x: found for x in fields if (found := _reading_of(part.file, x))}
        if part.cursors is None:
            with pa.OSFile(part.file.path) as source:
                reader = footer_of(part.file).opened(source, read_dictionary=_coded_leaves(part, present))
                stored = {
                    x: reader.read_row_groups(part.groups, found.leaves, use_threads=False).column(0).chunks
                    for x, found in present.items()
                }
        else:
            stored = {x: [part.cursors[x].item(part.piece)] for x in present}
        if any(sum(map(len, chunks)) != part.rows for chunks in stored.values()):
            raise OSError("it has other rows than its footer says")
        return [
            list(map(present[x].convert, stored[x])) if x in present else [pa.nulls(part.rows, x.type)] for x in fields
        ]


def _coded_leaves(part: Part, readings: Mapping[Field, Reading]) -> list[int]:
    """Those whose dictionaries are worth keeping. Arrow would hash each text of a chunk that has outgrown its own."""
    footer = footer_of(part.file)

    def is_coded(leaf: int) -> bool:
        chunks = [footer.chunks(leaf)[group] for group in part.groups]
        is_small = all(x.has_dictionary and x.size < _BYTES_FOR_A_LENGTH * x.length for x in chunks)
        return is_small and footer.physical_types[leaf] == "BYTE_ARRAY"

    return [x.leaves[0] for field, x in readings.items() if kinds.is_text(field.type) and is_coded(x.leaves[0])]


def _streamed(whole: Part, field: Field, rows: int) -> Iterator[pa.Array]:
    found = _reading_of(whole.file, field)
    assert found is not None
    with pa.OSFile(whole.file.path) as source:
        coded = _coded_leaves(whole, {field: found})
        reader = footer_of(whole.file).opened(source, read_dictionary=coded, buffer_size=1 << 18)
        for batch in reader.iter_batches(rows, whole.groups, found.leaves, use_threads=False):
            yield batch.column(0)
