"""Source positions, and the error that a refusal raises."""

from __future__ import annotations

import linecache
import os
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple


class Location(NamedTuple):
    """A line of the user's program."""

    filename: str
    line: int
    function: str
    is_backward: bool = False  # whether it is the line's step in a backward pass that is meant
    instruction: int = 0  # which of the line's operations, in a program that looks for NaN
    layer: str = ""  # the innermost one that runs, in a program that tells layers apart

    @property
    def backward(self) -> Location:
        return self if self is NOWHERE else self._replace(is_backward=True)

    @property
    def whole_line(self) -> Location:
        return Location(self.filename, self.line, self.function)

    @property
    def is_lanterns(self) -> bool:
        """As when a layer or another of Lantern's functions is called from outside compiled code."""
        return self.filename.startswith((NOWHERE.filename, os.path.join(os.path.dirname(__file__), "")))

    @property
    def text(self) -> str:
        return linecache.getline(self.filename, self.line).strip()

    def describe(self) -> str:
        heading = f'  File "{self.filename}", line {self.line}, in {self.function}'
        return f"{heading}\n    {self.text}" if self.text else heading


class Layer(NamedTuple):
    """A module of a model that is being called."""

    path: str
    kind: str
    is_inside_last: bool  # whether the path starts at the layer before it in a trace, and not at a variable


# The calls that lead to a point: the lines and the layers are each in order, from the outermost.
Trace = tuple[Location | Layer, ...]

NOWHERE = Location("<unknown>", 0, "<unknown>")


def lines_of(trace: Sequence[Location | Layer]) -> tuple[Location, ...]:
    return tuple(step for step in trace if isinstance(step, Location))


def layers_of(trace: Sequence[Location | Layer]) -> tuple[Layer, ...]:
    return tuple(step for step in trace if isinstance(step, Layer))


def innermost_layer(trace: Sequence[Location | Layer]) -> str:
    """Its path and its class, or nothing if it has no path."""
    path, kind = "", ""
    for layer in layers_of(trace):
        path, kind = f"{path}.{layer.path}".strip(".") if layer.is_inside_last else layer.path, layer.kind
    return f"`{path}` ({kind})" if path else ""


def describe_layer(trace: Sequence[Location | Layer]) -> list[str]:
    return [f"In the layer {layer}"] if (layer := innermost_layer(trace)) else []


def with_article(name: str) -> str:
    return f"{'an' if name[0] in 'aeioAEIO' else 'a'} {name}"


class CompileError(Exception):
    """Raised when Lantern refuses to compile a program, usually at a function's first call.

    The message gives the problem, the calls that led to it, and a remedy. The attributes `filename` and `lineno` give
    the line at fault.
    """

    __module__ = "lantern"

    def __init__(self, problem: str, remedy: str, calls: Sequence[Location | Layer] = ()) -> None:
        super().__init__(problem, remedy, tuple(calls))
        *_, where = NOWHERE, *lines_of(calls)
        self.filename = where.filename
        self.lineno = where.line

    def __str__(self) -> str:
        problem, remedy, calls = self.args
        places = [call.describe() for call in lines_of(calls)] + describe_layer(calls)
        return "\n".join([problem, *places, f"To fix it: {remedy}"])


class Elsewhere(TypeError):
    """Staging has met a matrix whose rows other processes hold. `run(function, ...)` makes a call there."""

    def __init__(self, run: Callable[..., Any]) -> None:
        super().__init__("this cannot take a matrix that lies on Spark's executors; use it inside a compiled function")
        self.run = run


def hide_compiler_frames(error: CompileError) -> None:
    """A refusal is about the user's code. A bare `raise` after this adds no frame of its own either."""
    error.__traceback__ = error.__context__ = None
