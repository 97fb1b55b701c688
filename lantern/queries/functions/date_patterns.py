"""What writing and reading times as text share: Spark's patterns, and the calendar on whole arrays."""

from __future__ import annotations

import re
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from lantern.queries.expressions import Expression
from lantern.queries.hosting import Host, SharedResults
from lantern.queries.problems import NotNative
from lantern.queries.terms import Role, Term

_PIECE = re.compile(r"(([A-Za-z])\2*)|'([^']+)'(?!')|([^'\[\]{}#])|.", re.DOTALL)


class Field(NamedTuple):
    letter: str
    width: int


def pieces_of(pattern: str) -> list[Field | str]:
    pieces: list[Field | str] = []
    for letters, _, quoted, plain in _PIECE.findall(pattern):
        if not (letters or quoted or plain):
            raise unsupported(pattern)
        pieces.append(Field(letters[0], len(letters)) if letters else quoted or plain)
    if not pieces:
        raise unsupported(pattern)
    return pieces


def pattern_of(x: Expression) -> str:
    given = x.arguments[1]
    if given.kind != "Literal" or given.value is None:
        raise NotNative(f"the pattern of {x.kind} is not a literal")
    return given.value


def unsupported(pattern: str) -> NotNative:
    return NotNative(f"the datetime pattern {pattern!r} is not supported")


def on_arrays(function: Callable[..., Term | Sequence[Term]], *arrays: np.ndarray) -> Any:
    """What a function of terms gives for each element."""
    given = {Term(Role.VARIABLE): array.astype(np.int64, copy=False) for array in arrays}
    found, host = function(*given), Host(given, SharedResults())

    def computed(x: Term) -> np.ndarray:
        return np.broadcast_to(host(x), len(arrays[0]))

    with np.errstate(all="ignore"):
        return computed(found) if isinstance(found, Term) else tuple(map(computed, found))
