"""Source positions, stored by the code that they lie in, so that they follow it when it moves in its file."""

from __future__ import annotations

import os
from collections import defaultdict
from collections.abc import Sequence
from types import CodeType
from typing import Any

from lantern import settings
from lantern.compiler.boundary.literals import Data, NotStorable
from lantern.compiler.rewrite.meaning import codes_in, moved
from lantern.errors import NOWHERE, Layer, Location


def _lines_of(code: CodeType) -> list[int]:
    return sorted({code.co_firstlineno, *(line for each in codes_in(code) for *_, line in each.co_lines() if line)})


def line_breaks(code: CodeType) -> list[int | None]:
    """For each run of instructions, the rank of its line. Comments and blank lines do not change it."""
    ranks: dict[int | None, int] = {line: rank for rank, line in enumerate(_lines_of(code))}
    return [ranks.get(line) for each in codes_in(code) for *_, line in each.co_lines()]


class PositionWriter:
    def __init__(self, symbols: Sequence[Any]) -> None:
        self._places: dict[tuple[str, int], list[list[int]]] = defaultdict(list)
        self._files_out_of_date = {x.co_filename for x in symbols if type(x) is CodeType and x in moved}
        for symbol, code in enumerate(symbols):
            for rank, line in enumerate(_lines_of(code) if type(code) is CodeType else ()):
                self._places[code.co_filename, line].append([symbol, rank])

    def write(self, location: Location | Layer) -> Data:
        if isinstance(location, Layer):
            return ["layer", *location]
        if location.filename in self._files_out_of_date:
            raise NotStorable(f"{location.filename} has been edited since it was imported")
        if places := self._places.get((location.filename, location.line)):
            return ["code", location.function, *places]
        if location == NOWHERE:
            return ["nowhere", location.function]
        if location.filename.startswith(settings.PACKAGE_FOLDER + os.sep):
            return ["lantern", location.function, location.filename[len(settings.PACKAGE_FOLDER) :], location.line]
        raise NotStorable(f"line {location.line} of {location.filename} is in no code that the plan guards")


class PositionReader:
    def __init__(self, symbols: Sequence[Any]) -> None:
        self._codes = {n: (x.co_filename, _lines_of(x)) for n, x in enumerate(symbols) if type(x) is CodeType}

    def read(self, data: Data) -> Location | Layer:
        """Raises ValueError if functions that shared the line no longer do, since it could belong to any of them."""
        kind, function, *rest = data
        if kind == "layer":
            return Layer(function, *rest)
        if kind == "code":
            ((filename, line),) = {(self._codes[symbol][0], self._codes[symbol][1][rank]) for symbol, rank in rest}
            return Location(filename, line, function)
        return NOWHERE if kind == "nowhere" else Location(settings.PACKAGE_FOLDER + rest[0], rest[1], function)
