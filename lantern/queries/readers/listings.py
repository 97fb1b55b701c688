"""The files of a table, and the order in which Spark reads their parts."""

from __future__ import annotations

import contextlib
import copy
import functools
import os
import zlib
from collections.abc import Collection, Iterable, Iterator, Sequence
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from lantern.queries.arrow import column_of
from lantern.queries.columns import Table
from lantern.queries.kinds import Types
from lantern.queries.problems import Trouble
from lantern.queries.sieves import Sieve
from lantern.queries.sources import Source

_CLOSED_TOGETHER = 20_000_000  # nanoseconds between the last writes to a file and to its checksums


class File(NamedTuple):
    """One version of a file."""

    path: str
    size: int
    inode: int
    modified: int
    changed: int


def is_hidden(name: str) -> bool:
    return name.startswith(".") or (name.startswith("_") and "=" not in name)


def files_under(roots: Iterable[str]) -> dict[str, File]:
    found, paths = {}, list(roots)
    while paths:
        path = paths.pop()
        with contextlib.suppress(OSError):  # it is gone, or Spark will say why it cannot be listed
            if os.path.isdir(path):
                paths += [os.path.join(path, name) for name in os.listdir(path) if not is_hidden(name)]
            else:
                status = os.stat(path)
                found[path] = File(path, status.st_size, status.st_ino, status.st_mtime_ns, status.st_ctime_ns)
    return found


@contextlib.contextmanager
def reading(file: File) -> Iterator[None]:
    try:
        yield
    except MemoryError:
        raise
    except (OSError, EOFError, UnicodeError, zlib.error, pa.ArrowException) as error:
        raise Trouble(f"{file.path} cannot be read: {error}") from error


@functools.lru_cache(maxsize=4096)
def require_intact(file: File) -> None:
    """Hadoop keeps checksums beside each file that it writes, and refuses one that has been altered since."""
    folder, name = os.path.split(file.path)
    sums = os.path.join(folder, f".{name}.crc")
    if not os.path.exists(sums) or file.modified - os.stat(sums).st_mtime_ns < _CLOSED_TOGETHER:
        return
    with open(sums, "rb") as expected, open(file.path, "rb") as data:
        if expected.read(4) == b"crc\0":
            for chunk in iter(functools.partial(data.read, int.from_bytes(expected.read(4), "big")), b""):
                if zlib.crc32(chunk).to_bytes(4, "big") != expected.read(4):
                    raise Trouble(f"{file.path} does not match its checksums")


class Split(NamedTuple):
    """The bytes of a file that one of Spark's tasks starts its rows in."""

    file: File
    partition: int
    start: int
    stop: int


class Splitting(NamedTuple):
    """Spark's settings."""

    most_bytes: int
    cost_of_opening: int
    least_tasks: int


class Listing(NamedTuple):
    files: Sequence[tuple[File, int]]  # none is empty, and each has its row of `partitions`
    partitions: Table


class Lister:
    splitting: Splitting

    def current(self) -> Listing:
        raise NotImplementedError


class FileSource(Source):
    def __init__(self, label: str, types: Types, lister: Lister) -> None:
        self.label, self.types, self._lister = label, types, lister
        self.refresh()

    def refresh(self) -> None:
        self.listing = self._lister.current()

    @property
    def size_in_bytes(self) -> int:
        return sum(file.size for file, _ in self.listing.files)

    def partitions(self) -> Table:
        return self.listing.partitions

    def within(self, partitions: Collection[int]) -> Source:
        pruned = copy.copy(self)
        pruned.listing = self.listing._replace(files=[x for x in self.listing.files if x[1] in partitions])
        return pruned

    def can_split(self, file: File) -> bool:
        return True

    def splits(self, sieve: Sieve) -> list[Split]:
        """Longest first, as in Spark. Their length depends on the partitions that the query's own conditions leave."""
        most, cost, tasks = self._lister.splitting
        total = sum(file.size + cost for file, _ in self.listing.files)
        length = max(1, min(most, max(cost, total // tasks)))
        splits = [
            Split(file, partition, start, min(start + step, file.size))
            for file, partition in self._passing(sieve)
            for step in [length if self.can_split(file) else file.size]
            for start in range(0, file.size, step)
        ]
        return sorted(splits, key=lambda x: x.start - x.stop)

    def _passing(self, sieve: Sieve) -> Sequence[tuple[File, int]]:
        files, partitions = self.listing
        if not files or (rows := sieve.applied(partitions).rows) is None:
            return files
        kept = set(rows.tolist())
        return [x for x in files if x[1] in kept]

    def partition_values(self, fields: Sequence[str], partitions: Sequence[int]) -> Table:
        """A row for each of these partitions, with those of the fields that are partition columns."""
        table = self.listing.partitions
        return table.named({name: name for name in fields if name in table.columns}).take(np.array(partitions))


def repeated(values: Table, counts: Sequence[int]) -> Table:
    """Each row so many times."""
    if not values.columns:
        return Table({}, sum(counts))
    return values.take(np.repeat(np.arange(len(counts), dtype=np.int32), counts))


def no_rows(types: Types) -> Table:
    return Table({name: column_of(pa.nulls(0, type), type) for name, type in types.items()}, 0)
