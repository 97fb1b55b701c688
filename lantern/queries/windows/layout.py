"""The sorted rows of a window: their partitions, their peers and their frames."""

from __future__ import annotations

import functools
from collections.abc import Sequence
from typing import Any, Literal, NamedTuple

import numpy as np

from lantern.api.compiled import Compiled
from lantern.queries import memory
from lantern.queries.columns import Column, Table, concatenated
from lantern.queries.interpreter import Inputs
from lantern.queries.intrinsics import load, store
from lantern.queries.plans import Ordering
from lantern.queries.sorting import order_of, sort_words

MOST_SEARCHED_IN_PYTHON = 500  # rows
BYTES_FOR_A_ROW = 48  # of the temporary arrays of any one function


class Edge(NamedTuple):
    """One end of a frame."""

    kind: Literal["unbounded", "rows", "peers", "value"]
    offset: int = 0  # in rows
    bound: str = ""  # the column that holds the value of the sort key at this end


class Frame(NamedTuple):
    lower: Edge
    upper: Edge


WHOLE = Frame(Edge("unbounded"), Edge("unbounded"))


class Spans(NamedTuple):
    """Ranges of rows. Neither end ever moves back."""

    starts: np.ndarray
    stops: np.ndarray

    @staticmethod
    def of_runs(begins: np.ndarray) -> Spans:
        """For each row, the run that it is in. `begins` marks the first row of each."""
        edges = np.append(np.flatnonzero(begins), len(begins)).astype(np.int32)
        lengths = np.diff(edges)
        return Spans(np.repeat(edges[:-1], lengths), np.repeat(edges[1:], lengths))

    def distinct(self) -> tuple[Spans, np.ndarray]:
        """Also where each is among those."""
        if (is_new := run_beginnings(self, len(self.starts))).all():
            return self, memory.first_rows(len(is_new))
        return Spans(self.starts[is_new], self.stops[is_new]), np.cumsum(is_new, dtype=np.int32) - 1

    def among(self, chosen: np.ndarray) -> Spans:
        """As ranges of only those rows."""
        before = np.zeros(len(chosen) + 1, np.int32)
        np.cumsum(chosen, dtype=np.int32, out=before[1:])
        return Spans(before[self.starts], before[self.stops])

    def without_nulls(self, x: Column) -> tuple[Spans, np.ndarray]:
        """As ranges of the rows that have a value, and those rows."""
        if x.nulls is None:
            return self, memory.first_rows(len(x))
        return self.among(~x.nulls), np.flatnonzero(~x.nulls).astype(np.int32)


def run_beginnings(words: Sequence[np.ndarray], length: int) -> np.ndarray:
    begins = np.zeros(length, bool)
    begins[:1] = True
    for x in words:
        begins[1:] |= x[1:] != x[:-1]
    return begins


class Layout:
    def __init__(self, table: Table, keys: Sequence[str], order: Sequence[Ordering]) -> None:
        self.length, self._order = table.length, order
        memory.require_room(16 * self.length * (len(keys) + len(order)))
        key_words = [x for name in keys for x in sort_words(table.columns[name])]
        order_words = [x for each in order for x in _words_of(table.columns[each.name], each)]
        rows = order_of([*key_words, *order_words], self.length)
        self.table = table.take(rows) if keys or order else table
        self._begins = run_beginnings([x[rows] for x in key_words], self.length)
        self._find_peers = lambda: self._begins | run_beginnings([x[rows] for x in order_words], self.length)
        self._frames: dict[Frame, Spans] = {}

    @functools.cached_property
    def partitions(self) -> Spans:
        return Spans.of_runs(self._begins)

    @functools.cached_property
    def begins_peers(self) -> np.ndarray:
        return self._find_peers()

    @functools.cached_property
    def peers(self) -> Spans:
        return Spans.of_runs(self.begins_peers)

    def spans(self, frame: Frame) -> Spans:
        if frame not in self._frames:
            starts, stops = self._edge(frame.lower, is_upper=False), self._edge(frame.upper, is_upper=True)
            self._frames[frame] = Spans(starts, np.maximum(starts, stops))
        return self._frames[frame]

    def _edge(self, edge: Edge, is_upper: bool) -> np.ndarray:
        if edge.kind == "rows":
            offset = min(max(edge.offset + is_upper, -self.length), self.length)
            return np.clip(np.arange(offset, offset + self.length), *self.partitions).astype(np.int32)
        if edge.kind == "value":
            return self._edge_at(edge.bound, is_upper)
        return (self.peers if edge.kind == "peers" else self.partitions)[is_upper]

    def _edge_at(self, bound: str, is_upper: bool) -> np.ndarray:
        (key,) = self._order
        memory.require_room(2 * BYTES_FOR_A_ROW * self.length)
        both = concatenated([self.table.named({"x": name}) for name in (key.name, bound)]).columns["x"]
        words = np.stack(_words_of(both, key), axis=1, dtype=np.int64)
        arrays = words.reshape(-1), *self.partitions, memory.empty(self.length, np.int32)
        numbers = np.int64(self.length), np.int64(words.shape[1]), np.int64(is_upper)
        if self.length <= MOST_SEARCHED_IN_PYTHON:
            _find_edges((*arrays, *numbers))
        else:
            _find_edges_compiled(Inputs((*arrays, *numbers)))
        return arrays[-1]


def _words_of(x: Column, ordering: Ordering) -> list[np.ndarray]:
    return sort_words(x, ordering.descends, ordering.nulls_first)


def _find_edges(given: Any) -> None:
    """The rows' keys and then their bounds are `width` words each. As in Spark, an edge only moves forward."""
    words, starts, stops, edges, length, width, is_upper = given
    edge = np.int64(0)
    for row in range(length):
        edge = np.maximum(edge, load(starts, row))
        while edge < load(stops, row) and _compare(words, edge * width, (length + row) * width, width) < is_upper:
            edge += 1
        store(edges, row, edge)


def _compare(words: np.ndarray, first: Any, second: Any, width: Any) -> Any:
    order = np.int64(0)
    for n in range(width):
        a, b = load(words, first + n), load(words, second + n)
        if a != b:
            order = np.int64(a > b) - np.int64(a < b)
            break
    return order


_find_edges_compiled = Compiled(_find_edges)
