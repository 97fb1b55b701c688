"""Any fold over any frames, in linear time, by its own rule for merging states.

Nothing is ever taken out of a state, so floats lose no accuracy. When rows leave a frame, each row that is left is
replaced by the fold from it to the frame's end. Later frames are then one of those, merged with the rows since.
"""

from __future__ import annotations

import functools
from collections.abc import Sequence
from typing import Any

import numpy as np

from lantern.queries import interpreter, intrinsics, kinds, loops, memory
from lantern.queries.columns import Column
from lantern.queries.expressions import Fold
from lantern.queries.folds import FOLDS
from lantern.queries.hosting import Host, SharedResults
from lantern.queries.intrinsics import load
from lantern.queries.kinds import Type
from lantern.queries.pipelines import CAPACITY, STATUS, report
from lantern.queries.problems import NotNative, Trouble
from lantern.queries.programs import Do, in_order, program_of
from lantern.queries.sinks import Storage
from lantern.queries.terms import FALSE, TRUE, ZERO, Role, Term, apply, host
from lantern.queries.values import Value
from lantern.queries.windows.layout import Frame, Layout, Spans

# Spark folds each frame afresh. Doing so too gives its very bits, and is cheap for few frames or for narrow ones.
FREE_MERGES, NARROW = 1 << 24, 8


def folded(layout: Layout, frame: Frame, kind: str, mode: str, names: Sequence[str]) -> list[Column]:
    inputs = [layout.table.columns[name] for name in names]
    if any(x.origins is not None for x in inputs):
        raise NotNative("a derivative cannot pass through an aggregate function over a window")
    if kind == "count":
        starts, stops = layout.spans(frame).among(inputs[0].values != 0)
        return [Column(kinds.LONG, stops - starts)]
    spans, places = layout.spans(frame).distinct()
    types, is_wide = tuple(x.type for x in inputs), any(x.high is not None for x in inputs)
    states = _merger(kind, mode, types, is_wide).states_of(spans, inputs)
    if states is None and not is_wide and any(map(kinds.is_decimal, types)):
        states = _merger(kind, mode, types, True).states_of(spans, inputs)
    if states is None:
        raise Trouble("a sum over a window overflows")
    return states if len(spans.starts) == layout.length else [x.take(places) for x in states]


class _Merger:
    """A program that merges the states at two places into a third."""

    def __init__(self, kind: str, mode: str, types: tuple[Type, ...], is_wide: bool) -> None:
        self.storages = [Storage(_any_value(type, is_wide), is_zeroed=True) for type in types]
        target, left, right, turn = (Term(Role.VARIABLE) for _ in range(4))
        old, new = ([each.loaded(place) for each in self.storages] for place in (left, right))
        merged = FOLDS[kind].merge(Fold(kind, (), (), mode), old, new)
        writes = [pair for each, x in zip(self.storages, merged, strict=True) for pair in each.writes(x)]
        effects = [x for _, x in writes]  # both states are read before anything is written
        effects += [report(x.trouble) for x in merged if x.trouble is not FALSE]
        effects += [apply(intrinsics.store, array, target, x) for array, x in writes]
        self.program, self.inputs = program_of(host(memory.first_rows, 1), [target, left, right, turn], [Do(effects)])
        self.steps = len(in_order(effects, set()))

    def states_of(self, spans: Spans, inputs: Sequence[Column]) -> list[Column] | None:
        """None if there is trouble. The places are those of the results, of the rows, and then two spare ones."""
        count, length = len(spans.starts), len(inputs[0])
        given = {x.like.dictionary: y.dictionary for x, y in zip(self.storages, inputs, strict=True) if y.dictionary}
        found = Host({**given, CAPACITY: np.int64(count + length + 1), STATUS: np.zeros(1, bool)}, SharedResults())  # type: ignore[dict-item]
        for storage, x in zip(self.storages, inputs, strict=True):
            present = _presence(inputs[0]) & _presence(x)
            high = None if storage.high is None else x.upper_words()
            for array, values in (storage.values, x.values), (storage.high, high), (storage.present, present):
                if values is not None:
                    np.copyto(found(array)[count : count + length], values, where=present)
        arguments = self.program, interpreter.Inputs(tuple(map(found, self.inputs)))
        frames = *spans, np.int64(count), np.int64(length), np.int64(max(NARROW, FREE_MERGES // max(count, 1)))
        if (count + int((spans.stops - spans.starts).sum())) * self.steps <= loops.MOST_INTERPRETED:
            with np.errstate(all="ignore"):
                _fold_frames(*arguments, frames)
        else:
            loops.compiled(_fold_frames, self.program)(*arguments, interpreter.Inputs(frames))
        return None if found(STATUS)[0] else [each.column(found, count) for each in self.storages]


_merger = functools.lru_cache(maxsize=256)(_Merger)


def _presence(x: Column) -> Any:
    return True if x.nulls is None else ~x.nulls


def _any_value(type: Type, is_wide: bool) -> Value:
    high, dictionary = ZERO if is_wide and kinds.is_decimal(type) else None, Term(Role.HOST)
    return Value(type, ZERO, TRUE, high=high, dictionary=dictionary if kinds.is_coded(type) else None)


def _fold_frames(program: interpreter.Program, inputs: interpreter.Inputs, frames: Any) -> None:
    """Rows before `cut` hold the fold from them up to it, and `recent` is the place of that from it to `reached`."""
    starts, stops, count, length, most_refolded = frames
    empty, running = count + length, count + length + 1
    cut, reached, recent = count, count, empty
    for frame in range(count):
        start, stop = count + load(starts, frame), count + load(stops, frame)
        if start > cut:
            cut = start if start >= reached or stop - start <= most_refolded else stop
            for row in range(cut - 2, start - 1, -1):
                interpreter.run(program, inputs, 0, 1, (np.int64(row), np.int64(row), np.int64(row + 1)))
            reached, recent = cut, empty
        for row in range(reached, stop):
            interpreter.run(program, inputs, 0, 1, (running, recent, np.int64(row)))
            recent = running
        reached = stop
        interpreter.run(program, inputs, 0, 1, (np.int64(frame), start if start < cut else empty, recent))
