"""What a code object means, apart from where it stands in its file."""

from __future__ import annotations

import weakref
from collections.abc import Iterator
from types import CodeType

_ATTRIBUTES = (
    *("co_name", "co_flags", "co_argcount", "co_posonlyargcount", "co_kwonlyargcount"),
    *("co_code", "co_exceptiontable", "co_consts", "co_names", "co_varnames", "co_freevars", "co_cellvars"),
)

# Code that was read from a file in which it had moved since it was imported, so that its own lines are out of date.
moved: weakref.WeakSet[CodeType] = weakref.WeakSet()


def meaning_of(constant: object) -> str:
    """The same for two pieces of code, in any process, if and only if they differ in nothing but their positions."""
    if isinstance(constant, CodeType):
        return f"code{meaning_of(tuple(getattr(constant, name) for name in _ATTRIBUTES))}"
    if isinstance(constant, tuple):
        return f"({','.join(map(meaning_of, constant))})"
    if isinstance(constant, frozenset):
        return f"{{{','.join(sorted(map(meaning_of, constant)))}}}"
    return hex(constant) if type(constant) is int else repr(constant)  # Python limits the length of a decimal


def codes_in(code: CodeType) -> Iterator[CodeType]:
    """It, and those that are nested in it."""
    yield code
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from codes_in(constant)
