"""Regions that are recomputed on the way back instead of saved."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

from lantern.compiler.ir.builder import append
from lantern.compiler.ir.nodes import TRUE, Op, Value
from lantern.compiler.ir.types import FLOAT, INT
from lantern.compiler.ops import elementwise as ew
from lantern.compiler.ops import regions
from lantern.compiler.stage.calls import call
from lantern.compiler.stage.iteration import Iterator as StagedIterator
from lantern.compiler.stage.iteration import Sequence, iterator, sequence_of
from lantern.compiler.stage.loops import staged_loop
from lantern.compiler.stage.nesting import Thunk, nested, nesting
from lantern.compiler.stage.positions import refusal, refuse
from lantern.compiler.stage.protocols import condition
from lantern.compiler.stage.representations import scalar
from lantern.compiler.stage.rules import declare
from lantern.compiler.stage.values import number


@contextmanager
def _checkpoint() -> Iterator[None]:
    problem = "a checkpoint uses a list or record that lives at run time and that it, or later code, changes"
    error = refusal(problem, "keep that state in arrays, or move its use out of the checkpoint")
    append(regions.beginning_of(regions.checkpoint, regions.RefusalAttrs(error)))
    with nested(boundaries=1):
        yield
    append(Op(regions.end, []))


@declare(split="none")
def call_in_checkpoint(f: Any, /, *arguments: Any, **keywords: Any) -> Any:
    if not nesting().levels:
        return call(f, *arguments, **keywords)
    with _checkpoint():
        return call(f, *arguments, **keywords)


def checkpointed(iterable: Any) -> StagedIterator:
    source = sequence_of(iterable)
    if source.may_grow:
        refuse("`checkpointed` needs a length that is fixed when the loop starts", "loop over `range(len(items))`")
    return iterator(replace(source, run_loop=_run_in_segments) if nesting().levels and not source.unlike else source)


def _run_in_segments(source: Sequence, body: Callable[[Any], Any], stopped: Thunk) -> None:
    """About sqrt(n) checkpoints of sqrt(n) iterations each."""
    count = scalar(source.length())
    size = ew.add(ew.cast(ew.sqrt(ew.cast(count, dtype=FLOAT)), dtype=INT), 1)

    def segment(index: Value) -> Value:
        start = ew.multiply(index, size)

        def step(offset: Value) -> Value:
            body(source.item(number(ew.add(start, offset), int)))
            return ew.invert(condition(stopped()))

        with _checkpoint():
            staged_loop(ew.minimum(size, ew.subtract(count, start)), TRUE, step)
        return ew.invert(condition(stopped()))

    staged_loop(ew.floor_divide(ew.add(count, ew.subtract(size, 1)), size), TRUE, segment)
