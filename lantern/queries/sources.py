"""Where a scan's rows come from."""

from __future__ import annotations

import functools
from collections.abc import Collection, Generator, Iterable, Iterator, Sequence

import numpy as np

from lantern.queries import kinds
from lantern.queries.columns import Column, Table
from lantern.queries.kinds import Types
from lantern.queries.sieves import Sieve
from lantern.queries.threads import results_of
from lantern.queries.work import Batch, Work

LEAST_BATCH = 1 << 14  # rows, below which another thread would not pay


class Source:
    types: Types
    label = "local data"
    reason: str | None = None  # why Spark runs the operator that gives its rows, if Spark does

    def description(self) -> str:
        return f"Spark runs {self.label}, since {self.reason}" if self.reason else f"Scan {self.label}"

    def refresh(self) -> None:
        """Called at the start of each run."""

    def partitions(self) -> Table:
        """A row for each, with the fields that are the same throughout it."""
        return Table({}, 1)

    def within(self, partitions: Collection[int]) -> Source:
        """With only these."""
        raise NotImplementedError

    def size(self) -> int:
        """About how many rows it has."""
        raise NotImplementedError

    def batches(self, fields: Sequence[str], sieve: Sieve, count: int) -> Iterable[Batch]:
        """At least one, in Spark's order. It may leave out rows that fail the sieve, which is applied afterwards.

        `count` says how many there should be, if the source does not have batches of its own.
        """
        raise NotImplementedError

    def local_results(self, work: Work, count: int) -> Generator[Table]:
        return results_of(functools.partial(work, batch) for batch in self.batches(work.read, work.sieve, count))

    def results(self, work: Work, count: int, is_cut_short: bool) -> Generator[Table]:
        """What the work makes of each batch, in order. A source may have a better place for it than this process."""
        return self.local_results(work, count)


def even_parts(length: int, count: int) -> Iterator[tuple[int, int]]:
    count = max(1, min(count, length // LEAST_BATCH))
    return ((length * n // count, length * (n + 1) // count) for n in range(count))


class Held(Source):
    """A table in memory."""

    def __init__(self, table: Table) -> None:
        self.table = table
        self.types = {name: column.type for name, column in table.columns.items()}

    def size(self) -> int:
        return self.table.length

    def batches(self, fields: Sequence[str], sieve: Sieve, count: int) -> list[Batch]:
        table = self.table.named({name: name for name in fields})
        return [functools.partial(table.slice, *part) for part in even_parts(table.length, count)]


class Counting(Source):
    """`spark.range`."""

    types, label = {"id": kinds.LONG}, "a range"
    MOST_ROWS = 1 << 20  # of a batch

    def __init__(self, numbers: range) -> None:
        self.numbers = numbers

    def size(self) -> int:
        return len(self.numbers)

    def batches(self, fields: Sequence[str], sieve: Sieve, count: int) -> Iterable[Batch]:
        def batch(start: int, stop: int) -> Table:
            values = np.arange(start, stop) * self.numbers.step + self.numbers.start
            return Table({name: Column(kinds.LONG, values) for name in fields}, stop - start)

        parts = even_parts(self.size(), max(count, self.size() // self.MOST_ROWS))
        return (functools.partial(batch, *part) for part in parts)
