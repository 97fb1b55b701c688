"""All that a stream does to one batch of its source."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass

from lantern.queries import memory
from lantern.queries.columns import Table, concatenated
from lantern.queries.sieves import Sieve, Test, fields_of

Batch = Callable[[], Table]  # any thread may call it
Step = Callable[[Table], Table]
LARGE_FAN_OUT = 8
FIRST_JOINED, MOST_JOINED = 1 << 14, 1 << 20  # the rows that such joins give at once


@dataclass
class Work:
    """It can be pickled, with the tables that it joins."""

    fields: Mapping[str, str]
    tests: tuple[Test, ...]
    steps: tuple[Step, ...]
    names: tuple[str, ...]
    merge: Step | None  # shrinks the results of several batches, if they are partial states
    fan_out: float  # the rows that its joins may pass on for one
    most: int | None  # rows, after which it may stop

    def __post_init__(self) -> None:
        self.sieve = Sieve(self.tests)
        self.read = list(dict.fromkeys([*self.fields.values(), *(name for x in self.tests for name in fields_of(x))]))

    def __call__(self, batch: Batch) -> Table:
        def sifted() -> Table:
            return self.sieve.applied(batch()).named(self.fields)

        results, count = [], 0
        for piece in self._pieces_of(sifted()._replace(again=sifted)):
            results.append(self._through_steps(piece))
            if self.most is not None and (count := count + results[-1].length) >= self.most:
                break
        return self.merge(concatenated(results)) if self.merge and results[1:] else concatenated(results)

    def _pieces_of(self, table: Table) -> Iterator[Table]:
        """So that a join of many to many never holds all its rows, if a later step drops or folds them."""
        if self.fan_out < LARGE_FAN_OUT or not table.size:
            yield table
            return
        rows, start, joined = memory.first_rows(table.length) if table.rows is None else table.rows, 0, FIRST_JOINED
        while start < len(rows):
            stop = start + max(1, int(joined / self.fan_out))
            yield Table(table.columns, table.length, rows[start:stop])
            start, joined = stop, min(4 * joined, MOST_JOINED)

    def _through_steps(self, table: Table) -> Table:
        for step in self.steps:
            table = step(table)._replace(again=None)
        return table.named({name: name for name in self.names}).gathered()
