"""The tape: memory for saved numbers that is handed out in order, needs no counts, and is taken back all at once."""

from __future__ import annotations

from typing import NamedTuple

from lantern.compiler.ir.nodes import Effect, Value
from lantern.compiler.ir.types import INT, Stretch, Tensor, Type
from lantern.compiler.ops.rules import Operation


class TapeAttrs(NamedTuple):
    stretch: Stretch


class _Mark(Operation[TapeAttrs]):
    """Where the tape now ends."""

    name, effect = "mark_tape", Effect.FRESH

    def infer(self, attrs: TapeAttrs) -> Type:
        return Tensor(INT)


class _Rewind(Operation[TapeAttrs]):
    """Ends the life of every table that was put on the tape since the mark."""

    name, effect = "rewind_tape", Effect.ORDERED

    def infer(self, attrs: TapeAttrs, mark: Value) -> None:
        assert mark.type == Tensor(INT)


mark_tape, rewind_tape = _Mark(), _Rewind()
