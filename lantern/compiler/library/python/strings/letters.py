"""The classes and cases of characters. Compiled code knows those of ASCII, and asks Python about any other string."""

from __future__ import annotations

from typing import Any

from lantern.compiler.boundary.actions import call_method
from lantern.compiler.library.python.strings.methods import text_method
from lantern.compiler.library.python.strings.storage import (
    code_at,
    length_of,
    number_from_python,
    put_code,
    room_for,
    text_from_python,
    text_in,
)
from lantern.compiler.stage.rules import declare

_CASE = ord("a") - ord("A")


@declare(compiled=True)
def _is_between(code: int, first: str, last: str) -> bool:
    return (ord(first) <= code) & (code <= ord(last))


@declare(compiled=True)
def is_digit(code: int) -> bool:
    return _is_between(code, "0", "9")


@declare(compiled=True)
def _is_letter(code: int) -> bool:
    return _is_between(code | _CASE, "a", "z")


@declare(compiled=True)
def _is_letter_or_digit(code: int) -> bool:
    return _is_letter(code) | is_digit(code)


@declare(compiled=True)
def is_space(code: int) -> bool:
    """In all of Unicode."""
    if code < 0x80:
        return _is_between(code, "\t", "\r") | _is_between(code, "\x1c", " ")
    is_narrow = _is_between(code, "\u2000", "\u200a") | (code == 0x202F) | (code == 0x205F)
    return is_narrow | (code == 0x85) | (code == 0xA0) | (code == 0x1680) | (code | 1 == 0x2029) | (code == 0x3000)


@text_method("isascii")
def _is_ascii(x: str, /) -> bool:
    bits = 0
    for index in range(length_of(x)):
        bits |= code_at(x, index)
    return bits < 0x80


def _define_class(name: str, is_member: Any) -> None:
    @text_method(name)
    def are_members(x: str, /) -> bool:
        if not _is_ascii(x):
            return number_from_python(bool, call_method, name, x)
        holds = length_of(x) > 0
        for index in range(length_of(x)):
            holds &= is_member(code_at(x, index))
        return holds


for _name in "isdigit", "isdecimal", "isnumeric":
    _define_class(_name, is_digit)
_define_class("isalpha", _is_letter)
_define_class("isalnum", _is_letter_or_digit)
_define_class("isspace", is_space)


def _define_case_test(name: str, case: int) -> None:
    @text_method(name)
    def has_case(x: str, /) -> bool:
        if not _is_ascii(x):
            return number_from_python(bool, call_method, name, x)
        has_letter, has_other_case = False, False
        for index in range(length_of(x)):
            code = code_at(x, index)
            has_letter |= _is_letter(code)
            has_other_case |= _is_letter(code) & (code & _CASE != case)
        return has_letter and not has_other_case


_define_case_test("islower", _CASE)
_define_case_test("isupper", 0)


def _define_case_change(name: str) -> None:
    @text_method(name)
    def changed(x: str, /) -> str:
        if not _is_ascii(x):
            return text_from_python(call_method, name, x)
        room = room_for(length_of(x))
        for index in range(length_of(x)):
            code = code_at(x, index)
            case = 0 if _becomes_capital(name, x, index) else _CASE
            put_code(room, index, code & ~_CASE | case if _is_letter(code) else code)
        return text_in(room, 0, length_of(x))


@declare(compiled=True)
def _becomes_capital(method: str, x: str, index: int) -> bool:
    if method == "title":
        return index == 0 or not _is_letter(code_at(x, index - 1))
    if method == "swapcase":
        return code_at(x, index) & _CASE != 0
    return method == "upper" or (method == "capitalize" and index == 0)


for _name in "lower", "casefold", "upper", "title", "capitalize", "swapcase":
    _define_case_change(_name)
