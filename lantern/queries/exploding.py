"""A row for each element of an array, each entry of a map, or each of a number of copies."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa

from lantern.queries import memory
from lantern.queries.arrow import column_of
from lantern.queries.columns import Table
from lantern.queries.kinds import Types
from lantern.queries.nested import Runs
from lantern.queries.problems import TooLarge


@dataclass(frozen=True)
class Explosion:
    source: str
    outputs: Types
    has_position: bool  # as its first output
    has_fields: bool  # whether the fields of an element are outputs of their own
    is_outer: bool  # whether a row with no elements is kept, with nulls

    def __call__(self, table: Table) -> Table:
        source = table.columns[self.source]
        assert source.dictionary is not None
        runs = Runs.of(source.dictionary.entries).take(source.values)
        lengths = runs.lengths if source.nulls is None else np.where(source.nulls, 0, runs.lengths)
        runs = replace(runs, lengths=np.maximum(lengths, 1) if self.is_outer else lengths)
        if (count := int(runs.lengths.sum())) > memory.MOST_ROWS:
            raise TooLarge(f"it would hold a table of {count:,} rows")
        owners, positions = runs.owners(), runs.positions()
        missing = lengths[owners] == 0
        elements = runs.values.take(pa.array(runs.starts[owners] + positions, mask=missing))
        arrays = [
            *([pa.array(positions.astype(np.int32), mask=missing)] if self.has_position else []),
            *(elements.flatten() if self.has_fields else [elements]),
        ]
        added = {name: column_of(x, type) for (name, type), x in zip(self.outputs.items(), arrays, strict=True)}
        return Table({**table.take(owners).columns, **added}, count)


def replicated(counts: str, table: Table) -> Table:
    """Each row as many times as that column says, as for EXCEPT ALL."""
    times = table.columns[counts].values.clip(0)
    memory.require_room(8 * int(times.sum()))
    return table.take(np.repeat(np.arange(table.length), times))
