"""Tables as the engine holds them: a vector of numbers for each column."""

from __future__ import annotations

import functools
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from lantern.queries import _kernels, memory
from lantern.queries.kinds import Type, is_flat
from lantern.queries.nested_order import ordered_bytes

SPARSE_USE = 8  # a dictionary with so many entries for each row is mostly unused


class Dictionary:
    """The values that a coded column refers to. It is never empty, so that a null row can refer to the first."""

    def __init__(self, entries: pa.Array, is_distinct: bool = False) -> None:
        self.entries = entries if len(entries) else pa.nulls(1, entries.type)
        self.is_distinct = is_distinct

    def __len__(self) -> int:
        return len(self.entries)

    @functools.cached_property
    def keys(self) -> pa.Array:
        """Strings or bytes that compare as the entries do."""
        return self.entries if is_flat(self.entries.type) else ordered_bytes(self.entries)

    @functools.cached_property
    def texts(self) -> tuple[np.ndarray, np.ndarray]:
        return offsets_and_bytes(self.keys)

    def hashes(self) -> np.ndarray:
        _kernels.hash_texts(found := memory.empty(len(self), np.int64), *self.texts)
        return found

    def encoded(self) -> tuple[np.ndarray, Dictionary]:
        """The distinct entries, and where each entry is among them."""
        if self.is_distinct:
            return memory.first_rows(len(self)), self
        found = self.keys.dictionary_encode(null_encoding="encode")
        codes, distinct = found.indices.to_numpy(), found.dictionary
        if self.keys is not self.entries:
            distinct = self.entries.take(np.unique(codes, return_index=True)[1])
        return codes, Dictionary(distinct, is_distinct=True)


def offsets_and_bytes(texts: pa.Array) -> tuple[np.ndarray, np.ndarray]:
    _, offsets, data = texts.buffers()
    return np.frombuffer(offsets, np.int64, len(texts) + 1, 8 * texts.offset), np.frombuffer(data or b"\0", np.uint8)


@dataclass(eq=False)
class Column:
    """`values` are booleans, floats, or signed integers of any width. Those of a null row mean nothing."""

    type: Type
    values: np.ndarray
    nulls: np.ndarray | None = None
    high: np.ndarray | None = None  # the upper 64 bits of decimals, if some value needs them
    dictionary: Dictionary | None = None
    is_plain: bool = False  # whether each row has the entry of its own number
    known_bounds: tuple[int, int] | None = None  # they need not be tight
    origins: np.ndarray | None = None  # under a derivative, the place of each value's adjoint; 0 is nobody's

    def __len__(self) -> int:
        return len(self.values)

    def bounds(self) -> tuple[int, int]:
        if self.known_bounds is None:
            self.known_bounds = (int(self.values.min()), int(self.values.max())) if len(self) else (0, 0)
        return self.known_bounds

    def _mapped(self, change: Callable[[np.ndarray], np.ndarray]) -> Column:
        nulls, high, origins = (x if x is None else change(x) for x in (self.nulls, self.high, self.origins))
        return Column(self.type, change(self.values), nulls, high, self.dictionary, False, self.known_bounds, origins)

    def slice(self, start: int, stop: int) -> Column:
        part = self._mapped(lambda x: x[start:stop])
        if self.is_plain and self.dictionary:
            part.values, part.is_plain, part.known_bounds = memory.first_rows(len(part)), True, None
            part.dictionary = Dictionary(self.dictionary.entries[start:stop], self.dictionary.is_distinct)
        return part

    def take(self, rows: np.ndarray, may_miss: bool = False) -> Column:
        """If it `may_miss`, a negative row gives a null."""
        taken = self._mapped(lambda x: gather(x, rows))
        if may_miss:
            taken.nulls = rows < 0 if taken.nulls is None else taken.nulls | (rows < 0)
            taken.known_bounds = None
        return taken

    def compacted(self, sparse_use: int = SPARSE_USE) -> Column:
        """With only the entries that it uses, if it uses few."""
        if self.dictionary is None or len(self.dictionary) <= sparse_use * len(self) + 1:
            return self
        used, codes = np.unique(self.values, return_inverse=True)
        dictionary = Dictionary(self.dictionary.entries.take(used), self.dictionary.is_distinct)
        return Column(self.type, codes.astype(self.values.dtype), self.nulls, dictionary=dictionary)

    def upper_words(self) -> np.ndarray:
        return self.values.astype(np.int64) >> 63 if self.high is None else self.high

    def narrowed(self) -> Column:
        """With no upper words, unless some value needs its own."""
        if self.high is not None:
            fits = self.high == self.values >> 63
            if np.all(fits if self.nulls is None else fits | self.nulls):
                self.high = None
        return self


