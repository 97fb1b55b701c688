"""Taking parts out of a string. They share its code points."""

from __future__ import annotations

import operator
from typing import Any

from lantern.compiler.library.python.strings.letters import is_space
from lantern.compiler.library.python.strings.methods import text_method
from lantern.compiler.library.python.strings.searching import first_place, last_place
from lantern.compiler.library.python.strings.spelling import as_text
from lantern.compiler.library.python.strings.storage import code_at, length_of, stretch
from lantern.compiler.stage.rules import declare


@declare(compiled=True)
def _is_among(x: str, at: int, chars: Any) -> bool:
    return is_space(code_at(x, at)) if chars is None else stretch(x, at, 1) in chars


@declare(compiled=True)
def _skip_forward(x: str, start: int, stop: int, chars: Any, are_skipped: bool = True) -> int:
    while start < stop and _is_among(x, start, chars) == are_skipped:
        start += 1
    return start


@declare(compiled=True)
def _skip_backward(x: str, start: int, stop: int, chars: Any, are_skipped: bool = True) -> int:
    while start < stop and _is_among(x, stop - 1, chars) == are_skipped:
        stop -= 1
    return stop


def _define_strip(name: str, strips_start: bool, strips_end: bool) -> None:
    @text_method(name)
    def stripped(x: str, chars: Any = None, /) -> str:
        unwanted = None if chars is None else as_text(chars)
        start = _skip_forward(x, 0, length_of(x), unwanted) if strips_start else 0
        stop = _skip_backward(x, start, length_of(x), unwanted) if strips_end else length_of(x)
        return stretch(x, start, stop - start)


_define_strip("strip", True, True)
_define_strip("lstrip", True, False)
_define_strip("rstrip", False, True)


@declare(compiled=True)
def _length_of_separator(separator: Any) -> int:
    if (size := length_of(as_text(separator))) == 0:
        raise ValueError("empty separator")
    return size


@text_method("split")
def _split(x: str, /, sep: Any = None, maxsplit: Any = -1) -> list[str]:
    parts: list[str] = []
    size, most = length_of(x), operator.index(maxsplit)
    if sep is None:
        start = _skip_forward(x, 0, size, None)
        while start < size:
            stop = size if len(parts) == most else _skip_forward(x, start, size, None, False)
            parts.append(stretch(x, start, stop - start))
            start = _skip_forward(x, stop, size, None)
        return parts
    start, step = 0, _length_of_separator(sep)
    while start <= size:
        at = -1 if len(parts) == most else first_place(x, sep, start, size)
        stop = size if at < 0 else at
        parts.append(stretch(x, start, stop - start))
        start = stop + step
    return parts


@text_method("rsplit")
def _split_from_the_end(x: str, /, sep: Any = None, maxsplit: Any = -1) -> list[str]:
    parts: list[str] = []
    most = operator.index(maxsplit)
    if sep is None:
        stop = _skip_backward(x, 0, length_of(x), None)
        while stop > 0:
            start = 0 if len(parts) == most else _skip_backward(x, 0, stop, None, False)
            parts.append(stretch(x, start, stop - start))
            stop = _skip_backward(x, 0, start, None)
    else:
        stop, step = length_of(x), _length_of_separator(sep)
        while stop >= 0:
            at = -1 if len(parts) == most else last_place(x, sep, 0, stop)
            start = 0 if at < 0 else at + step
            parts.append(stretch(x, start, stop - start))
            stop = at
    parts.reverse()
    return parts


def _define_partition(name: str, place: Any, misses_at_start: bool) -> None:
    @text_method(name)
    def partitioned(x: str, sep: str, /) -> tuple[str, str, str]:
        size, step = length_of(x), _length_of_separator(sep)
        if (at := place(x, sep, 0, size)) < 0:
            at, step = 0 if misses_at_start else size, 0
        return stretch(x, 0, at), stretch(x, at, step), stretch(x, at + step, size - at - step)


_define_partition("partition", first_place, False)
_define_partition("rpartition", last_place, True)
