"""Operations that Python sees: errors, and messages such as a `print` or a change to an argument."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

from lantern.compiler.boundary.messages import Handler
from lantern.compiler.ir.builder import resolved
from lantern.compiler.ir.nodes import TRUE, Effect, Op, Value
from lantern.compiler.ir.types import BOOL, INT, Tensor, is_tensor
from lantern.compiler.ops.elementwise import assume
from lantern.compiler.ops.rules import Operation
from lantern.errors import Trace

EXCHANGE = "an exchange between workers"  # the label of such messages


class Meaning(NamedTuple):
    """What a message does, for an exported program, which has no Python to call."""

    action: str
    detail: Any = None


@dataclass(eq=False)
class Message:
    """What Python does with the operands of a `check` or `send`."""

    label: str
    layout: Any  # how the runtime makes one Python object of the operands
    receive: Callable[[Any], Any]  # it knows no position: the trace is added to whatever it raises or returns
    calls: Trace
    # Messages with a slot wait for the end of the call, and only the last one sent to each slot is delivered.
    slot: int | None = None
    is_pure: bool = False  # whether it only computes something for the program, so that it may be repeated
    meaning: Meaning | None = None  # none if only Python can do it
    # If there are any, the operation has one more operand, last and outside the layout: an int64 that says which of
    # them goes before `calls`.
    callers: tuple[Trace, ...] = ()
    caller_word: int | None = None  # where that operand lies

    def __str__(self) -> str:
        return self.label

    def from_any_of(self, callers: Sequence[Trace], word: int) -> Message:
        """The message for code that has several callers. The operands in the layout take `word` words."""
        return replace(self, callers=tuple(callers), caller_word=word)

    @property
    def traces(self) -> tuple[Trace, ...]:
        return tuple(caller + self.calls for caller in self.callers or [()])

    def handler(self) -> Handler:
        return Handler(self.layout, self.receive, self.slot, self.traces, self.caller_word)


class MessageAttrs(NamedTuple):
    message: Message


class _Check(Operation[MessageAttrs]):
    """Unless the condition holds, end the call with the exception that the message makes."""

    name, effect = "check", Effect.ORDERED

    def infer(self, attrs: MessageAttrs, condition: Value, *operands: Value) -> None:
        assert condition.type == Tensor(BOOL) and not any(is_tensor(x.type) for x in operands)

    def emit(self, operands: Any, attrs: MessageAttrs) -> None:
        if (condition := resolved(operands[0])) is not TRUE:
            super().emit([condition, *operands[1:]], attrs)
            assume(condition, True)


class _Send(Operation[MessageAttrs]):
    name, effect = "send", Effect.ORDERED

    def infer(self, attrs: MessageAttrs, *operands: Value) -> None:
        assert not any(is_tensor(x.type) for x in operands)


class _Fill(Operation[MessageAttrs]):
    """Let Python write a new array, whose contents then have no derivative."""

    name, effect = "fill", Effect.WRITES

    def infer(self, attrs: MessageAttrs, array: Value) -> None:
        assert array.layout.contiguous and not attrs.message.callers


class _Lap(Operation[None]):
    """`lap(section)`: in a profile, the time from here on belongs to that section."""

    name, effect = "lap", Effect.ORDERED

    def infer(self, attrs: None, section: Value) -> None:
        assert section.type == Tensor(INT)


check, send, fill, lap = _Check(), _Send(), _Fill(), _Lap()


def message_of(op: Op) -> Message:
    """Of a `check`, `send` or `fill`."""
    return check.attrs(op).message