def gather(values: np.ndarray, rows: np.ndarray) -> np.ndarray:
    _kernels.gather(found := memory.empty(len(rows), values.dtype), values, rows)
    return found


class Table(NamedTuple):
    columns: Mapping[str, Column]
    length: int  # of the columns
    rows: np.ndarray | None = None  # those that belong to it, if not all do
    again: Callable[[], Table] | None = None  # reads it from its source, so that a gradient need not keep it

    @property
    def size(self) -> int:
        return self.length if self.rows is None else len(self.rows)

    def take(self, rows: np.ndarray) -> Table:
        rows = np.ascontiguousarray(rows, np.int32)
        return Table({name: column.take(rows) for name, column in self.columns.items()}, len(rows))

    def slice(self, start: int, stop: int) -> Table:
        start, stop = min(start, self.length), min(stop, self.length)
        if stop - start == self.length:
            return self
        return Table({name: column.slice(start, stop) for name, column in self.columns.items()}, stop - start)

    def gathered(self) -> Table:
        if self.rows is None:
            return self
        return self._replace(rows=None) if len(self.rows) == self.length else self.take(self.rows)

    def named(self, names: Mapping[str, str]) -> Table:
        """`names` gives the old name of each new column."""
        return Table({new: self.columns[old] for new, old in names.items()}, self.length, self.rows)


def concatenated(tables: Sequence[Table]) -> Table:
    """They hold all their rows, and have the same columns."""
    if len(tables) == 1:
        return tables[0]
    columns = {name: _concatenated([table.columns[name] for table in tables]) for name in tables[0].columns}
    return Table(columns, sum(table.length for table in tables))


def _concatenated(parts: list[Column]) -> Column:
    whole = Column(parts[0].type, parts[0].values, dictionary=parts[0].dictionary)
    if any(part.dictionary is not whole.dictionary for part in parts):
        whole.values, whole.dictionary, whole.is_plain = _with_one_dictionary(parts)
    else:
        whole.values = memory.joined([part.values for part in parts])
        if all(known := [part.known_bounds for part in parts]):
            whole.known_bounds = min(x[0] for x in known if x), max(x[1] for x in known if x)
    if any(part.nulls is not None for part in parts):
        whole.nulls = memory.joined([np.zeros(len(x), bool) if x.nulls is None else x.nulls for x in parts])
    if any(part.high is not None for part in parts):
        whole.high = memory.joined([part.upper_words() for part in parts])
        whole.values = whole.values.astype(np.int64, copy=False)
    if any(part.origins is not None for part in parts):
        whole.origins = memory.joined([np.zeros(len(x), np.int64) if x.origins is None else x.origins for x in parts])
    return whole


def _with_one_dictionary(parts: list[Column]) -> tuple[np.ndarray, Dictionary, bool]:
    entries, codes, start = [], [], 0
    is_plain = True
    for part in parts:
        assert part.dictionary is not None
        if len(part.dictionary) < len(part):
            entries.append(part.dictionary.entries)
            codes.append(part.values.astype(np.int32) + start)
            is_plain = False
        else:
            entries.append(
                part.dictionary.entries[: len(part)] if part.is_plain else part.dictionary.entries.take(part.values)
            )
            codes.append(memory.first_rows(len(part)) + start)
        start += len(entries[-1])
    memory.require_room(sum(each.nbytes for each in entries))
    return memory.joined(codes), Dictionary(pa.concat_arrays(entries)), is_plain
