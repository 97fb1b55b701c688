"""A record of all the Python state that a compiled call reads, so that a pullback can run from it later.

Nothing is ever put back into the caller's objects. Each run gets copies of the arrays and containers. What cannot be
copied, such as a module, a class or a closure's cell, is read through `Recollection`, which answers for it.
"""

from __future__ import annotations

import operator
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np

from lantern import arrays, trees
from lantern._runtime import Fetch, Kind
from lantern.compiler.stage import rules
from lantern.wrapper import Wrapper

_ALIGNMENT = 16


class Fetched(NamedTuple):
    how: Fetch
    owner: Any
    key: Any
    found: Any
    guard: Kind


class _Elements(NamedTuple):
    """What an array held, and where."""

    identity: int
    values: Any
    address: int
    strides: tuple[int, ...]
    is_writeable: bool


class Snapshot:
    def __init__(self, fetches: Sequence[tuple[Any, ...]], loaded: Sequence[Any], arguments: Any) -> None:
        """`loaded` are the arrays and records that the call takes. A gradient also looks at the rest of `arguments`."""
        self.fetches = [Fetched(*each) for each in fetches]
        self.answers = {(id(x.owner), x.how, x.key): x.found for x in self.fetches if x.how not in _NEVER_CHANGE}
        self.constants = {id(x.found) for x in self.fetches if x.guard is Kind.CONSTANT}
        entered = [x.found for x in self.fetches if x.guard in _LOOK_INSIDE and _can_be_copied(x.found)]
        given = [part.value for part in trees.parts_in(arguments)]
        given = [x for x in given if _holds_numbers(x) or _can_be_copied(x)]
        # They are kept alive, since they are known by identity.
        self.originals = {id(x): x for x in (*loaded, *entered, *given) if id(x) not in self.constants}
        memory = {identity: x for identity, x in self.originals.items() if arrays.is_array(x)}
        self.groups = [[_elements_of(memory[key]) for key in group] for group in arrays.overlapping(memory)]
        self.contents: dict[int, tuple[type, Any]] = {
            identity: (type(x), x.copy() if isinstance(x, list | dict) else trees.attributes_of(x))
            for identity, x in self.originals.items()
            if identity not in memory and not isinstance(x, tuple)
        }


class Recollection:
    """For one run: turns what a fetch finds now into a copy of what it found then."""

    def __init__(self, snapshot: Snapshot) -> None:
        self.snapshot = snapshot
        self.copies = {identity: x for group in snapshot.groups for identity, x in _rebuilt_arrays(group)}
        self.tuples: list[Any] = []  # keeps their identities taken
        for identity, (cls, _) in snapshot.contents.items():
            self.copies[identity] = cls() if cls in (list, dict) else trees.new_record(cls, {})
        for identity, (cls, contents) in snapshot.contents.items():
            if cls is list:
                self.copies[identity].extend(map(self.copy_of, contents))
            else:
                fill = dict.update if cls is dict else trees.set_attributes
                fill(self.copies[identity], {key: self.copy_of(value) for key, value in contents.items()})

    def __call__(self, how: Fetch, owner: Any, key: Any, found: Any) -> Any:
        return self.copy_of(self.snapshot.answers.get((id(owner), how, key), found))

    def copy_of(self, x: Any) -> Any:
        pending = [x] * self.is_new_tuple(x)  # no recursion: a chain of tuples may be very long
        while pending:
            if inner := [item for item in pending[-1] if self.is_new_tuple(item)]:
                pending += inner
            elif self.is_new_tuple(old := pending.pop()):
                items = [self.copies.get(id(item), item) for item in old]
                self.copies[id(old)] = old if all(map(operator.is_, items, old)) else tuple.__new__(type(old), items)
                self.tuples.append(old)
        return self.copies.get(id(x), x)

    def is_new_tuple(self, x: Any) -> bool:
        is_tuple = isinstance(x, tuple) and trees.compiles(type(x))
        return is_tuple and id(x) not in self.copies and id(x) not in self.snapshot.constants


_NEVER_CHANGE = (Fetch.GIVEN, Fetch.CONSTANT, Fetch.ITEM)  # the items of a list are those of its copy
_LOOK_INSIDE = (Kind.SEQUENCE, Kind.DICT, Kind.INSTANCE)


def _can_be_copied(x: Any) -> bool:
    cls = type(x)
    return trees.compiles(cls) and not (rules.importer_of(cls) or isinstance(x, Wrapper) or hasattr(cls, "__del__"))


def _holds_numbers(x: Any) -> bool:
    return (type(x) is np.ndarray or arrays.is_on_gpu(x)) and x.dtype.kind in "biufc" and arrays.is_aligned(x)


def _elements_of(array: Any) -> _Elements:
    return _Elements(id(array), array.copy(), arrays.address(array), array.strides, arrays.is_writeable(array))


def _rebuilt_arrays(group: list[_Elements]) -> Iterable[tuple[int, Any]]:
    """With the strides that they had, and sharing the memory that they shared."""
    if len(group) == 1 and (group[0].strides == group[0].values.strides or not group[0].values.size):
        made = [group[0].values.copy()]
    else:
        bounds = [arrays.bounds_at(x.address, x.values.shape, x.strides, x.values.itemsize) for x in group]
        low = min(start for start, _ in bounds) // _ALIGNMENT * _ALIGNMENT
        memory = arrays.library_of(group[0].values).empty(max(end for _, end in bounds) - low, np.uint8)
        shift = arrays.address(memory) - low
        made = [arrays.view_at(memory, x.address + shift, x.values.shape, x.values.dtype, x.strides) for x in group]
        for array, elements in zip(made, group, strict=True):
            array[...] = elements.values
    for array, elements in zip(made, group, strict=True):
        if not elements.is_writeable and not arrays.is_on_gpu(array):
            array.flags.writeable = False
        yield elements.identity, array
