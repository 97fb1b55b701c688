"""Says in words why a call fits none of a function's versions."""

from __future__ import annotations

import enum
import reprlib
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from lantern import arrays
from lantern._runtime import MISSING, Kind
from lantern.compiler.boundary.paths import ARGUMENTS, Path, name_of
from lantern.compiler.boundary.plans import Step

SHARING = "the arrays or containers share memory in another way"
MET_NAN = "a derivative met NaN, so its products now test for a zero factor"
_SHOWN_BY_VALUE = (str, bytes, range, frozenset, int, float, slice, np.generic, np.dtype, enum.Enum, type)
# For guards that test something other than the facts of one object.
_OTHER_CHANGES = {
    Kind.KNOWN: "is no longer an object that is also reached in another way",
    Kind.REFERENCE: "holds items of a new type or size",
}

Facts = dict[str, Any]


class Guard(NamedTuple):
    """What a version saw at one place. It keeps facts, so that the version does not keep the object alive."""

    path: Path
    kind: Kind
    facts: Facts


def guards_of(steps: Sequence[Step]) -> list[Guard]:
    return [Guard(step.path, step.layout.kind, _facts_of(step.example, step.layout.kind)) for step in steps]


def what_changed(guard: Guard, found: Any, parameters: Sequence[str]) -> str:
    """`guard` has turned down `found`."""
    name, facts = name_of(guard.path, parameters), _facts_of(found, guard.kind)
    for fact, before in guard.facts.items():
        if (now := facts.get(fact)) != before:
            if guard.path == (ARGUMENTS,):
                return f"the number of positional arguments changed from {before} to {now}"
            return f"the {fact} of {name} changed from {before} to {now}"
    return f"{name} {_OTHER_CHANGES.get(guard.kind, 'is another object')}"


def _facts_of(x: Any, kind: Kind) -> Facts:
    """The shape comes last: a version may take any, but it is compiled for each of an array's other facts."""
    if kind in (Kind.ANY, Kind.KNOWN):
        return {}
    facts: Facts = {"type": "nothing" if x is MISSING else type(x).__name__}
    if type(x) is np.ndarray or arrays.is_on_gpu(x):
        return facts | {
            "dtype": x.dtype,
            "number of axes": x.ndim,
            "layout": "contiguous" if x.flags.c_contiguous else "strided",
            "access": "writable" if arrays.is_writeable(x) else "read-only",
            "shape": x.shape,
        }
    if kind == Kind.SEQUENCE and isinstance(x, list | tuple):
        return facts | {"length": len(x)}
    if kind == Kind.DICT and isinstance(x, dict):
        return facts | {"keys": reprlib.repr(list(x))}
    if isinstance(x, _SHOWN_BY_VALUE) or (kind == Kind.EQUAL and type(x) is tuple):
        return facts | {"value": reprlib.repr(x)}
    return facts
