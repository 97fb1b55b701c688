"""Spark's order: NaN is greatest, -0.0 equals 0.0, and strings go by their bytes."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
import pyarrow.compute as pc

from lantern.queries import kinds, memory
from lantern.queries.columns import Column, Table
from lantern.queries.plans import Ordering


def sort_words(column: Column, descends: bool = False, nulls_first: bool = True) -> list[np.ndarray]:
    """Integers that order the rows, the most significant first. Rows are equal just if all of these are."""
    words = [column.values]
    if column.dictionary is not None:
        used = column.compacted(1)
        assert used.dictionary is not None
        words = [pc.rank(used.dictionary.entries, tiebreaker="dense").to_numpy().view(np.int64)[used.values]]
    elif kinds.is_float(column.type):
        with np.errstate(all="ignore"):
            bits = np.where(np.isnan(column.values), np.nan, column.values.astype(np.float64) + 0.0).view(np.int64)
        words = [bits ^ (bits >> 63 & 2**63 - 1)]
    elif column.high is not None:
        words = [column.high, column.values ^ -(2**63)]
    words = [~x if descends else x for x in words]
    if column.nulls is None:
        return words
    return [column.nulls ^ nulls_first, *(np.where(column.nulls, 0, x) for x in words)]


def order_of(words: Sequence[np.ndarray], length: int) -> np.ndarray:
    """Equal rows keep their order."""
    memory.require_room(24 * length)
    places = (length - 1).bit_length()
    ranges = [(int(x.min()), int(x.max())) for x in words] if length else []
    widths = [(high - low).bit_length() for low, high in ranges]
    if not ranges or sum(widths) + places > 63:
        return np.lexsort(words[::-1]) if words else np.arange(length)
    packed = np.zeros(length, np.int64)  # with the row's number in them, they differ, so the quickest sort will do
    for x, (low, _), width in zip(words, ranges, widths, strict=True):
        packed = packed << width | x.astype(np.int64) - low
    return np.sort(packed << places | np.arange(length)) & (1 << places) - 1


def sorted_table(table: Table, order: Sequence[Ordering], limit: int | None = None) -> Table:
    table = table.gathered()
    if limit is not None and 4 * limit < table.length:
        table = table.take(_contenders(sort_words(table.columns[order[0].name], *order[0][1:]), limit))
    words = [x for name, *direction in order for x in sort_words(table.columns[name], *direction)]  # type: ignore[arg-type]
    return table.take(order_of(words, table.length)[:limit])


def _contenders(words: list[np.ndarray], limit: int) -> np.ndarray:
    """The rows that could be among the first."""
    is_ahead, is_tied = np.zeros(len(words[0]), bool), np.ones(len(words[0]), bool)
    for x in words:
        edge = np.partition(x[is_tied], room := max(0, limit - 1 - np.count_nonzero(is_ahead)))[room]
        is_ahead |= is_tied & (x < edge)
        is_tied &= x == edge
    return np.flatnonzero(is_ahead | is_tied)
