"""Source positions, and the error that a refusal raises."""

from __future__ import annotations

import linecache
from collections.abc import Sequence
from typing import NamedTuple


class Location(NamedTuple):
    """A line of the user's program."""

    filename: str
    line: int
    function: str

    @property
    def text(self) -> str:
        return linecache.getline(self.filename, self.line).strip()

    def describe(self) -> str:
        heading = f'  File "{self.filename}", line {self.line}, in {self.function}'
        return f"{heading}\n    {self.text}" if self.text else heading


NOWHERE = Location("<unknown>", 0, "<unknown>")


class CompileError(Exception):
    """Lantern refuses to compile a program. `filename` and `lineno` give the line at fault."""

    __module__ = "lantern"

    def __init__(self, problem: str, remedy: str, calls: Sequence[Location] = ()) -> None:
        super().__init__(problem, remedy, tuple(calls))
        where = calls[-1] if calls else NOWHERE
        self.filename = where.filename
        self.lineno = where.line

    def __str__(self) -> str:
        problem, remedy, calls = self.args
        return "\n".join([problem, *(call.describe() for call in calls), f"To fix it: {remedy}"])


def hide_compiler_frames(error: CompileError) -> None:
    """A refusal is about the user's code. A bare `raise` after this adds no frame of its own either."""
    error.__traceback__ = error.__context__ = None
