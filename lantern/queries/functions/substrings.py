"""Parts of strings, and where they are. As in Python, a position counts code points, but the first is 1."""

from __future__ import annotations

from typing import Any, AnyStr

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from lantern.queries import kinds
from lantern.queries.by_value import Troubled, by_value, checked, either, has_literal_rest, is_ascii
from lantern.queries.expressions import Expression
from lantern.queries.lookups import Kernel, Total
from lantern.queries.lowering import host_function

_LONGEST = int(np.iinfo(np.int32).max)


def substring(text: AnyStr, position: int, length: int) -> AnyStr:
    start = position - 1 if position > 0 else len(text) + position if position else 0
    return text[max(start, 0) : max(start + length, 0)]


def _sliced(texts: pa.Array, position: Any, length: Any) -> pa.Array:
    start, count = position.as_py() - (position.as_py() > 0), max(length.as_py(), 0)
    stop = _LONGEST if start < 0 <= start + count else start + count
    if texts.type == kinds.STRING and not is_ascii(texts):
        return pc.utf8_slice_codeunits(checked(texts), start, stop)
    return pc.binary_slice(texts.view(pa.large_binary()), start, stop).view(texts.type)


@host_function("Substring")
def _substring(x: Expression) -> Kernel:
    return Total(_sliced) if has_literal_rest(x) else by_value(substring, x.type)


@host_function("Length")
def _length(x: Expression) -> Kernel:
    return Total(
        lambda texts: pc.utf8_length(checked(texts)) if texts.type == kinds.STRING else pc.binary_length(texts)
    )


@host_function("OctetLength", "BitLength")
def _size(x: Expression) -> Kernel:
    unit = 8 if x.kind == "BitLength" else 1
    return Total(lambda texts: pc.multiply(pc.binary_length(texts), unit).cast(x.type))


def _place(text: str, part: str, start: int = 1) -> int:
    return 0 if start < 1 else text.find(part, start - 1) + 1 if part else 1


@host_function("StringInstr")
def _instr(x: Expression) -> Kernel:
    slow = by_value(_place, x.type)
    if not has_literal_rest(x):
        return Total(slow)
    return Total(
        either(pc.string_is_ascii, lambda texts, part: pc.add(pc.find_substring(texts, part.as_py()), 1), slow)
    )


@host_function("StringLocate")
def _locate(x: Expression) -> Kernel:
    """The reader sees to a start that is null, which gives 0."""
    return Total(by_value(lambda part, text, start: _place(text, part, start), x.type))


def _place_in_set(item: str, text: str) -> int:
    items = text.split(",")
    return items.index(item) + 1 if item in items else 0


@host_function("FindInSet")
def _find_in_set(x: Expression) -> Kernel:
    return Total(by_value(_place_in_set, x.type))


def _up_to_delimiter(text: str, delimiter: str, count: int) -> str:
    """Occurrences may overlap."""
    if not delimiter or not count:
        return ""
    place = -1 if count > 0 else len(text) - len(delimiter) + 1
    for _ in range(abs(count)):
        place = text.find(delimiter, place + 1) if count > 0 else text.rfind(delimiter, 0, place + len(delimiter) - 1)
        if place < 0:
            return text
    return text[:place] if count > 0 else text[place + len(delimiter) :]


@host_function("SubstringIndex")
def _substring_index(x: Expression) -> Kernel:
    return Total(by_value(_up_to_delimiter, x.type))


@host_function("StringSplitSQL")
def _split_at_text(x: Expression) -> Kernel:
    if has_literal_rest(x) and x.arguments[1].value:
        return Total(lambda texts, delimiter: pc.split_pattern(checked(texts), delimiter.as_py()))
    return Total(by_value(lambda text, delimiter: text.split(delimiter) if delimiter else [text], x.type))


def _overlaid(text: AnyStr, part: AnyStr, position: int, length: int) -> AnyStr:
    resumes = position + (length if length >= 0 else len(part))
    if resumes > _LONGEST or position < -_LONGEST:
        raise Troubled
    return substring(text, 1, position - 1) + part + substring(text, resumes, _LONGEST)


@host_function("Overlay")
def _overlay(x: Expression) -> Kernel:
    return by_value(_overlaid, x.type)


_TRIMS = {
    "StringTrim": (pc.utf8_trim, str.strip),
    "StringTrimLeft": (pc.utf8_ltrim, str.lstrip),
    "StringTrimRight": (pc.utf8_rtrim, str.rstrip),
}


@host_function(*_TRIMS)
def _trim(x: Expression) -> Kernel:
    fast, slow = _TRIMS[x.kind]
    if not has_literal_rest(x):
        return Total(by_value(slow, x.type))
    return Total(lambda texts, *given: fast(checked(texts), given[0].as_py() if given else " "))
