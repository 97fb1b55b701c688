"""Runs a loop on batches: finds its program, compiles it, and gives it room."""

from __future__ import annotations

import contextlib
import functools
import math
import threading
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from lantern.api.compiled import Compiled
from lantern.compiler.optimise.batch_products import BATCH
from lantern.queries import interpreter
from lantern.queries.columns import Table
from lantern.queries.functions.udfs import function_of
from lantern.queries.hosting import Host, SharedResults
from lantern.queries.indexes import Index
from lantern.queries.pipelines import CAPACITY, INDEXES, ROWS, STATUS, TABLES, Pipeline
from lantern.queries.problems import Trouble, troubles_of_udfs
from lantern.queries.programs import Do, in_order, program_of
from lantern.queries.sinks import Groups, Rows
from lantern.queries.stages import Emit, Group, Shape, Stage
from lantern.queries.terms import Term
from lantern.queries.threads import check_for_stop

MOST_INTERPRETED = 4000  # steps, which take a few milliseconds; compiling takes a hundred times as long
USUAL_STEPS = 120  # of a program; the time to compile a longer one grows about as the square
# Chunks are whole batches of a network's products, so the timing that chooses their length changes no digit.
FIRST_CHUNK, LONGEST_CHUNK = BATCH << 8, BATCH << 14
FIRST_GROUPS = 1 << 12
SECONDS_FOR_A_CHUNK = 0.002  # a loop returns to Python so often, to see whether it should stop


@functools.lru_cache(maxsize=512)
def compiled(function: Callable[..., Any], program: interpreter.Program, udfs: tuple[Any, ...] = ()) -> Compiled:
    """Queries that differ only in names and literals share it. Other models do not, or their sizes would stay open."""
    return Compiled(function)


class Lowered:
    def __init__(
        self, stages: tuple[Stage, ...], end: Emit | Group, shapes: tuple[tuple[Shape, ...], ...], is_wide: bool
    ) -> None:
        self.pipeline = pipeline = Pipeline(stages, shapes, is_wide)
        self.sink = Rows(pipeline, end) if isinstance(end, Emit) else Groups(pipeline, end)
        self.program, self.inputs = program_of(ROWS, pipeline.rows[:1], [*pipeline.actions, Do(self.sink.effects)])
        self.udfs = tuple(x.operands[0] for x in self.inputs if x.function is function_of)
        self.steps = len(in_order(self.sink.effects, set())) + 10 * len(pipeline.actions)
        self.results_for_a_row = 0.0  # the most that a batch has had, so that the next gets enough room at once
        self.compiled = compiled(interpreter.run, self.program, self.udfs)


@functools.lru_cache(maxsize=512)
def _lowerings(stages: tuple[Stage, ...], end: Emit | Group, shapes: tuple[tuple[Shape, ...], ...]) -> list[Lowered]:
    """The last is the one to try. A loop that once needed wide decimals keeps them."""
    return [Lowered(stages, end, shapes, any(shape.is_wide for table in shapes for shape in table))]


_lowering = threading.Lock()
Recorder = Callable[["Loop", Lowered, interpreter.Inputs, Table, Table], None]  # of a batch and its results


class Loop:
    """A function from a batch to its results, for one run."""

    def __init__(
        self,
        stages: Sequence[Stage],
        end: Emit | Group,
        joined: Sequence[tuple[Table, Index]],
        recorder: Recorder | None,
        is_merge: bool = False,
    ) -> None:
        self.stages, self.end, self.recorder, self.is_merge = tuple(stages), end, recorder, is_merge
        self.tables, self.indexes = tuple(table for table, _ in joined), tuple(index for _, index in joined)
        self.fan_out, self._shared = math.prod(index.fan_out for index in self.indexes), SharedResults()
        self._steps = 0.0  # in all its batches so far

    def host(self, batch: Table, capacity: int, more: Mapping[Term, Any] | None = None) -> Host:
        given = {TABLES: (batch, *self.tables), INDEXES: self.indexes, CAPACITY: np.int64(capacity)}
        return Host({**given, STATUS: np.zeros(1, bool), **(more or {})}, self._shared)

    def __call__(self, batch: Table) -> Table:
        tables = batch, *self.tables
        shapes = tuple(tuple(Shape.of(*each) for each in table.columns.items()) for table in tables)
        with _lowering:
            lowerings = _lowerings(self.stages, self.end, shapes)
        lowered = lowerings[-1]
        if (results := self._tried(lowered, batch)) is None and not lowered.pipeline.is_wide:
            wide = Lowered(self.stages, self.end, shapes, is_wide=True)
            if wide.program != lowered.program and (results := self._tried(wide, batch)) is not None:
                lowerings[1:] = [wide]
        if results is None:
            raise Trouble("a row is an error under ANSI mode, or has a value that only Spark can judge")
        return results

    def _tried(self, lowered: Lowered, batch: Table) -> Table | None:
        """None if a row is in trouble."""
        size = batch.size
        expected = min(size, FIRST_GROUPS) if isinstance(self.end, Group) else min(size * self.fan_out, 4 * size)
        capacity = int(max(expected, min(lowered.results_for_a_row, self.fan_out) * size * 1.05)) + 1
        self._steps += size * self.fan_out * lowered.steps
        most = MOST_INTERPRETED * max(1, lowered.steps / USUAL_STEPS) ** 2
        is_brief = (self._steps <= most or not size) and not lowered.udfs
        while True:
            host = self.host(batch, capacity)
            inputs, count = interpreter.Inputs(tuple(map(host, lowered.inputs))), host(lowered.sink.count)
            run = _interpreted if is_brief else lowered.compiled
            for start, stop in _chunks(size, self.fan_out):
                with troubles_of_udfs() if lowered.udfs and not self.recorder else contextlib.nullcontext():
                    run(lowered.program, inputs, start, stop)
                if host(STATUS)[0]:
                    return None
                if count[0] > capacity:
                    capacity = int(max(2 * capacity, min(count[0] * size / stop * 1.05, 64 * count[0])))
                    break
            else:
                break
        if size >= FIRST_CHUNK:
            lowered.results_for_a_row = max(lowered.results_for_a_row, count[0] / size)
        results = lowered.sink.table(host, int(count[0]))
        if self.recorder:
            self.recorder(self, lowered, inputs, batch, results)
        return results


def _interpreted(*arguments: Any) -> None:
    with np.errstate(all="ignore"):
        interpreter.run(*arguments)


def _chunks(size: int, fan_out: float) -> Iterator[tuple[int, int]]:
    start, length = 0, max(1, int(FIRST_CHUNK / fan_out))
    while start < size:
        check_for_stop()
        began = time.perf_counter()
        yield start, min(start + length, size)
        start += length
        length = min(4 * length, LONGEST_CHUNK) if time.perf_counter() - began < SECONDS_FOR_A_CHUNK else length
