"""Aggregate functions that go through all the values of each frame. Frames that are equal are computed once."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from lantern.queries import kinds, memory
from lantern.queries.arrow import array_of, column_of
from lantern.queries.columns import Column
from lantern.queries.kinds import Type
from lantern.queries.plans import Ordering
from lantern.queries.problems import NotNative, TooLarge, Trouble
from lantern.queries.sorting import order_of, sort_words
from lantern.queries.windows.layout import BYTES_FOR_A_ROW, Frame, Layout, Spans, run_beginnings


class Members(NamedTuple):
    """Pairs of a frame and one of its rows, in the order of the frames."""

    frames: np.ndarray
    rows: np.ndarray
    frame_count: int

    @staticmethod
    def of(spans: Spans, rows: np.ndarray) -> Members:
        lengths = spans.stops - spans.starts
        if (total := int(lengths.sum())) > memory.MOST_ROWS:
            raise TooLarge(f"its frames hold {total:,} values")
        memory.require_room(BYTES_FOR_A_ROW * total)
        places = np.arange(total) + np.repeat(spans.stops - np.cumsum(lengths), lengths)
        return Members(np.repeat(memory.first_rows(len(lengths)), lengths), rows[places], len(lengths))

    def only(self, chosen: np.ndarray) -> Members:
        return Members(self.frames[chosen], self.rows[chosen], self.frame_count)

    def ordered(self, words: Sequence[np.ndarray]) -> Members:
        return self.only(order_of([self.frames, *(x[self.rows] for x in words)], len(self.rows)))

    def distinct(self, words: Sequence[np.ndarray]) -> tuple[Members, np.ndarray]:
        """In order, and how often each occurs."""
        ordered = self.ordered(words)
        firsts = np.flatnonzero(run_beginnings([ordered.frames, *(x[ordered.rows] for x in words)], len(self.rows)))
        return ordered.only(firsts), np.diff(firsts, append=len(self.rows))

    def offsets(self) -> np.ndarray:
        return np.append(0, np.cumsum(np.bincount(self.frames, minlength=self.frame_count))).astype(np.int32)

    def values(self, x: Column) -> pa.Array:
        if x.dictionary is not None:
            memory.require_room(len(self.rows) * x.dictionary.entries.nbytes // len(x.dictionary))
        return array_of(x.take(self.rows))


def untracked(layout: Layout, name: str) -> Column:
    if (x := layout.table.columns[name]).origins is not None:
        raise NotNative("a derivative cannot pass through a function of all the values of a group")
    return x


def _members(layout: Layout, frame: Frame, x: Column, keeps_nulls: bool = False) -> tuple[Members, np.ndarray]:
    """Also the frame of each row."""
    spans, places = layout.spans(frame).distinct()
    return Members.of(*((spans, memory.first_rows(len(x))) if keeps_nulls else spans.without_nulls(x))), places


def _without_negative_zero(x: Column) -> Column:
    with np.errstate(all="ignore"):
        return replace(x, values=x.values + 0.0) if kinds.is_float(x.type) else x


def listed(layout: Layout, frame: Frame, name: str, type: Type, is_distinct: bool, keeps_nulls: bool) -> list[Column]:
    members, places = _members(layout, frame, x := untracked(layout, name), keeps_nulls)
    if is_distinct:
        members, x = members.distinct(sort_words(x))[0], _without_negative_zero(x)
    lists = pa.ListArray.from_arrays(members.offsets(), members.values(x).cast(type.value_type), type)
    return [column_of(lists, type).take(places)]


def joined(
    layout: Layout, frame: Frame, name: str, separator: str | bytes, is_distinct: bool, order: Sequence[Ordering]
) -> list[Column]:
    members, places = _members(layout, frame, x := layout.table.columns[name])
    if is_distinct:
        members = members.distinct(sort_words(x))[0]
    if order:
        columns = layout.table.columns
        members = members.ordered([y for key in order for y in sort_words(columns[key.name], key[1], key[2])])
    offsets = members.offsets()
    lists = pa.ListArray.from_arrays(offsets, members.values(x))
    texts = column_of(pc.binary_join(lists, pa.scalar(separator, x.type)), x.type)
    return [replace(texts, nulls=np.diff(offsets) == 0).take(places)]


def commonest(layout: Layout, frame: Frame, name: str, prefers: str | None) -> list[Column]:
    """In a tie it `prefers` the "least" or the "greatest" value."""
    members, places = _members(layout, frame, x := untracked(layout, name))
    members, counts = members.distinct(sort_words(x, descends=prefers == "greatest"))
    most = np.zeros(members.frame_count, np.int64)
    np.maximum.at(most, members.frames, counts)
    best = members.only(counts == most[members.frames])
    firsts = best.only(run_beginnings([best.frames], len(best.rows)))
    if prefers is None and len(firsts.rows) < len(best.rows):
        raise Trouble("`mode` has a tie, which the order of Spark's hash table decides")
    rows = np.full(members.frame_count, -1, np.int32)
    rows[firsts.frames] = firsts.rows
    return [_without_negative_zero(x).take(rows[places], may_miss=True)]
