"""Arrow's lists and maps as runs of one flat array, which NumPy can work on without a loop over the rows."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa

from lantern.queries import memory
from lantern.queries.by_value import marks_of


@dataclass(frozen=True, eq=False)
class Runs:
    """A null has no elements."""

    starts: np.ndarray
    lengths: np.ndarray
    nulls: np.ndarray
    values: pa.Array  # of a map, structs of a key and a value

    @staticmethod
    def of(lists: Any, count: int = 1) -> Runs:
        """A literal stands for `count` rows, which share its elements."""
        if isinstance(lists, pa.Scalar):
            return Runs.of(pa.repeat(lists, 1)).take(np.zeros(count, np.intp))
        offsets, nulls = lists.offsets.to_numpy().astype(np.int64), marks_of(lists.is_null())
        values = lists.values[offsets[0] : offsets[-1]]
        return Runs(offsets[:-1] - offsets[0], np.where(nulls, 0, np.diff(offsets)), nulls, values)

    def take(self, rows: np.ndarray) -> Runs:
        return Runs(self.starts[rows], self.lengths[rows], self.nulls[rows], self.values)

    def owners(self) -> np.ndarray:
        """The row of each element."""
        memory.require_room(8 * int(self.lengths.sum()))
        return np.repeat(np.arange(len(self.lengths)), self.lengths)

    def positions(self) -> np.ndarray:
        """Of each element in its row."""
        return np.arange(self.lengths.sum()) - np.repeat(self.lengths.cumsum() - self.lengths, self.lengths)

    def elements(self) -> pa.Array:
        """Row after row."""
        if self.lengths.sum() == len(self.values) and np.array_equal(self.starts, self.lengths.cumsum() - self.lengths):
            return self.values
        return self.values.take(self.starts[self.owners()] + self.positions())

    def at(self, positions: np.ndarray) -> pa.Array:
        """One element of each row, or null if it has none there."""
        return self.values.take(pa.array(self.starts + positions, mask=(positions < 0) | (positions >= self.lengths)))

    def count(self, marks: np.ndarray) -> np.ndarray:
        """Of the marked elements in each row."""
        return np.bincount(self.owners()[marks], minlength=len(self.lengths))

    def holding(self, elements: pa.Array) -> pa.Array:
        """Lists as long as these, of other elements."""
        return lists_of(self.lengths, elements, self.nulls)

    def only(self, marks: np.ndarray) -> pa.Array:
        return lists_of(self.count(marks), self.elements().filter(marks), self.nulls)


def lists_of(lengths: np.ndarray, elements: pa.Array, nulls: np.ndarray | None = None) -> pa.Array:
    offsets = pa.array(np.append(0, lengths.cumsum())).cast(pa.int32())
    return pa.ListArray.from_arrays(
        offsets, elements, mask=pa.array(nulls) if nulls is not None and nulls.any() else None
    )
