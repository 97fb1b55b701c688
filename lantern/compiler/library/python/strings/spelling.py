"""Gives code points to text that staging has left for Python to make, such as an f-string."""

from __future__ import annotations

import operator
import re
from itertools import accumulate
from typing import Any

from lantern.compiler.boundary.actions import concatenate, formatted
from lantern.compiler.boundary.packing import codes_of
from lantern.compiler.library.python.strings.storage import (
    concatenated,
    constant_vector,
    length_of,
    put_code,
    room_for,
    stretch,
    text_from_python,
    text_in,
)
from lantern.compiler.stage import rules
from lantern.compiler.stage.branches import dispatch, over_choices
from lantern.compiler.stage.calls import call
from lantern.compiler.stage.outputs import natively, throw
from lantern.compiler.stage.positions import refuse
from lantern.compiler.stage.rules import declare
from lantern.compiler.stage.values import Choice, Deferred, Packed, describe, is_static, python_type

ZERO, MINUS = ord("0"), ord("-")
_OPERATORS = "eq ne lt le gt ge hash add radd mul rmul contains getitem len".split()
_PLAIN_CONVERSIONS = -1, ord("s")
_PADDED_WITH_ZEROS = re.compile(r"(0[1-9][0-9]?)?d?")


def is_text(x: Any) -> bool:
    return issubclass(python_type(x), str)


@declare()
def as_text(x: Any) -> Any:
    """A plain constant, or a string that lives at run time."""
    if not is_text(x):
        throw(TypeError, "must be str, not {}", python_type(x).__name__)
    if isinstance(x, Deferred):
        return _spelled_out(x.function, x.arguments)
    if isinstance(x, Packed):
        return x
    overrides = (getattr(type(x), f"__{name}__", None) is not getattr(str, f"__{name}__", None) for name in _OPERATORS)
    if not isinstance(x, str) or any(overrides):
        refuse(f"this operation on {describe(x)} is not supported in compiled code", "convert it with `str` outside")
    return str.__str__(x)


@declare(method=(str, "__spell_out__"), split="none")
def as_one_text(x: Any) -> Any:
    """One that lives at run time, whichever alternative it is. So what uses it is staged once."""
    words = [case for case in (x.alternatives.values() if isinstance(x, Choice) else [x]) if type(case) is str]
    starts = dict(zip(words, accumulate(map(len, words), initial=0), strict=False))

    def on(case: Any) -> Any:
        if type(case) is str:
            return text_in(constant_vector(codes_of("".join(words))), starts[case], len(case))
        return dispatch(as_text(case), lambda text: stretch(text, 0, length_of(text)))

    return dispatch(x, on)


def _spelled_out(make: Any, arguments: tuple[Any, ...]) -> Any:
    if make in (concatenate, operator.add):
        return call(
            concatenated, *[as_one_text(x) if isinstance(x, Choice | Deferred) else as_text(x) for x in arguments]
        )
    if make is formatted and arguments[1] in _PLAIN_CONVERSIONS:
        return over_choices(_formatted, arguments)
    if make is str and len(arguments) == 1:
        return dispatch(arguments[0], lambda x: _formatted(x, ord("s"), ""))
    return text_from_python(make, *arguments)


def _formatted(x: Any, conversion: int, specification: Any) -> Any:
    cls = python_type(x)
    if is_static((x, specification)):
        return natively(formatted, x, conversion, specification)
    if specification == "" and cls is str:
        return as_text(x)
    if specification == "" and (own := rules.method_of(cls, "__spell_out__")) and isinstance(x, Packed):
        return call(own, x)
    if cls is int and type(specification) is str and (conversion == -1 or not specification):
        if padding := _PADDED_WITH_ZEROS.fullmatch(specification):
            return call(digits_of, x, int(padding[1] or 0))
    return text_from_python(formatted, x, conversion, specification)


@declare(compiled=True)
def digits_of(n: int, width: int) -> str:
    """It works on the negative number, since the least `int` has no positive one."""
    end = max(width, 20)
    room, start, rest = room_for(end), end, n if n < 0 else -n
    while rest != 0 or start == end or end - start + (n < 0) < width:
        digit, start = (10 - rest % 10) % 10, start - 1
        put_code(room, start, ZERO + digit)
        rest = (rest + digit) // 10
    if n < 0:
        start -= 1
        put_code(room, start, MINUS)
    return text_in(room, start, end - start)
