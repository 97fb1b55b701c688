"""`int` and `float`, which also read strings. Python reads any but plain decimals and what is clearly no number."""

from __future__ import annotations

import operator
from typing import Any

from lantern.compiler.library.python.arithmetic import to_float, to_int
from lantern.compiler.library.python.strings.letters import is_digit
from lantern.compiler.library.python.strings.spelling import MINUS, ZERO, as_text
from lantern.compiler.library.python.strings.storage import code_at, length_of, number_from_python, stretch
from lantern.compiler.stage.calls import call
from lantern.compiler.stage.rules import declare
from lantern.compiler.stage.values import python_type

_PLUS, _POINT = ord("+"), ord(".")
_MOST_DIGITS = 18  # fit in an `int`, and their power of ten is an exact float
_INVALID = (ValueError,)


@declare(float, split="speculate", folds=True)
def _float(x: Any = 0.0, /) -> Any:
    return call(_parsed_float, as_text(x)) if python_type(x) is str else to_float(x)


@declare(int, split="speculate", folds=True)
def _int(x: Any = 0, /, base: Any = ...) -> Any:
    if base is not ...:
        return call(_parsed_in_base, as_text(x), base)
    return call(_parsed_int, as_text(x)) if python_type(x) is str else to_int(x)


@declare(compiled=True)
def _decimal(given: str) -> tuple[bool, bool, int, int]:
    """Whether it is a plain one; then whether it is negative, its digits, and how many follow a point, or -1."""
    x = given.strip(" ")
    first = code_at(x, 0) if length_of(x) else ZERO
    index, digits, count, places = int(first == MINUS or first == _PLUS), 0, 0, -1
    while index < length_of(x) and count < _MOST_DIGITS:
        code = code_at(x, index)
        if is_digit(code):
            digits, count, places = 10 * digits + (code - ZERO), count + 1, places + (places >= 0)
        elif code == _POINT and places < 0:
            places = 0
        else:
            break
        index += 1
    return index == length_of(x) and count > 0, first == MINUS, digits, places


@declare(compiled=True)
def _is_no_number(x: str, marks: str) -> bool:
    """Whether it is empty, or has a visible character of ASCII that is neither a digit nor one of the marks."""
    for index in range(length_of(x)):
        code = code_at(x, index)
        if 0x20 < code < 0x80 and not is_digit(code) and stretch(x, index, 1) not in marks:
            return True
    return length_of(x) == 0


@declare(compiled=True, split="all")
def _parsed_int(x: str) -> int:
    is_plain, is_negative, digits, places = _decimal(x)
    if is_plain and places < 0:
        return -digits if is_negative else digits
    if _is_no_number(x, "+-_"):
        raise ValueError(f"invalid literal for int() with base 10: {x!r}")
    return number_from_python(int, int, x, raises=_INVALID)


@declare(compiled=True, split="all")
def _parsed_in_base(x: str, base: Any) -> int:
    return number_from_python(int, int, x, operator.index(base), raises=_INVALID)


@declare(compiled=True, split="all")
def _parsed_float(x: str) -> float:
    """The quotient of two exact floats is rounded once, as Python rounds the decimal."""
    is_plain, is_negative, digits, places = _decimal(x)
    if is_plain and digits <= 2**53:
        scale = 1
        for _ in range(places):
            scale *= 10
        size = float(digits) / float(scale)
        return -size if is_negative else size
    if _is_no_number(x, "+-_.einfatyEINFATY"):
        raise ValueError(f"could not convert string to float: {x!r}")
    return number_from_python(float, float, x, raises=_INVALID)
