"""A string that lives at run time as a key: its hash, and its place among many constants."""

from __future__ import annotations

from collections.abc import Sequence
from functools import reduce
from typing import Any

from lantern.compiler.library.python.strings.comparing import order_of
from lantern.compiler.library.python.strings.spelling import as_text
from lantern.compiler.library.python.strings.storage import code_at, length_of, picked, picked_word
from lantern.compiler.stage.calls import call
from lantern.compiler.stage.rules import declare
from lantern.compiler.stage.values import is_static, python_type

MOST_TRIED_IN_TURN = 8
_FACTOR, _MASK = 1_000_003, 2**42 - 1  # their product fits in an `int`


def hash_of_text(x: Any) -> Any:
    if isinstance(x, str):
        return reduce(_hash_step, map(ord, str.__str__(x)), 0)
    return call(_hash, as_text(x))


@declare(compiled=True)
def _hash_step(so_far: int, code: int) -> int:
    return (so_far * _FACTOR + code) & _MASK


@declare(compiled=True, split="all")
def _hash(x: str) -> int:
    found = 0
    for index in range(length_of(x)):
        found = _hash_step(found, code_at(x, index))
    return found


def is_searched_for(x: Any, among: Sequence[Any]) -> bool:
    """Whether `position_among` applies, and is better than a comparison with each."""
    are_many_words = len(among) > MOST_TRIED_IN_TURN and all(type(word) is str for word in among)
    return are_many_words and python_type(x) is str and not is_static(x)


def position_among(x: Any, words: Sequence[str]) -> Any:
    """Or -1."""
    positions = tuple(sorted(range(len(words)), key=words.__getitem__))
    return call(_bisected, as_text(x), tuple(words[at] for at in positions), positions)


@declare(compiled=True, split="all")
def _bisected(x: str, words: tuple[str, ...], positions: tuple[int, ...]) -> int:
    low, high = 0, len(words)
    while low < high:
        middle = (low + high) >> 1
        order = order_of(x, picked_word(words, middle))
        if order == 0:
            return picked(positions, middle)
        if order < 0:
            high = middle
        else:
            low = middle + 1
    return -1
