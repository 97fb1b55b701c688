"""Where in the user's program staging is, and the refusals that name that place."""

from __future__ import annotations

import sys
from dataclasses import dataclass, field
from types import FrameType
from typing import Any, NamedTuple, NoReturn

from lantern.compiler.rewrite.definitions import MARK, Definition
from lantern.compiler.stage.decisions import DecisionKey
from lantern.compiler.stage.local import AttemptLocal
from lantern.errors import CompileError, Layer, Location, Trace, innermost_layer


@dataclass(eq=False)
class Frame:
    """A call that is being staged."""

    definition: Definition
    library: str | None  # the module, if the function is one of Lantern's own
    site: DecisionKey
    caller: Location
    scope: Any = field(default=None, init=False)  # its variables, once it runs

    @property
    def is_library(self) -> bool:
        return self.library is not None

    @property
    def is_layer_or_optimiser(self) -> bool:
        """Lantern's own code, but not its version of something in Python or NumPy."""
        return self.library is not None and not self.library.startswith("lantern.compiler.library.")


class EnteredLayer(NamedTuple):
    layer: Layer
    module: Any
    depth: int  # of the call stack, when it was called
    recording: object  # the subroutine that was being staged then, if any


entered_layers = AttemptLocal[tuple[EnteredLayer, ...]](tuple)
tells_operations_apart, tells_layers_apart = AttemptLocal(bool), AttemptLocal(bool)
call_stack, entry_location = AttemptLocal(list[Frame]), AttemptLocal[Location]()


def _program_frame() -> FrameType | None:
    frame: FrameType | None = sys._getframe(2)
    while frame is not None and MARK not in frame.f_globals:
        frame = frame.f_back
    return frame


def here() -> Location:
    """The user's line, also while Lantern's own library runs."""
    if tells_layers_apart():
        return _line()._replace(layer=innermost_layer([each.layer for each in entered_layers()]))
    return _line()


def _line() -> Location:
    calls = call_stack()
    if not calls:
        return entry_location()
    frame, call = _program_frame(), calls[-1]
    if call.is_library or frame is None:
        return call.caller
    instruction = frame.f_lasti if tells_operations_apart() else 0
    return Location(call.definition.filename, frame.f_lineno, call.definition.name, instruction=instruction)


def call_chain() -> Trace:
    """It ends with the line that is being staged."""
    calls = call_stack()
    callers = [inner.caller for outer, inner in zip(calls, calls[1:], strict=False) if not outer.is_library]
    return *(each.layer for each in entered_layers()), *dict.fromkeys([*callers, here()])


def current_site() -> DecisionKey:
    calls, frame = call_stack(), _program_frame()
    return (calls[-1].site, id(frame.f_code), frame.f_lasti) if calls and frame else ()


def refusal(problem: str, remedy: str) -> CompileError:
    return CompileError(problem, remedy, call_chain())


def refuse(problem: str, remedy: str) -> NoReturn:
    raise refusal(problem, remedy)
