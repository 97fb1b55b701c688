"""How Python receives the messages of compiled code, and tells the user which lines they came from."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, NamedTuple

from lantern import _runtime
from lantern._runtime import Kind, Layout, Miss
from lantern.errors import CompileError, Trace, describe_layer, lines_of


class Handler(NamedTuple):
    """What Python does at one `check`, `send` or `fill` of a program."""

    layout: Layout
    receive: Callable[[Any], Any]  # for a `check`, it returns the exception, or why to try another version
    slot: int | None
    traces: tuple[Trace, ...]
    trace_word: int | None  # the word of the operands that chooses among the traces

    def for_runtime(self) -> _runtime.Handler:
        which = Layout(Kind.CONSTANT, 0) if self.trace_word is None else Layout(Kind.NUMBER, int, self.trace_word, 8)
        layout = Layout(Kind.SEQUENCE, tuple, children=[self.layout, which])
        return _runtime.Handler(layout, self._deliver, -1 if self.slot is None else self.slot)

    def _deliver(self, received: tuple[Any, int]) -> BaseException | Miss | None:
        operands, trace = received[0], self.traces[received[1]]
        try:
            made = self.receive(operands)
        except Exception as error:
            raise _with_trace(error, trace) from error.__cause__
        if isinstance(made, Miss):
            return made
        if isinstance(made, CompileError):
            problem, remedy, _ = made.args
            return CompileError(problem, remedy, trace)
        return _with_trace(made, trace) if isinstance(made, BaseException) else None


def _with_trace(error: BaseException, trace: Trace) -> BaseException:
    if not isinstance(error, CompileError):
        lines = [call.describe() for call in lines_of(trace) if not call.is_lanterns]
        places = (["In compiled code:", *lines] if lines else []) + describe_layer(trace)
        error.add_note("\n".join(places) or "In compiled code")
    return error
