"""Looking for one string in another."""

from __future__ import annotations

import operator
from typing import Any

from lantern.compiler.library.python.strings.comparing import occurs_at
from lantern.compiler.library.python.strings.methods import text_method
from lantern.compiler.library.python.strings.spelling import as_text
from lantern.compiler.library.python.strings.storage import length_of, put_text, room_for, stretch, text_in
from lantern.compiler.stage.rules import declare


@declare(compiled=True, split="all")
def _bounds(x: str, start: Any, end: Any) -> tuple[int, int]:
    """Unlike a slice's, the start may lie past the end, where not even an empty string is found."""
    size = length_of(x)
    first, last = 0 if start is None else operator.index(start), size if end is None else operator.index(end)
    first = max(first + size, 0) if first < 0 else min(first, size + 1)
    return first, max(last + size, 0) if last < 0 else min(last, size)


@declare(compiled=True, split="all")
def first_place(x: str, part: str, start: int, end: int) -> int:
    at, last = start, end - length_of(part)
    while at <= last and not occurs_at(x, at, part):
        at += 1
    return at if at <= last else -1


@declare(compiled=True, split="all")
def last_place(x: str, part: str, start: int, end: int) -> int:
    at = end - length_of(part)
    while at >= start and not occurs_at(x, at, part):
        at -= 1
    return at if at >= start else -1


@declare(method=(str, "__contains__"), compiled=True, split="all")
def _contains(x: str, part: str) -> bool:
    whole = as_text(x)
    return first_place(whole, as_text(part), 0, length_of(whole)) >= 0


def _define_search(find: str, index: str, place: Any) -> None:
    @text_method(find)
    def search(x: str, sub: str, start: Any = None, end: Any = None, /) -> int:
        return place(x, as_text(sub), *_bounds(x, start, end))

    @text_method(index)
    def require(x: str, sub: str, start: Any = None, end: Any = None, /) -> int:
        if (at := search(x, sub, start, end)) < 0:
            raise ValueError("substring not found")
        return at


_define_search("find", "index", first_place)
_define_search("rfind", "rindex", last_place)


@text_method("count")
def _count(x: str, sub: str, start: Any = None, end: Any = None, /) -> int:
    part, (at, stop), count = as_text(sub), _bounds(x, start, end), 0
    while at + length_of(part) <= stop:
        if occurs_at(x, at, part):
            at, count = at + max(length_of(part), 1), count + 1
        else:
            at += 1
    return count


def _define_affix(name: str, is_at_start: bool) -> None:
    @text_method(name)
    def has(x: str, affix: Any, start: Any = None, end: Any = None, /) -> bool:
        first, stop = _bounds(x, start, end)
        for each in affix if isinstance(affix, tuple) else (affix,):
            part = as_text(each)
            last = stop - length_of(part)
            if last >= first and occurs_at(x, first if is_at_start else last, part):
                return True
        return False

    @text_method("removeprefix" if is_at_start else "removesuffix")
    def remove(x: str, affix: str, /) -> str:
        removed = length_of(affix) if has(x, as_text(affix)) else 0
        return stretch(x, removed if is_at_start else 0, length_of(x) - removed)


_define_affix("startswith", True)
_define_affix("endswith", False)


@text_method("replace")
def _replace(x: str, old: str, new: str, count: Any = -1, /) -> str:
    size, step, growth = length_of(x), length_of(as_text(old)), length_of(as_text(new))
    found, most = _count(x, old), operator.index(count)
    times = found if most < 0 else min(found, most)
    room, used, done = room_for(size + times * (growth - step)), 0, 0
    for turn in range(times):
        at = first_place(x, old, done, size) if step else turn
        used = put_text(room, put_text(room, used, stretch(x, done, at - done)), new)
        done = at + step
    return text_in(room, 0, put_text(room, used, stretch(x, done, size - done)))
