"""Spark's order: NaN is greatest, -0.0 equals 0.0, and strings go by their bytes."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

import numpy as np
import pyarrow.compute as pc

from lantern.queries import kinds, memory
from lantern.queries.columns import Column, Table
from lantern.queries.nested_order import float_order
from lantern.queries.plans import Ordering


def sort_words(column: Column, descends: bool = False, nulls_first: bool = True) -> list[np.ndarray]:
    """Integers that order the rows, the most significant first. Rows are equal just if all of these are."""
    words = [column.values]
    if column.dictionary is not None:
        used = column.compacted(1)
        assert used.dictionary is not None
        words = [pc.rank(used.dictionary.keys, tiebreaker="dense").to_numpy().view(np.int64)[used.values]]
    elif kinds.is_float(column.type):
        words = [float_order(column.values)]
    elif column.high is not None:
        words = [column.high, column.values ^ -(2**63)]
    words = [~x if descends else x for x in words]
    if column.nulls is None:
        return words
    return [column.nulls ^ nulls_first, *(np.where(column.nulls, 0, x) for x in words)]


def order_of(words: Sequence[np.ndarray], length: int) -> np.ndarray:
    """Equal rows keep their order. With a row's place in them keys differ, so the quickest sort will do."""
    memory.require_room(40 * length)
    places, order = (length - 1).bit_length(), None
    for digits in _digits_of(words, 63 - places) if length else ():
        packed = (digits if order is None else digits[order]) << places | np.arange(length)
        packed.sort()
        packed &= (1 << places) - 1
        order = packed if order is None else order[packed]
    return np.arange(length) if order is None else order


def _digits_of(words: Sequence[np.ndarray], room: int) -> Iterator[np.ndarray]:
    """The bits in which the rows differ, `room` at a time, and the least significant first."""
    digits, used = np.zeros(1, np.int64), 0
    for x in reversed(words):
        low = int(x.min())
        rest, width, done = x.astype(np.int64) - low, (int(x.max()) - low).bit_length(), 0
        while taken := min(width - done, room - used):
            digits = digits | (rest if taken == width else rest >> done & (1 << taken) - 1) << used
            done, used = done + taken, used + taken
            if used == room:
                yield digits
                digits, used = np.zeros(1, np.int64), 0
    if used:
        yield digits


def sorted_table(table: Table, order: Sequence[Ordering], limit: int | None = None) -> Table:
    table = table.gathered()
    if limit is not None and 4 * limit < table.length:
        table = table.take(_contenders(sort_words(table.columns[order[0].name], *order[0][1:]), limit))
    words = [x for name, *direction in order for x in sort_words(table.columns[name], *direction)]
    return table.take(order_of(words, table.length)[:limit])


def _contenders(words: list[np.ndarray], limit: int) -> np.ndarray:
    """The rows that could be among the first."""
    is_ahead, is_tied = np.zeros(len(words[0]), bool), np.ones(len(words[0]), bool)
    for x in words:
        edge = np.partition(x[is_tied], room := max(0, limit - 1 - int(is_ahead.sum())))[room]
        is_ahead |= is_tied & (x < edge)
        is_tied &= x == edge
    return np.flatnonzero(is_ahead | is_tied)
