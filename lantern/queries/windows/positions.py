"""The window functions that depend only on where rows are: ranks, and the values of other rows."""

from __future__ import annotations

import numpy as np

from lantern.queries import kinds, memory
from lantern.queries.columns import Column, gather
from lantern.queries.windows.layout import Frame, Layout


def row_number(layout: Layout) -> list[Column]:
    return [Column(kinds.INT, memory.first_rows(layout.length) - layout.partitions.starts + 1)]


def rank(layout: Layout) -> list[Column]:
    return [Column(kinds.INT, layout.peers.starts - layout.partitions.starts + 1)]


def dense_rank(layout: Layout) -> list[Column]:
    groups = np.cumsum(layout.begins_peers, dtype=np.int32)
    return [Column(kinds.INT, groups - groups[layout.partitions.starts] + 1)]


def percent_rank(layout: Layout) -> list[Column]:
    starts, stops = layout.partitions
    return [Column(kinds.DOUBLE, (layout.peers.starts - starts) / np.maximum(stops - starts - 1, 1))]


def cume_dist(layout: Layout) -> list[Column]:
    starts, stops = layout.partitions
    return [Column(kinds.DOUBLE, (layout.peers.stops - starts) / (stops - starts))]


def ntile(layout: Layout, buckets: int) -> list[Column]:
    """The first buckets each take one of the rows that are left over."""
    starts, stops = layout.partitions
    place, (size, spare) = memory.first_rows(layout.length) - starts, np.divmod(stops - starts, buckets)
    bucket = np.where(place < spare * (size + 1), place // (size + 1), (place - spare) // np.maximum(size, 1))
    return [Column(kinds.INT, bucket + 1)]


def nth_value(layout: Layout, frame: Frame, name: str, n: int, skips_nulls: bool) -> list[Column]:
    """Counts from 1, or back from -1. It also gives whether there is such a row."""
    x, spans = layout.table.columns[name], layout.spans(frame)
    (starts, stops), rows = spans.without_nulls(x) if skips_nulls else (spans, None)
    exists = stops - starts >= abs(n)
    places = np.where(exists, starts + (n - 1) if n > 0 else stops + n, -1)
    if rows is not None:
        places = np.where(exists, gather(rows, places), -1)
    return [x.take(places, may_miss=True), Column(kinds.BOOLEAN, exists)]
