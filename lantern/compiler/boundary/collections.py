"""Makes Python's dicts, sets and deques from the lists in which compiled code keeps them."""

from __future__ import annotations

from collections import defaultdict, deque
from datetime import date
from typing import Any

REMOVED = -2  # in place of an entry's link to the next in its bucket


def make_collection(cls: Any, counts: list[Any], *parts: Any) -> Any:
    """It is called for each path to a collection, with the same lists. So `counts` can hold the result for them all.

    A list of items is empty while it is being built. The call that led to it comes last, and then finds it whole.
    """
    if type(counts[-1]) is int:
        counts.append(_empty(cls, counts[0], parts[0]))
    made = counts[-1]
    if cls is deque:
        front, back = parts
        if len(made) != len(front) + len(back):
            made.clear()
            made.extend([*reversed(front), *back])
    elif not made:
        _, keys, values, links, *_ = parts
        entries = {key: value for key, value, link in zip(keys, values, links, strict=False) if link != REMOVED}
        made.update(list(entries) if cls is set else entries)
    return made


def _empty(cls: Any, longest: int, factory: Any) -> Any:
    if cls is deque:
        return deque(maxlen=None if longest < 0 else longest)
    return defaultdict(factory) if cls is defaultdict else cls()


def plain_members(x: set[Any]) -> frozenset[Any] | None:
    """If they are all of types whose equal values no program can tell apart."""
    return frozenset(x) if set(map(type, x)) <= {str, int, date} else None
