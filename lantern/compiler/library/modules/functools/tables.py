"""The table in which a cached function keeps its results."""

from __future__ import annotations

from typing import Any

from lantern.compiler.library.numpy.operands import tensor
from lantern.compiler.library.python.hash_tables import FIRST, add_entry, find, part, remove_entry
from lantern.compiler.library.transforms.structures import like, map_without_branching
from lantern.compiler.ops.regions import no_derivative
from lantern.compiler.stage.nesting import nesting
from lantern.compiler.stage.positions import refusal
from lantern.compiler.stage.rules import declare
from lantern.compiler.stage.values import Choice, Number, python_type


def key_of(arguments: tuple[Any, ...], keywords: dict[str, Any], is_typed: bool) -> tuple[Any, ...]:
    """CPython takes a lone `int` for the whole key, so it is apart from an equal `float` even without `typed`."""
    values = (*arguments, *keywords.values())
    is_lone_int = not keywords and list(map(python_type, values)) == [int]
    return repr((tuple(keywords), list(map(python_type, values)) if is_typed else is_lone_int)), *values


def without_derivatives(argument: Any) -> Any:
    """Equal floats are one key whatever their derivatives, so a hit would give one float those of another."""
    if not nesting().levels:
        return argument
    if isinstance(argument, tuple):
        return tuple.__new__(type(argument), map(without_derivatives, argument))
    error = refusal(
        "a derivative passes through an argument of a cached function, and equal arguments would share a result",
        "define the function inside its caller, and let it capture that value; or do not cache it",
    )

    def marked(x: Any) -> Any:
        return like(x, no_derivative(tensor(x), refusal=error)) if isinstance(x, Number) else x

    return map_without_branching(marked, argument, lambda x: x) if isinstance(argument, Number | Choice) else argument


@declare(compiled=True)
def remembered(table: Any, room: Any, key: Any, compute: Any) -> Any:
    """If the `room` is limited, the entries lie in the order of their last use."""
    if (at := find(table, key)) >= 0:
        found = part(table, "values")[at]
        if room is not None:
            remove_entry(table, at)
            add_entry(table, key, found)
        return found
    found = compute()
    if key not in table:  # a call under this one may have put it there
        if room is not None and len(table) >= room:
            remove_entry(table, part(table, "counts")[FIRST])
        add_entry(table, key, found)
    return found
