"""A string as a sequence of characters: reading it, and making longer ones."""

from __future__ import annotations

import operator
import sys
from typing import Any

from lantern.compiler.library.python.strings.methods import prefer_constants, text_method
from lantern.compiler.library.python.strings.spelling import ZERO, as_one_text, as_text, is_text
from lantern.compiler.library.python.strings.storage import (
    code_at,
    concatenated,
    length_of,
    put_code,
    put_text,
    room_for,
    stretch,
    text_in,
)
from lantern.compiler.stage.branches import dispatch
from lantern.compiler.stage.calls import call
from lantern.compiler.stage.constants import try_to_make_static
from lantern.compiler.stage.iteration import Sequence
from lantern.compiler.stage.rules import declare
from lantern.compiler.stage.text import text
from lantern.compiler.stage.values import Packed, is_number

_LAST_CODE = sys.maxunicode
_CHR_TAKES_A_C_INT = sys.version_info < (3, 13)
_SIGNS = ord("+"), ord("-")

declare(method=(str, "__len__"))(lambda x: dispatch(as_text(x), length_of))


@declare(method=(str, "__getitem__"))
def _get_item(x: Any, key: Any) -> Any:
    return call(_slice if isinstance(key, slice) else _character, as_text(x), key)


@declare(compiled=True, split="all")
def _character(x: str, key: Any) -> str:
    index = operator.index(key)
    if not -length_of(x) <= index < length_of(x):
        raise IndexError("string index out of range")
    return stretch(x, index + length_of(x) if index < 0 else index, 1)


@declare(compiled=True, split="all")
def _slice(x: str, key: slice) -> str:
    start, stop, step = key.indices(length_of(x))
    count = len(range(start, stop, step))
    if step == 1:
        return stretch(x, start, count)
    room = room_for(count)
    for index in range(count):
        put_code(room, index, code_at(x, start + index * step))
    return text_in(room, 0, count)


def characters_of(x: Any) -> Sequence:
    prefer_constants(x)
    whole = as_one_text(x)
    return Sequence(lambda: length_of(whole), lambda index: stretch(whole, index, 1))


@declare(ord, folds=True)
def _ord(x: Any, /) -> Any:
    prefer_constants(x)
    return call(_only_code, as_text(x))


@declare(compiled=True, split="all")
def _only_code(x: str) -> int:
    if length_of(x) != 1:
        raise TypeError(f"ord() expected a character, but string of length {length_of(x)} found")
    return code_at(x, 0)


@declare(chr, folds=True)
def _chr(code: Any, /) -> Any:
    try_to_make_static(code, specialise=False)
    return call(_with_code, code)


@declare(compiled=True)
def _with_code(given: Any) -> str:
    code = operator.index(given)
    if not -(2**31) <= code < 2**31 and _CHR_TAKES_A_C_INT:
        raise OverflowError("Python int too large to convert to C int")
    if not 0 <= code <= _LAST_CODE:
        raise ValueError("chr() arg not in range(0x110000)")
    put_code(room := room_for(1), 0, code)
    return text_in(room, 0, 1)


@declare(method=(str, "__add__"))
def _add(a: Any, b: Any) -> Any:
    if not is_text(b):
        return NotImplemented
    if isinstance(a, Packed) or isinstance(b, Packed):
        return call(concatenated, as_text(a), as_text(b))
    return text(operator.add, a, b)


@declare(method=(str, "__mul__", "__rmul__"))
def _multiply(x: Any, times: Any) -> Any:
    return call(_repeated, as_text(x), times) if is_number(times) else NotImplemented


@declare(compiled=True, split="all")
def _repeated(x: str, times: Any) -> str:
    count = max(operator.index(times), 0) * (length_of(x) > 0)
    room, used = room_for(count * length_of(x)), 0
    for _ in range(count):
        used = put_text(room, used, x)
    return text_in(room, 0, used)


@declare(compiled=True)
def _padded(x: str, width: Any, code: int, at: int) -> str:
    """The padding goes before that position."""
    size = max(operator.index(width), length_of(x))
    room, end = room_for(size), at + size - length_of(x)
    put_text(room, 0, stretch(x, 0, at))
    for index in range(at, end):
        put_code(room, index, code)
    put_text(room, end, stretch(x, at, length_of(x) - at))
    return text_in(room, 0, size)


@text_method("zfill")
def _fill_with_zeros(x: str, width: Any, /) -> str:
    return _padded(x, width, ZERO, int(length_of(x) > 0 and code_at(x, 0) in _SIGNS))


@text_method("ljust")
def _justify_left(x: str, width: Any, fillchar: str = " ", /) -> str:
    return _padded(x, width, ord(as_text(fillchar)), length_of(x))


@text_method("rjust")
def _justify_right(x: str, width: Any, fillchar: str = " ", /) -> str:
    return _padded(x, width, ord(as_text(fillchar)), 0)
