"""Exact percentiles of frames."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
import pyarrow as pa

from lantern.queries import kinds, memory
from lantern.queries.arrow import column_of
from lantern.queries.columns import Column, gather
from lantern.queries.kinds import Type
from lantern.queries.sorting import order_of, sort_words
from lantern.queries.windows.layout import BYTES_FOR_A_ROW, Frame, Layout, Spans
from lantern.queries.windows.members import Members, untracked


def percentiles(
    layout: Layout, frame: Frame, name: str, type: Type, shares: Sequence[float], is_discrete: bool, descends: bool
) -> list[Column]:
    x, (spans, places) = untracked(layout, name), layout.spans(frame).distinct()
    spans, rows = spans.without_nulls(x)
    x, counts = Column(x.type, x.values[rows]), spans.stops - spans.starts
    memory.require_room(2 * BYTES_FOR_A_ROW * len(counts) * len(shares))
    sizes = counts[counts > 0]
    positions = np.maximum(np.ceil(np.outer(shares, sizes)) - 1, 0) if is_discrete else np.outer(shares, sizes - 1)
    ranks = np.stack([np.floor(positions), np.ceil(positions)]).astype(np.int32)
    chosen = _rows_at(ranks, Spans(*(each[counts > 0] for each in spans)), sort_words(x, descends))
    low, high = gather(x.values, chosen.astype(np.int32).reshape(-1)).reshape(ranks.shape)
    found = np.zeros((len(counts), len(shares)))
    with np.errstate(all="ignore"):
        found[counts > 0] = np.where(low == high, low, low + (positions - ranks[0]) * (high - low)).T
    if type == kinds.DOUBLE:
        return [Column(type, found.reshape(-1), counts == 0).take(places)]
    lists = column_of(pa.FixedSizeListArray.from_arrays(found.reshape(-1), len(shares)).cast(type), type)
    lists.nulls = counts == 0
    return [lists.take(places)]


def _rows_at(ranks: np.ndarray, spans: Spans, words: Sequence[np.ndarray]) -> np.ndarray:
    """The last axis of the ranks goes over the frames."""
    length = len(words[0])
    if (spans.stops - spans.starts).sum() > 4 * length:
        order = order_of(words, length)
        places = np.empty(length, np.int32)
        places[order] = memory.first_rows(length)
        return order[_select(places, spans, ranks)]
    members = Members.of(spans, memory.first_rows(length)).ordered(words)
    return members.rows[members.offsets()[:-1] + ranks]


def _select(numbers: np.ndarray, spans: Spans, ranks: np.ndarray) -> np.ndarray:
    """The numbers of these ranks, a bit at a time, as a wavelet matrix finds them. It takes O(n log n)."""
    (starts, stops), found = spans, np.zeros_like(ranks)
    for bit in reversed(range(len(numbers).bit_length())):
        is_low = numbers & 1 << bit == 0
        low_starts, low_stops = Spans(starts, stops).among(is_low)
        lows, all_lows = low_stops - low_starts, int(np.count_nonzero(is_low))
        is_high = ranks >= lows
        found, ranks = 2 * found + is_high, ranks - lows * is_high
        starts = np.where(is_high, all_lows + starts - low_starts, low_starts)
        stops = np.where(is_high, all_lows + stops - low_stops, low_stops)
        numbers = np.concatenate([numbers[is_low], numbers[~is_low]])
    return found
