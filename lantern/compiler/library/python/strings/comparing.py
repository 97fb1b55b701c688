"""Comparing strings, by code point."""

from __future__ import annotations

import operator
from functools import reduce
from typing import Any

from lantern.compiler.ir.nodes import TRUE
from lantern.compiler.library.python.strings.spelling import as_text, is_text
from lantern.compiler.library.python.strings.storage import code_at, length_of
from lantern.compiler.ops import elementwise as ew
from lantern.compiler.stage.branches import branch
from lantern.compiler.stage.calls import call
from lantern.compiler.stage.representations import scalar
from lantern.compiler.stage.rules import declare
from lantern.compiler.stage.values import number

LONGEST_SPELLED_OUT = 24  # up to here, each character of a constant is compared by code of its own


@declare()
def occurs_at(x: Any, at: Any, part: Any) -> Any:
    """There must be room for it there."""
    if not isinstance(part, str) or len(part) > LONGEST_SPELLED_OUT:
        return call(_occurs_at, x, at, part)

    def agree(offsets: range) -> Any:
        tests = [ew.equal(scalar(code_at(x, at, offset)), ord(part[offset])) for offset in offsets]
        return reduce(ew.bitwise_and, tests, TRUE)

    if len(part) < 3:
        return number(agree(range(len(part))), bool)
    return branch(agree(range(1)), lambda: number(agree(range(1, len(part))), bool), lambda: False)


@declare(compiled=True)
def _occurs_at(x: str, at: int, part: str) -> bool:
    index = 0
    while index < length_of(part) and code_at(x, at, index) == code_at(part, index):
        index += 1
    return index == length_of(part)


@declare(compiled=True, split="all")
def are_equal(a: str, b: str) -> bool:
    return length_of(a) == length_of(b) and (occurs_at(b, 0, a) if _is_constant(a) else occurs_at(a, 0, b))


@declare()
def _is_constant(x: Any) -> bool:
    return isinstance(x, str)


@declare(compiled=True, split="all")
def order_of(a: str, b: str) -> int:
    """Negative if the first is less, and zero if they are equal."""
    index, shorter = 0, min(length_of(a), length_of(b))
    while index < shorter and code_at(a, index) == code_at(b, index):
        index += 1
    return code_at(a, index) - code_at(b, index) if index < shorter else length_of(a) - length_of(b)


def _define(name: str, measure: Any, holds: Any, against: Any) -> None:
    @declare(method=(str, name))
    def compare(a: Any, b: Any) -> Any:
        return call(holds, call(measure, as_text(a), as_text(b)), against) if is_text(b) else NotImplemented


for _name in "__eq__", "__ne__":
    _define(_name, are_equal, getattr(operator, _name), True)
for _name in "__lt__", "__le__", "__gt__", "__ge__":
    _define(_name, order_of, getattr(operator, _name), 0)
